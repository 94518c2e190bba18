"""Exploration: see as much of a building as possible."""
