"""Batched Monte Carlo tree search over any model. It knows nothing of networks."""
