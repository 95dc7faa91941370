"""A run's conclusions, made once from its estimates and comparisons. Views choose among them and compute nothing."""
