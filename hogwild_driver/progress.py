"""How a trip is going: whether the robot has arrived or is stuck, and whether its goal stands still."""

from __future__ import annotations

import math
from collections import Counter

AIM = 0.4  # of the tolerance, so that a robot that is a little lost still stops within it
REST_M_S = 0.03
CELL_M, VISITS = 0.3, 3  # entering a cell is progress, the first so many times
STALLED_S, STUCK_S, GIVES_UP_S = 3.0, 15.0, 60.0  # without progress
RECEDED_M, RECEDED_SHARE = 0.4, 0.3  # by which a goal that stands still may seem to, and of the way driven


class Progress:
    """For one goal. Places are in the frame of dead reckoning."""

    def __init__(self, tolerance_m: float) -> None:
        self._tolerance_m, self._distance_m = tolerance_m, 0.0
        self._visits: Counter[tuple[int, int]] = Counter()
        self._cell: tuple[int, int] | None = None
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

    def note_goal(self, distance_m: float, speed: float) -> None:
        """It is there once it comes no nearer, and has arrived if it is still there when it comes to rest."""
        is_closing = AIM * self._tolerance_m < distance_m < self._distance_m and not self.is_there
        self.is_there, self._distance_m = distance_m < self._tolerance_m and not is_closing, distance_m
        self.has_arrived = self.is_there and (self.has_arrived or abs(speed) < REST_M_S)

    def note_place(self, place: complex, elapsed_s: float) -> None:
        cell = math.floor(place.real / CELL_M + 0.5), math.floor(place.imag / CELL_M + 0.5)
        self._idle_s += elapsed_s
        if cell != self._cell:
            self._cell = cell
            self._visits[cell] += 1
            self._idle_s *= self._visits[cell] > VISITS

    def note_drift(self, receded_m: float, driven_m: float) -> None:
        """A goal that keeps ahead of the robot is someone's waypoint, and no landmark."""
        self._receded_m = max(self._receded_m + receded_m - RECEDED_SHARE * driven_m, 0.0)
        self.goal_moves = self.goal_moves or self._receded_m > RECEDED_M
