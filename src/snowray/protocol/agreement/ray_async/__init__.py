"""The rule `ray-async`. Safety rests on `ballot.py`. docs/rules/spec-ray-async.md specifies it."""
