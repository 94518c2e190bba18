"""Following a global planner's path: the policy is led by a point on it that keeps ahead of the robot."""

from __future__ import annotations

import numpy as np

LEAD_M, LEAD_S = 2.0, 2.0  # along the path; at least so long at the top speed
CUT_M = 0.3  # and no farther than keeps the straight line to it this near the path
SAME_M = 0.01  # a path of as many points and of this nearly the same length is the same path
TIE_M = 0.3  # of the parts of a new path that are this nearly the nearest, the robot takes the first


class PathFollower:
    """The path is given anew each time, in the base's frame. It may have been replanned or pruned."""

    def __init__(self, max_speed_m_s: float) -> None:
        self._lead_m = max(LEAD_M, LEAD_S * max_speed_m_s)
        self.reset()

    def reset(self) -> None:
        self._marks_m = np.zeros(0)  # how far along the path each of its points is
        self.passed_m = self._target_m = 0.0

    @property
    def is_at_end(self) -> bool:
        """Whether the target is the path's last point."""
        return bool(self._target_m >= self._marks_m[-1])

    def follow(self, path: np.ndarray, may_cut: bool) -> tuple[complex, complex | None]:
        """The target; and where the last target is now, if this is the same path.

        A robot that is held up `may_cut` corners, as something may be standing on one.
        """
        marks_m = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(path)))])
        is_same = len(marks_m) == len(self._marks_m) and abs(marks_m[-1] - self._marks_m[-1]) < SAME_M
        last = complex(np.interp(self._target_m, marks_m, path)) if is_same else None
        # Looking no farther than the target keeps the order of a path that crosses itself.
        low_m, high_m = (self.passed_m, self._target_m) if is_same else (0.0, marks_m[-1])
        along_m = np.linspace(low_m, high_m, min(int((high_m - low_m) / 0.05) + 2, 20_000))
        apart_m = np.abs(np.interp(along_m, marks_m, path))
        nearest = apart_m.argmin() if is_same else np.argmax(apart_m <= apart_m.min() + TIE_M)
        self._marks_m, self.passed_m = marks_m, along_m[nearest]
        ahead_m = np.linspace(self.passed_m, min(self.passed_m + self._lead_m, marks_m[-1]), 25)
        self._target_m = ahead_m[-1 if may_cut else _last_in_line(np.interp(ahead_m, marks_m, path))]
        return complex(np.interp(self._target_m, marks_m, path)), last


def _last_in_line(points: np.ndarray) -> int:
    """Before the first to which a straight line from the start would stray from those on the way."""
    chords = (points - points[0])[:, None]
    shares = (chords.T * chords.conj()).real / (np.abs(chords) ** 2 + 1e-12)
    strays = np.tril(np.abs(chords.T - shares.clip(0, 1) * chords) > CUT_M).any(axis=1)
    return int(strays.argmax()) - 1
