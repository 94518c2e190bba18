"""A user's own algorithm."""
