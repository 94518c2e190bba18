"""Action masks. One has an entry for each of the policy's logits, which is zero if that is illegal now."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from hogwild.networks.distributions import Distribution

ILLEGAL = -1e9  # a logit; finite, so that a mask with no legal action leaves them all alike


def masked(logits: Tensor, observation: Mapping[str, Tensor], mask: str | None) -> Tensor:
    """`mask` names a part of the observation, if there is one."""
    if mask is None:
        return logits
    return logits.masked_fill(observation[mask].float().reshape(logits.shape) == 0, ILLEGAL)


def masked_array(logits: np.ndarray, observation: Mapping[str, np.ndarray], mask: str | None) -> np.ndarray:
    return logits if mask is None else np.where(observation[mask].reshape(logits.shape), logits, ILLEGAL)


def random_legal(
    distribution: Distribution, observation: Mapping[str, np.ndarray], mask: str | None, noise: np.ndarray
) -> np.ndarray:
    """Choices from a policy whose outputs are all zero, which is uniform over discrete actions."""
    outputs = np.zeros((len(noise), distribution.size))
    return distribution.choose(masked_array(outputs, observation, mask), noise)


def obey_mask(model: nn.Module, mask: str) -> None:
    """Mask the outputs of any model, a user's own too, wherever it is called."""
    model.register_forward_hook(functools.partial(_mask_outputs, mask))


def _mask_outputs(mask: str, model: nn.Module, arguments: Any, result: Any) -> Any:
    return masked(result[0], arguments[0], mask), *result[1:]
