"""The configs that an avalanchego node reads, and the parameters that it ends up with."""
