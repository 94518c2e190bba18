"""A3C's loss for autograd, and its twin that gives the gradient directly."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from hogwild.fused.distributions import FusedDistribution
from hogwild.fused.network import as_rows


class A3CLossTerms(NamedTuple):
    """Each is summed over time and averaged over the batch."""

    policy: Tensor
    value: Tensor
    entropy: Tensor


def loss_terms(
    log_prob: Tensor, entropy: Tensor, value: Tensor, advantage: Tensor, target: Tensor, valid: Tensor
) -> A3CLossTerms:
    """Every tensor is [T, B]; `advantage` and `target` are constants, and `valid` is bool."""
    shapes = {tuple(tensor.shape) for tensor in (log_prob, entropy, value, advantage, target, valid)}
    if len(shapes) != 1:
        raise ValueError(f"Every tensor must be [T, B], but the shapes are {sorted(shapes)}.")
    weight = valid / valid.shape[1]
    return A3CLossTerms(
        policy=-(weight * advantage.detach() * log_prob).sum(),
        value=0.5 * (weight * (target.detach() - value).square()).sum(),
        entropy=(weight * entropy).sum(),
    )


def barrier_term(logits: Tensor, valid: Tensor) -> Tensor:
    """The mean of -log π over every action but the first, which is stop. It is reduced like `loss_terms`.

    Unlike the entropy's, its gradient does not vanish as an action becomes unlikely.
    """
    return -(valid / valid.shape[1] * logits.log_softmax(2)[..., 1:].mean(2)).sum()


def a3c_gradient(
    distribution: FusedDistribution,
    outputs: np.ndarray,
    choices: np.ndarray,
    advantage: np.ndarray,
    target: np.ndarray,
    valid: np.ndarray,
    weights: tuple[float, float, float],
    d_outputs: np.ndarray,
) -> tuple[float, float, float]:
    """Return `loss_terms`, and write the gradient of their weighted sum into `d_outputs`.

    `outputs` is [T, B, ...]: the distribution's, then the value. `weights` are those of the value, the
    entropy and the `barrier_term`, which is included in the policy's.
    """
    (value_weight, entropy_weight, barrier_weight), size = weights, distribution.size
    outputs, d_outputs, choices = (as_rows(array[: len(valid)]) for array in (outputs, d_outputs, choices))
    weight = valid.ravel() / np.float32(valid.shape[1])
    scores, d_log_prob = distribution.score(outputs, choices), -weight * advantage.ravel()
    distribution.backward(outputs, choices, scores, d_log_prob, -entropy_weight * weight, d_outputs)
    policy = d_log_prob @ scores.log_prob
    if barrier_weight:
        (probabilities, logs), shares = scores.saved, (np.arange(size) > 0) / np.float32(size - 1)
        d_outputs[:, :size] += barrier_weight * weight[:, None] * (probabilities - shares)
        policy -= barrier_weight * (weight @ logs @ shares)
    errors = outputs[:, size] - target.ravel()
    d_outputs[:, size] = value_weight * weight * errors
    return float(policy), 0.5 * float((weight * errors) @ errors), float(weight @ scores.entropy)
