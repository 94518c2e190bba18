"""EfficientZero (Ye et al., 2021): planning with a learned model."""
