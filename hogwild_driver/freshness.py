"""Whether a scan can be driven by. One that has stopped changing, or that shows nothing, cannot."""

from __future__ import annotations

import numpy as np

from hogwild_driver.robot import SIGHT_M
from hogwild_driver.scans import Returns

STALE_S, STALE_PERIODS = 0.3, 1.5  # the age at which a scan is stale is the longer of these
STILL_M_S, STILL_RAD_S = 0.02, 0.05
STRAIGHT_M = 0.002  # between neighbouring returns, across the way that the robot faces
FADING_SECTORS, FADING_M = 12, 1.0  # returns that are so few and so far may simply pass out of sight
BLIND_M = 10.0  # that it then goes on, if its scanner has 0 or NaN for no return


class Freshness:
    """A dead scanner and a wide hall read alike. But in a hall, the last returns were few and far away."""

    def __init__(self, period_s: float) -> None:
        self._stale_s = max(STALE_S, STALE_PERIODS * period_s) + 1e-6
        self._blind_m, self._has_died = 0.0, False  # how far it may go without a return; both outlast a goal
        self.reset()

    def reset(self) -> None:
        self._last: Returns | None = None
        self.is_empty = False
        self.age_s = 0.0  # for which the robot has been given the same scan, since it moved

    @property
    def is_stale(self) -> bool:
        return self.age_s > self._stale_s

    def note(self, returns: Returns, velocity: tuple[float, float], elapsed_s: float) -> None:
        self.is_empty = not self._can_see(returns, abs(velocity[0]) * elapsed_s)
        last, self._last = self._last, returns
        if last is None or not np.array_equal(last.ranges_m, returns.ranges_m):
            self.age_s = 0.0
        elif self.age_s or _would_change(returns, *velocity):
            self.age_s += elapsed_s

    def _can_see(self, returns: Returns, moved_m: float) -> bool:
        seen_m = returns.ranges_m[returns.ranges_m < np.inf]
        if len(seen_m) or returns.is_clear:
            is_fading = len(seen_m) <= FADING_SECTORS and seen_m.min(initial=np.inf) > FADING_M
            self._blind_m, self._has_died = BLIND_M * is_fading, False
            return True
        if self._last is not None and self._last.ranges_m.min() < np.inf:
            self._has_died = not self._blind_m
        # REP 117's +inf is no return, and many a room is wider than a short-sighted scanner's range.
        if returns.has_infinity and not self._has_died:
            return self._blind_m > 0 or returns.max_range_m <= SIGHT_M
        self._blind_m = max(self._blind_m - moved_m, 0.0)
        return self._blind_m > 0


def _would_change(returns: Returns, speed: float, turn: float) -> bool:
    """In a simulator without noise, a scan stays the same all along a bare corridor."""
    is_return = returns.ranges_m < np.inf
    if abs(turn) > STILL_RAD_S:
        return bool(is_return.any())
    across_m = np.abs(np.diff(returns.places.imag))[is_return[1:] & is_return[:-1]]
    return abs(speed) > STILL_M_S and across_m.max(initial=0.0) > STRAIGHT_M
