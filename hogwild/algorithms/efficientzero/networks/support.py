"""Values as distributions over bins, after h(x) = sign(x)(√(|x| + 1) − 1) + 0.001x (Pohlen et al., 2018)."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild_envs.jit import FAST_MATH, kernel

SLOPE = 0.001


def squashed(x: Any) -> Any:
    """h(x), of an array or a tensor."""
    return x / ((abs(x) + 1) ** 0.5 + 1) + SLOPE * x


def unsquashed(y: Any) -> Any:
    """The inverse of h, arranged to subtract no two close numbers: float32 would lose small values."""
    root = 2 * y / (1 + 2 * SLOPE + ((1 + 2 * SLOPE) ** 2 + 4 * SLOPE * abs(y)) ** 0.5)
    return root * (abs(root) + 2)


@dataclass(frozen=True)
class Support:
    """`bins` evenly spaced points from −`limit` to `limit`."""

    limit: float
    bins: int

    @functools.cached_property
    def points(self) -> np.ndarray:
        return np.linspace(-self.limit, self.limit, self.bins, dtype=np.float32)

    @property
    def largest_value(self) -> float:
        return unsquashed(self.limit)

    def two_hot(self, values: np.ndarray) -> np.ndarray:
        """[..., bins]: each value shared between its two nearest points, or given to the last."""
        place = (squashed(values.ravel()) + self.limit) * ((self.bins - 1) / (2 * self.limit))
        place = place.clip(0, self.bins - 1)
        below, rows = np.minimum(place.astype(int), self.bins - 2), np.arange(values.size)
        shares = np.zeros((values.size, self.bins), np.float32)
        shares[rows, below + 1] = upper = place - below
        shares[rows, below] = 1 - upper
        return shares.reshape(*values.shape, self.bins)

    def values(self, logits: np.ndarray) -> np.ndarray:
        """[N] from the first `bins` columns of [N, ...] logits."""
        return _values(logits, self.points)

    def traced_values(self, logits: Tensor) -> Tensor:
        """The same in torch."""
        points = torch.linspace(-self.limit, self.limit, self.bins, device=logits.device)
        return unsquashed((logits[:, : self.bins].softmax(1) * points).sum(1))


compiled_unsquashed = kernel(unsquashed)


@kernel(fastmath=FAST_MATH)
def _values(logits: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        top, total, weighted = logits[row, 0], 0.0, 0.0
        for column in range(len(points)):
            top = max(top, logits[row, column])
        for column in range(len(points)):
            share = math.exp(logits[row, column] - top)
            total, weighted = total + share, weighted + share * points[column]
        values[row] = compiled_unsquashed(weighted / total)
    return values
