"""What a run measures, from the workers to the terminal, the files, TensorBoard and W&B."""
