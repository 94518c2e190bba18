"""Shared state and processes. Nothing here knows an algorithm, a task or a house by name."""
