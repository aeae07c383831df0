"""The validator as a pure state machine. No clock, socket, file or global randomness.

The numbered steps that the modules cite are those of docs/validator-protocol.md.
"""
