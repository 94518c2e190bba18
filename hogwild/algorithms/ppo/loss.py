"""PPO's loss for autograd, and a compiled form of it that gives the gradient directly."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.fused.distributions import FusedDistribution
from hogwild.fused.network import as_rows
from hogwild_envs.jit import FAST_MATH, kernel

# PPO's clip leaves a bad action's ratio unbounded above. A lone learner seldom goes there, but other workers
# can carry the weights anywhere, so beyond this the step is ignored (the dual clip of Ye et al., 2020).
MAX_RATIO = 3.0
MAX_LOG_RATIO = 20.0  # keeps the exponential finite


class PPOBatch(NamedTuple):
    """What the loss needs of a rollout, fixed for all its epochs. Arrays are [T, B], or [T, B, parts]."""

    choices: np.ndarray
    acted_log_prob: np.ndarray  # under the weights that acted
    advantage: np.ndarray
    target: np.ndarray
    valid: np.ndarray


class PPOCoefficients(NamedTuple):
    clip: float
    value: float
    entropy: float


class PPOLossTerms(NamedTuple):
    """Means over the valid steps."""

    policy: float
    value: float
    entropy: float
    kl: float  # from the policy that acted, estimated as ratio − 1 − log ratio
    clip_fraction: float


def clipped_loss(
    log_prob: Tensor, entropy: Tensor, value: Tensor, batch: PPOBatch, coefficients: PPOCoefficients
) -> tuple[Tensor, PPOLossTerms]:
    """The loss and its parts. Every tensor is [T, B]; gradients reach only those three."""
    acted_log_prob, advantage, target, valid = map(torch.from_numpy, batch[1:])
    shapes = {tuple(part.shape) for part in (log_prob, entropy, value, *batch[1:])}
    if len(shapes) != 1:
        raise ValueError(f"Every tensor must be [T, B], but the shapes are {sorted(shapes)}.")
    log_ratio = (log_prob - acted_log_prob).clamp(max=MAX_LOG_RATIO)
    ratio, clip = log_ratio.exp(), coefficients.clip
    clipped = torch.where(advantage > 0, ratio.clamp(max=1 + clip), ratio.clamp(1 - clip, MAX_RATIO))
    parts = [
        -advantage * clipped,
        0.5 * (value - target).square(),
        entropy,
        (ratio - 1 - log_ratio).detach(),
        (ratio - 1).abs() > clip,
    ]
    means = torch.stack(parts).flatten(1) @ (valid.flatten() / valid.sum())
    loss = means[:3] @ means.new_tensor([1, coefficients.value, -coefficients.entropy])
    return loss, PPOLossTerms(*means.tolist())


def ppo_gradient(
    distribution: FusedDistribution,
    outputs: np.ndarray,
    batch: PPOBatch,
    coefficients: PPOCoefficients,
    d_outputs: np.ndarray,
) -> PPOLossTerms:
    """Return the terms of `clipped_loss`, and write its gradient into `d_outputs`.

    `outputs` is [T, B, ...]: the distribution's, then the value.
    """
    choices, acted_log_prob, advantage, target, valid = map(as_rows, batch)
    outputs, d_outputs, size = as_rows(outputs), as_rows(d_outputs), distribution.size
    scores, gradients = distribution.score(outputs, choices), np.empty((3, len(valid)), np.float32)
    steps = scores.log_prob - acted_log_prob, scores.entropy, outputs[: len(valid), size] - target, advantage
    terms = _clipped_gradient(*steps, valid, *map(float, coefficients), gradients)
    distribution.backward(outputs, choices, scores, gradients[0], gradients[1], d_outputs)
    d_outputs[: len(valid), size] = gradients[2]
    return PPOLossTerms(*terms)


@kernel(fastmath=FAST_MATH, _nrt=False)
def _clipped_gradient(
    log_ratios: np.ndarray,
    entropies: np.ndarray,
    errors: np.ndarray,
    advantages: np.ndarray,
    valid: np.ndarray,
    clip: float,
    value_weight: float,
    entropy_weight: float,
    gradients: np.ndarray,
) -> tuple[float, float, float, float, float]:
    """The rows of `gradients` are for the log-probabilities, the entropies and the values."""
    count, policy, value, entropy, kl, clip_fraction = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(valid)):
        count += valid[i]
    for i in range(len(valid)):
        log_ratio = MAX_LOG_RATIO if log_ratios[i] > MAX_LOG_RATIO else log_ratios[i]
        weight, ratio, advantage = valid[i] / count, math.exp(log_ratio), advantages[i]
        low, high = (0.0, 1 + clip) if advantage > 0 else (1 - clip, MAX_RATIO)
        gradients[0, i] = 0.0 if ratio < low or ratio > high else -weight * advantage * ratio
        gradients[1, i], gradients[2, i] = -weight * entropy_weight, weight * value_weight * errors[i]
        policy -= weight * advantage * (low if ratio < low else high if ratio > high else ratio)
        value += 0.5 * weight * errors[i] * errors[i]
        entropy += weight * entropies[i]
        kl += weight * (ratio - 1 - log_ratio)
        clip_fraction += weight * (abs(ratio - 1) > clip)
    return policy, value, entropy, kl, clip_fraction
