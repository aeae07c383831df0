"""Changing the validator set, as operators do it: the file that they pass around, and each step."""
