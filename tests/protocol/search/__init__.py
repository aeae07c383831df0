"""An exhaustive search of the production ballot. docs/spec-ray-async.md gives its bounds and results."""
