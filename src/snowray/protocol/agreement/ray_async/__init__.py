"""The rule `ray-async`. Safety rests on `ballot.py`. docs/spec-ray-async.md specifies it."""
