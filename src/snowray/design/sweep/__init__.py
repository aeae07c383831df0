"""`sweep`: a grid of simulations that can be interrupted and resumed."""
