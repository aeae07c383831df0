"""The defaults that the commands and the functions share. Help imports this, so it imports nothing."""

DEFAULT_RISK = 1e-9
DEFAULT_MAX_K = 100
