"""Weights from outside, read once by a new run's parent. From then on they travel in checkpoints."""

from torch import nn


def load_pretrained(model: nn.Module) -> None:
    """Calls `load_pretrained()` on each part that has one. Building a model never reads a file."""
    for module in model.modules():
        if load := getattr(module, "load_pretrained", None):
            load()
