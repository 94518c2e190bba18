"""Poses in the plane, the arcs that a base drives, and the gap around its footprint."""

from __future__ import annotations

import cmath
import math
from typing import Any, NamedTuple, Sequence

import numpy as np


class Pose(NamedTuple):
    place: complex = 0j
    facing: complex = 1 + 0j  # a unit vector

    def to_frame(self, places: Any) -> Any:
        """How far places are ahead of this pose, and to its left."""
        return (places - self.place) * self.facing.conjugate()

    def from_frame(self, places: Any) -> Any:
        return self.place + places * self.facing

    def moved(self, ahead_m: float, turn_rad: float) -> Pose:
        """The end of an arc of this length."""
        half = cmath.rect(1, turn_rad / 2)
        chord_m = ahead_m * half.imag / (turn_rad / 2) if abs(turn_rad) > 1e-9 else ahead_m
        return Pose(self.from_frame(chord_m * half), self.facing * half * half)


def arc_ends(ahead_m: np.ndarray, turn_rad: np.ndarray) -> np.ndarray:
    """The places of `Pose().moved`, for many arcs."""
    return ahead_m * np.sinc(turn_rad / math.tau) * np.exp(0.5j * turn_rad)


class Footprint:
    """A polygon, or a disc about the point that the base turns on."""

    def __init__(self, radius_m: float, corners_m: Sequence[Sequence[float]]) -> None:
        corners = list(dict.fromkeys(complex(x, y) for x, y in corners_m))
        self._radius_m, self._sides = radius_m, list(zip(corners, corners[1:] + corners[:1]))
        self.half_width_m = radius_m + max((abs(corner.imag) for corner in corners), default=0.0)
        self.reach_m = radius_m + max(map(abs, corners), default=0.0)

    def gaps(self, places: np.ndarray) -> np.ndarray:
        """0 for a place that is inside."""
        if not self._sides:
            return np.maximum(np.abs(places) - self._radius_m, 0.0)
        least_m2, swept_rad = np.full(places.shape, np.inf), np.zeros(places.shape)
        for start, end in self._sides:
            length_m = abs(end - start)
            local = (places - start) * ((end - start).conjugate() / length_m)
            beyond_m, aside_m2 = local.real - length_m, local.imag**2
            outside_m = np.maximum(np.maximum(beyond_m, -local.real), 0.0)
            least_m2 = np.minimum(least_m2, outside_m**2 + aside_m2)
            swept_rad += np.arctan2(length_m * local.imag, local.real * beyond_m + aside_m2)
        return np.sqrt(least_m2) * (np.abs(swept_rad) < math.pi)

    def extents(self, origin: complex, directions: np.ndarray) -> np.ndarray:
        """From `origin` to the outermost edge along each direction, to a millimetre."""
        extents_m, going = np.full(len(directions), 2 * self.reach_m), np.arange(len(directions))
        while len(going):
            gaps_m = self.gaps(origin + extents_m[going] * directions[going])
            extents_m[going] -= gaps_m + 1e-3
            going = going[(gaps_m > 0) & (extents_m[going] > 0)]
        return np.maximum(extents_m + 2e-3, 0.0)
