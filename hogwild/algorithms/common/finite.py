"""What is done about observations and rewards that are NaN, or infinite where they may not be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from hogwild.networks.spaces import leaves
from hogwild_envs.jit import kernel

Arrays = dict[str, np.ndarray]


class Cleaner:
    """Zeroes faulty numbers. With a `space`, infinity that lies inside it is an ordinary reading."""

    def __init__(self, space: Space | None = None) -> None:
        parts = leaves(space) if space is not None else ()
        self._boxes: dict[str, Any] = {name: leaf for name, _, leaf in parts if isinstance(leaf, Box)}

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> tuple[Arrays, dict[str, np.ndarray]]:
        """The cleaned batch, and the faulty rows of each part that has any."""
        cleaned, faults = dict(arrays), {}
        for name, array in arrays.items():
            if array.dtype != np.uint8 and not _all_finite(array.ravel()):
                sound = np.isfinite(array)
                if (box := self._boxes.get(name)) is not None:
                    sound |= (array == box.low) | (array == box.high)
                if not sound.all():
                    cleaned[name] = np.where(sound, array, np.float32(0))
                    faults[name] = ~sound.reshape(len(array), -1).all(1)
        return cleaned, faults


@kernel
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for index in range(len(values)):
        finite &= abs(values[index]) < np.inf
    return finite
