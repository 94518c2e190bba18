"""Masked cross-entropy, with the curriculum and inflection weighting."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from hogwild.algorithms.imitation.batches import Predictions

CURRICULUM_STEPS = 5  # more are scored in each epoch


def curriculum_steps(epoch: int) -> int:
    """How many of a walk's last actions are scored in an epoch, counted from 0."""
    return CURRICULUM_STEPS * (epoch + 1)


def inflection_weights(labels: Tensor, previous: Tensor, weight: float) -> Tensor:
    """`weight` where the expert changes the action, and 1 elsewhere (Wijmans et al., 2019)."""
    return torch.where(labels != previous, weight, 1.0)


def masked_loss(predictions: Predictions, weights: Tensor) -> Tensor:
    """The weighted mean cross-entropy of the unmasked steps, or zero if none is. `weights` is [T, B]."""
    logits, targets, mask = predictions
    if not logits.shape[:-1] == targets.shape == mask.shape == weights.shape:
        raise ValueError(
            f"Logits {logits.shape} do not match {targets.shape}, {mask.shape} and {weights.shape}."
        )
    weights = weights * mask
    losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return (weights.flatten() * losses).sum() / weights.sum().clamp(min=1e-9)


def action_accuracy(heads: Iterable[Predictions], scored: Tensor) -> float:
    """The share of the scored steps at which every head that has a say is right."""
    right = scored
    for logits, targets, mask in heads:
        right = right & ((logits.argmax(-1) == targets) | ~mask)
    return float(right.sum() / scored.sum())
