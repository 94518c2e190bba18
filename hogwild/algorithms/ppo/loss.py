"""PPO's loss for autograd, and a compiled form of it that gives the gradient directly."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.actors import softmax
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


@kernel(fastmath=FAST_MATH)
def ppo_gradient(
    outputs: np.ndarray, actions: int, batch: PPOBatch, coefficients: PPOCoefficients, d_outputs: np.ndarray
) -> tuple[float, float, float, float, float]:
    """Return the terms of `clipped_loss`, and write its gradient into `d_outputs`.

    `outputs` is [T, B, ...]: `actions` logits, then the value.
    """
    steps, rows = batch.valid.shape
    share, clip = 1 / batch.valid.sum(), coefficients.clip
    policy_mean = value_mean = entropy_mean = kl = clip_fraction = 0.0
    probabilities = np.empty(actions, np.float32)
    for t in range(steps):
        for row in range(rows):
            weight, choice = share * batch.valid[t, row], batch.choices[t, row, 0]
            log_total, entropy = softmax(outputs, t, row, probabilities)
            log_ratio = outputs[t, row, choice] - log_total - batch.acted_log_prob[t, row]
            log_ratio = MAX_LOG_RATIO if log_ratio > MAX_LOG_RATIO else log_ratio
            ratio, advantage = math.exp(log_ratio), batch.advantage[t, row]
            low, high = (0.0, 1 + clip) if advantage > 0 else (1 - clip, MAX_RATIO)
            pull = advantage * ratio if low <= ratio <= high else 0.0
            for action in range(actions):
                surprise = outputs[t, row, action] - log_total + entropy
                gradient = probabilities[action] * (pull + coefficients.entropy * surprise) - pull * (
                    action == choice
                )
                d_outputs[t, row, action] = weight * gradient
            error = outputs[t, row, actions] - batch.target[t, row]
            d_outputs[t, row, actions] = weight * coefficients.value * error
            policy_mean -= weight * advantage * min(max(ratio, low), high)
            value_mean += 0.5 * weight * error * error
            entropy_mean += weight * entropy
            kl += weight * (ratio - 1 - log_ratio)
            clip_fraction += weight * (abs(ratio - 1) > clip)
    return policy_mean, value_mean, entropy_mean, kl, clip_fraction
