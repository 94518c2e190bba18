"""Exploration: see as much of an unknown building as the steps allow."""
