"""Whether a scan can be driven by. One that has stopped changing, or that shows nothing, cannot."""

from __future__ import annotations

import numpy as np

from hogwild_driver.scans import Returns

STALE_S, STALE_PERIODS = 0.3, 1.5  # the age at which a scan is stale is the longer of these
STILL_M_S, STILL_RAD_S = 0.02, 0.05
STRAIGHT_M = 0.002  # between neighbouring returns, across the way that the robot faces
FADING = 0.85  # of the scanner's range


class Freshness:
    def __init__(self, period_s: float) -> None:
        self._stale_s = max(STALE_S, STALE_PERIODS * period_s) + 1e-6
        self._is_in_the_open = False  # which outlasts a goal
        self.reset()

    def reset(self) -> None:
        self._last: Returns | None = None
        self.is_empty = False
        self.age_s = 0.0  # for which the robot has been given the same scan, since it moved

    @property
    def is_stale(self) -> bool:
        return self.age_s > self._stale_s

    def note(self, returns: Returns, velocity: tuple[float, float], elapsed_s: float) -> None:
        # A dead scanner and a wide hall read alike, but in a hall the last returns were far away.
        if (nearest_m := float(returns.ranges_m.min())) < np.inf:
            self._is_in_the_open = nearest_m > FADING * returns.max_range_m
        self.is_empty = nearest_m == np.inf and not (self._is_in_the_open or returns.is_clear)
        last, self._last = self._last, returns
        if last is None or not np.array_equal(last.ranges_m, returns.ranges_m):
            self.age_s = 0.0
        elif self.age_s or _would_change(returns, *velocity):
            self.age_s += elapsed_s


def _would_change(returns: Returns, speed: float, turn: float) -> bool:
    """In a simulator without noise, a scan stays the same all along a bare corridor."""
    is_return = returns.ranges_m < np.inf
    if abs(turn) > STILL_RAD_S:
        return bool(is_return.any())
    across_m = np.abs(np.diff(returns.places.imag))[is_return[1:] & is_return[:-1]]
    return abs(speed) > STILL_M_S and across_m.max(initial=0.0) > STRAIGHT_M
