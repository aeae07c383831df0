"""An exhaustive search of the production ballot. docs/rules/fault-tests.md gives its bounds and results."""
