"""A run on disk: its folder, its checkpoints, and the claim that keeps a second run out."""
