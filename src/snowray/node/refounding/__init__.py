"""Going on, under a new id and set, from what is left of a chain that cannot go on by itself."""
