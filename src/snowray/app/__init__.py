"""Applications in Python: one class with `execute`, over a key-value state.

docs/validator/applications.md describes them.
The names in `__all__` are the public API. The client imports this package, so it stays light.
"""

from snowray.app.state import Block, Refusal, State

__all__ = ["Block", "Refusal", "State"]
