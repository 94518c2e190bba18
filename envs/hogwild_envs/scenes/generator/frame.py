"""The turn from the axes that a house is built on to the plan frame."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.scenes.scene import Floats


class Frame:
    def __init__(self, yaw_rad: float) -> None:
        self.yaw_rad = yaw_rad
        self._cos, self._sin = math.cos(yaw_rad), math.sin(yaw_rad)

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self._cos * x - self._sin * y, self._sin * x + self._cos * y

    def points(self, points: ArrayLike) -> Floats:
        """[K, 2] in and out."""
        array = np.array(points, dtype=np.float64)
        if self.yaw_rad:
            # Not a matrix product, whose rounding depends on the row: shared corners must stay equal.
            x, y = array.T
            array = np.stack([self._cos * x - self._sin * y, self._sin * x + self._cos * y], axis=1)
        return array
