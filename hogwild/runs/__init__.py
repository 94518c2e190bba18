"""The run folder: its claim, checkpoints, metrics and traces."""
