"""The rule `ray-bft`. Safety rests on `ballot.py`. docs/rules/spec-ray-bft.md specifies it."""
