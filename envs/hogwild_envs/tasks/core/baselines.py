"""What scripted policies have in common."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Actions = NDArray[np.int64]


class Baseline(Protocol):
    noise_size: int

    def initial_state(self, batch: int) -> np.ndarray: ...

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        """`noise` is [B, noise_size] uniform draws from [0, 1)."""
