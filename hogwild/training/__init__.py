"""A training run, from its config to its summary."""

from hogwild.training.api import train

__all__ = ["train"]
