"""How a trip is going: whether the robot has arrived or is stuck, and whether its goal stands still."""

from __future__ import annotations

import math
from collections import Counter

AIM = 0.4  # of the tolerance, so that a robot that is a little lost still stops within it
PASSED_M, APPROACH_S = 0.02, 3.0  # within the tolerance, it stops trying once it recedes, or after so long
REST_M_S = 0.03
CELL_M = 0.3
LAP_M = 5.0  # after so much of a path, the same ground is new again
# Time without progress adds up. A new cell takes STUCK_S off it. So that a robot may go back out of a dead
# end, a cell's next few visits take off the time for a few cells at the top speed, or at least a moment.
REVISITS, REVISIT_CELLS, REVISIT_S = 2, 2.0, 1.5
STALLED_S, STUCK_S, GIVES_UP_S = 3.0, 15.0, 60.0  # without progress
RECEDED_M, RECEDED_SHARE = 0.4, 0.3  # by which a goal that stands still may seem to, and of the way driven


class Progress:
    """For one goal. Places are in the frame of dead reckoning."""

    def __init__(self, tolerance_m: float, max_speed_m_s: float) -> None:
        self._revisit_s = max(REVISIT_CELLS * CELL_M / max_speed_m_s, REVISIT_S)
        self._tolerance_m, self._nearest_m = tolerance_m, 0.0
        self._within_s = APPROACH_S  # so a robot that begins within the tolerance stays where it is
        self._visits: Counter[tuple[int, ...]] = Counter()
        self._cell: tuple[int, ...] | None = None
        self._idle_s = self._receded_m = 0.0
        self.is_there = self.has_arrived = self.goal_moves = False

    @property
    def has_stalled(self) -> bool:
        return self._idle_s >= STALLED_S

    @property
    def is_stuck(self) -> bool:
        return self._idle_s >= STUCK_S

    @property
    def has_given_up(self) -> bool:
        return self._idle_s >= GIVES_UP_S

    def note_goal(self, distance_m: float, speed: float, elapsed_s: float) -> None:
        """It is there once it comes no nearer, and has arrived if it is still there when it comes to rest."""
        is_within = distance_m < self._tolerance_m
        self._within_s = self._within_s + elapsed_s if is_within else 0.0
        self._nearest_m = min(self._nearest_m, distance_m) if is_within else distance_m
        is_closing = AIM * self._tolerance_m < distance_m < self._nearest_m + PASSED_M
        self.is_there = is_within and (self.is_there or self._within_s > APPROACH_S or not is_closing)
        self.has_arrived = self.is_there and (self.has_arrived or abs(speed) < REST_M_S)

    def note_place(self, place: complex, along_path_m: float, elapsed_s: float) -> None:
        if self.has_given_up:
            return
        x, y = (math.floor(metres / CELL_M + 0.5) for metres in (place.real, place.imag))
        cell = x, y, int(along_path_m / LAP_M)
        self._idle_s += elapsed_s
        if cell != self._cell:
            self._cell = cell
            visits = self._visits[cell]
            self._idle_s = max(
                self._idle_s - (self._revisit_s * (visits <= REVISITS) if visits else STUCK_S), 0.0
            )
            self._visits[cell] += 1

    def note_drift(self, receded_m: float, driven_m: float) -> None:
        """A goal that keeps ahead of the robot is someone's waypoint, and no landmark."""
        self._receded_m = max(self._receded_m + receded_m - RECEDED_SHARE * driven_m, 0.0)
        self.goal_moves = self.goal_moves or self._receded_m > RECEDED_M
