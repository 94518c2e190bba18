"""EfficientZero's networks, and their form as a model for the search."""
