"""How a chain with given parameters and weights runs, in any outage."""
