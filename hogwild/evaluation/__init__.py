"""Play fixed episodes and score them: once, during training, or for each checkpoint of a run as it comes."""
