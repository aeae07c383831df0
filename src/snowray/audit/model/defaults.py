"""The defaults that the commands and the functions share. Help imports this, so it imports nothing."""

DEFAULT_RISK = 1e-9
DEFAULT_MAX_K = 100
# In `wan`, an equivocator's tie then lasts about as long as it does with the stock parameters.
DEFAULT_MAX_TIE_POLLS = 200
# Five times the stock rate of polls.
DEFAULT_MAX_REPOLLS = 20
