"""A3C's loss for autograd, and a compiled form of it that gives the gradient directly."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from hogwild.algorithms.common.actors import softmax
from hogwild_envs.jit import FAST_MATH, kernel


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


@kernel(fastmath=FAST_MATH)
def a3c_gradient(
    outputs: np.ndarray,
    actions: int,
    choices: np.ndarray,
    advantage: np.ndarray,
    target: np.ndarray,
    valid: np.ndarray,
    value_weight: float,
    entropy_weight: float,
    barrier_weight: float,
    d_outputs: np.ndarray,
) -> tuple[float, float, float]:
    """Return `loss_terms`, and write the gradient of their weighted sum into `d_outputs`.

    `outputs` is [T, B, ...]: `actions` logits, then the value. The policy term includes the weighted
    `barrier_term`.
    """
    steps, batch = valid.shape
    policy_sum = value_sum = entropy_sum = 0.0
    probabilities = np.empty(actions, np.float32)
    for t in range(steps):
        for row in range(batch):
            weight = valid[t, row] / batch
            log_total, entropy = softmax(outputs, t, row, probabilities)
            for action in range(actions):
                probability, log_prob = probabilities[action], outputs[t, row, action] - log_total
                gradient = probability * (advantage[t, row] + entropy_weight * (log_prob + entropy))
                if action == choices[t, row, 0]:
                    gradient -= advantage[t, row]
                    policy_sum -= weight * advantage[t, row] * log_prob
                if barrier_weight:
                    share = (action > 0) / (actions - 1)
                    gradient += barrier_weight * (probability - share)
                    policy_sum -= weight * barrier_weight * share * log_prob
                d_outputs[t, row, action] = weight * gradient
            error = outputs[t, row, actions] - target[t, row]
            d_outputs[t, row, actions] = weight * value_weight * error
            value_sum += 0.5 * weight * error * error
            entropy_sum += weight * entropy
    return policy_sum, value_sum, entropy_sum
