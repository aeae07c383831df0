"""The machine-checked proof that `ray-bft` cannot fork, and the model that it is about."""
