"""The rule `ray-bft`. Safety rests on `ballot.py`. docs/spec-ray-bft.md specifies it."""
