"""An exhaustive search of the production ballot. docs/fault-tests.md gives its bounds and results."""
