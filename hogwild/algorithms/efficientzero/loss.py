"""EfficientZero's loss, with its gradient by hand so that the fused passes and autograd share it."""

import math
from typing import NamedTuple

import numpy as np

from hogwild.algorithms.efficientzero.networks.passes import Unrolled
from hogwild.algorithms.efficientzero.networks.support import Support
from hogwild.algorithms.efficientzero.targets import Targets
from hogwild_envs.jit import FAST_MATH, kernel


class Losses(NamedTuple):
    """Before any weight. The first two are [K + 1, B], the next two [K, B], and the total is [B]."""

    policy: np.ndarray
    value: np.ndarray
    value_prefix: np.ndarray
    consistency: np.ndarray
    total: np.ndarray


def efficientzero_loss(
    unrolled: Unrolled,
    targets: Targets,
    compared: np.ndarray,
    weights: np.ndarray,
    support: Support,
    *,
    value_weight: float,
    consistency_weight: float,
) -> tuple[Losses, Unrolled]:
    """Also the gradient of mean(weights × total) / K.

    total = Σ policy + value_weight · value + value prefix − consistency_weight · cosine, over the steps.
    """
    steps, batch = targets.prefixes.shape
    scale = (weights / (batch * steps)).astype(np.float32)
    gradients = Unrolled(
        np.zeros_like(unrolled.predictions),
        np.zeros_like(unrolled.prefixes),
        -consistency_weight * scale[compared.nonzero()[1]],
    )
    values = support.two_hot(targets.values) * targets.known[..., None]
    prefixes = support.two_hot(targets.prefixes) * targets.known[:-1, :, None]
    value = _cross_entropy(unrolled.predictions, 0, values, value_weight * scale, gradients.predictions)
    policy = _cross_entropy(
        unrolled.predictions, support.bins, targets.policies, scale, gradients.predictions
    )
    prefix = _cross_entropy(unrolled.prefixes, 0, prefixes, scale, gradients.prefixes)
    consistency = np.zeros_like(prefix)
    consistency[compared] = -unrolled.cosines
    total = (policy + value_weight * value).sum(0) + (prefix + consistency_weight * consistency).sum(0)
    return Losses(policy, value, prefix, consistency, total), gradients


@kernel(fastmath=FAST_MATH)
def _cross_entropy(
    logits: np.ndarray, first: int, targets: np.ndarray, scale: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """[T, B], of [T, B, C] targets and the C columns of logits from `first` on. Zeros as a target mask it."""
    steps, batch, classes = targets.shape
    losses = np.empty((steps, batch), np.float32)
    for step in range(steps):
        for window in range(batch):
            row, wanted = step * batch + window, targets[step, window]
            given, slope = logits[row, first:], gradient[row, first:]
            top, total, mass, matched = given[0], np.float32(0), np.float32(0), np.float32(0)
            for column in range(classes):
                top = max(top, given[column])
            for column in range(classes):
                slope[column] = math.exp(given[column] - top)
                total += slope[column]
                mass += wanted[column]
                matched += wanted[column] * (given[column] - top)
            losses[step, window] = mass * math.log(total) - matched
            for column in range(classes):
                slope[column] = scale[window] * (mass / total * slope[column] - wanted[column])
    return losses
