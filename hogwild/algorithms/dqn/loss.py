"""The losses of DQN (Mnih et al., 2015) and of its distributional form (Bellemare et al., 2017).

Both take outputs for the action that was taken and for the one that is chosen next, and give a loss and a
priority for each row. No gradient reaches the second.
"""

import numpy as np
import torch
from torch import Tensor

from hogwild_envs.jit import kernel


def huber_losses(
    value: Tensor, following: Tensor, returns: Tensor, discounts: Tensor, delta: float = 1.0
) -> tuple[Tensor, Tensor]:
    """All are [B]."""
    target = returns.addcmul(discounts, following.detach())
    losses = torch.nn.functional.huber_loss(value, target, reduction="none", delta=delta)
    return losses, target - value.detach()


def cross_entropies(
    logits: Tensor, following: Tensor, returns: Tensor, discounts: Tensor, support: Tensor
) -> tuple[Tensor, Tensor]:
    """`logits` and `following` are [B, atoms], `support` is [atoms], and the rest are [B]."""
    chances = following.detach().softmax(1)
    target = torch.from_numpy(project(*(each.numpy() for each in (chances, returns, discounts, support))))
    losses = torch.nn.functional.cross_entropy(logits, target, reduction="none")
    return losses, losses.detach()


@kernel
def project(
    chances: np.ndarray, returns: np.ndarray, discounts: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """Move each atom z to return + discount * z, and share its chance between the atoms on either side."""
    projected, last = np.zeros_like(chances), len(support) - 1
    spacing = (support[last] - support[0]) / last
    for row in range(len(chances)):
        for atom in range(last + 1):
            place = (returns[row] + discounts[row] * support[atom] - support[0]) / spacing
            place = min(place, last) if place > 0 else 0.0
            below = min(int(place), last - 1)
            projected[row, below] += chances[row, atom] * (below + 1 - place)
            projected[row, below + 1] += chances[row, atom] * (place - below)
    return projected
