"""What the guard has to keep clear of: the scan's returns, and what the lidar has lost sight of."""

from __future__ import annotations

import math

import numpy as np

from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_driver.perception import Perception, sectors_towards
from hogwild_driver.robot import Robot
from hogwild_driver.scans import MIDDLES, SECTORS, Returns

EDGE_M = 0.005  # outside the footprint, where a return from within it is put
# A return may seem to move from one scan to the next: by noise, and by the scan's age in a turn.
SHIFT_M, SHIFT_S = 0.1, 0.25
TURNING_S = 0.6  # in which a turn is forgotten for that; an old scan still shows one that has ended
FADING = 0.9  # of the sight, beyond which a return may simply have passed out of it
# How long a point is kept while its sector is blind: if it seems to have moved, and if it has vanished alone.
MOVED_S, VANISHED_S = 0.5, 4.0
# So many sectors that vanish side by side are kept until they return, and at first count as blocked.
PATCH_SECTORS, BLOCKED_S = 3, 1.0
DOUBT_S = 0.15  # a lost point counts as nearer by so long at the top speed, as dead reckoning errs
SAME_M, SAME_SHARE = 0.2, 0.7  # after a reset, it is where it was if so many returns are so near their places
MOST_LOST = 8 * SECTORS
BEHIND_M = 0.3  # beyond the footprint's reach, within which a place that it has not looked at matters


class Obstacles:
    """It keeps places in the frame of dead reckoning."""

    def __init__(self, robot: Robot, perception: Perception) -> None:
        self._robot, self._perception = robot, perception
        self._edge = robot.lidar.mount.place + (robot.extents_m + EDGE_M) * MIDDLES
        self._seen = self._hidden = self._lost = np.zeros(0, complex)  # the second is the perception's memory
        self._lost_until_s: np.ndarray = np.zeros(0)
        self._earlier: list[np.ndarray] = []  # at a reset: what was seen, and what was out of sight
        self.reset()

    def reset(self) -> None:
        """Call it before the perception's. What was out of sight is kept if the robot has not been moved."""
        if len(self._seen):
            out_of_sight = np.concatenate([self._lost[self._lost_until_s == np.inf], self._hidden])
            self._earlier = [self._perception.pose.to_frame(places) for places in (self._seen, out_of_sight)]
        self._seen = self._hidden = self._lost = np.zeros(0, complex)
        self._lost_until_s, self._blocked_until_s = np.zeros(0), np.zeros(SECTORS)
        self._unlooked = self._edge[self._robot.is_outside_arc]
        self._turn = self._seen_s = 0.0

    def places(self, now_s: float) -> np.ndarray:
        """In the base's frame."""
        robot, pose = self._robot, self._perception.pose
        places = [
            pose.to_frame(self._seen),
            pose.to_frame(self._hidden),
            self._edge[self._blocked_until_s > now_s],
        ]
        if len(self._lost):
            (ranges_m, sectors), lidar = self._from_lidar(self._lost), robot.lidar.mount.place
            nearer_m = np.maximum(ranges_m - DOUBT_S * robot.max_speed, robot.extents_m[sectors] + EDGE_M)
            places.append(lidar + nearer_m * MIDDLES[sectors])
        return np.concatenate(places)

    @property
    def is_beside_the_unknown(self) -> bool:
        """Whether it is still near what was in its blind arc at the start, and has not turned to that."""
        apart_m = np.abs(self._unlooked - self._perception.pose.place).min(initial=np.inf)
        return bool(apart_m < self._robot.footprint.reach_m + BEHIND_M)

    def slide(self, ahead_m: float) -> None:
        """The robot may have gone so much farther than dead reckoning has it.

        A lost point that seems to have come inside the footprint is kept at its edge.
        """
        if len(self._lost):
            pose = self._perception.pose
            slid = self._lost - ahead_m * pose.facing
            ranges_m, sectors = self._from_lidar(slid)
            is_inside = ranges_m < self._robot.extents_m[sectors] + EDGE_M
            self._lost = np.where(is_inside, pose.from_frame(self._edge[sectors]), slid)

    def see(self, returns: Returns, turn: float, now_s: float) -> None:
        """Call it after the perception has observed these."""
        robot, perception, pose = self._robot, self._perception, self._perception.pose
        self._turn = max(abs(turn), self._turn * math.exp((self._seen_s - now_s) / TURNING_S))
        is_return, is_blind = returns.ranges_m < robot.lidar.sight_m, returns.ranges_m == np.inf
        places = np.where(returns.ranges_m < robot.extents_m + EDGE_M, self._edge, returns.places)[is_return]
        if self._earlier:
            self._take_over(self._earlier[0], self._earlier[1], places)
        if len(self._unlooked):
            self._unlooked = self._unlooked[robot.is_outside_arc[self._from_lidar(self._unlooked)[1]]]
        if len(self._lost):
            is_kept = self._unseen(self._lost, is_blind) & (self._lost_until_s > now_s)
            self._lost, self._lost_until_s = self._lost[is_kept], self._lost_until_s[is_kept]
        self._blocked_until_s[~is_blind] = 0.0
        if len(lost := self._seen[self._unseen(self._seen, is_blind & returns.is_covered)]):
            self._lose(lost, places, now_s)
        self._seen, self._seen_s = pose.from_frame(places), now_s
        self._hidden = pose.from_frame(perception.places[perception.ranges_m < returns.ranges_m])

    def _take_over(self, seen: np.ndarray, out_of_sight: np.ndarray, returned: np.ndarray) -> None:
        self._earlier = []
        if (np.abs(seen[:, None] - returned).min(axis=1, initial=np.inf) < SAME_M).mean() > SAME_SHARE:
            self._lost, self._lost_until_s = out_of_sight, np.full(len(out_of_sight), np.inf)

    def _from_lidar(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = self._perception.pose.to_frame(places) - self._robot.lidar.mount.place
        return np.abs(offsets), sectors_towards(offsets)

    def _unseen(self, places: np.ndarray, is_blind: np.ndarray) -> np.ndarray:
        ranges_m, sectors = self._from_lidar(places)
        return is_blind[sectors] & (ranges_m < FADING * self._robot.lidar.sight_m)

    def _lose(self, lost: np.ndarray, returned: np.ndarray, now_s: float) -> None:
        """A patch that vanishes may be something too near to be measured, or too dark."""
        ranges_m, sectors = self._from_lidar(lost)
        apart_m = np.abs(self._perception.pose.to_frame(lost)[:, None] - returned).min(axis=1, initial=np.inf)
        has_moved = apart_m < SHIFT_M + SHIFT_S * self._turn * ranges_m
        for track in self._perception.movers.moving:
            has_moved |= np.abs(lost - track.place) < 3 * PERSON_RADIUS_M
        runs = (sectors[~has_moved, None] + np.arange(PATCH_SECTORS)) % SECTORS
        has_vanished, is_patch = np.zeros((2, SECTORS), bool)
        has_vanished[sectors[~has_moved]] = True
        is_patch[runs[has_vanished[runs].all(axis=1)]] = True
        self._blocked_until_s[is_patch] = now_s + BLOCKED_S
        kept_s = np.where(has_moved, MOVED_S, np.where(is_patch[sectors], np.inf, VANISHED_S))
        self._lost = np.concatenate([self._lost, lost])[-MOST_LOST:]
        self._lost_until_s = np.concatenate([self._lost_until_s, now_s + kept_s])[-MOST_LOST:]
