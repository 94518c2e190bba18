"""A policy's inputs, worked out from scans, the goal, the measured speeds and its own commands.

The simulator has a compiled twin of this for batches of robots, and tests hold the two together.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from hogwild_driver.costmap import Costmap
from hogwild_driver.geometry import Pose
from hogwild_driver.movers import Movers
from hogwild_driver.robot import BINS, NEVER, Robot, horizon_m
from hogwild_driver.scans import MIDDLES, SECTORS, Returns

REMEMBERED_M = 1.5  # from the lidar: how far a point is followed through the sectors that no beam covers
BLIND_RING_M = 0.3  # and from this far outside its least range, as the point comes within that
HIDDEN_M = 0.02  # outside the least range, where noise may hide it
LANDMARK_M = 1.5  # a goal this near is half believed
MOVED_RAD = 0.3  # a larger surprise means that the goal has moved
PLAN_EVERY_M, PLAN_EVERY = 1.0, (5, 10)  # at the top speed; and the fewest and the most steps


def steps_between_plans(step_m: float) -> int:
    return min(max(round(PLAN_EVERY_M / step_m), PLAN_EVERY[0]), PLAN_EVERY[1])


def remembered_m(min_range_m: float, is_covered: np.ndarray) -> float:
    return max(min_range_m + BLIND_RING_M, 0.0 if is_covered.all() else REMEMBERED_M)


class Perception:
    """Call `reset` for each new goal, and then `move` and `observe` for each scan."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._contact_times = robot, robot.contact_times
        self._plan_every = steps_between_plans(robot.max_speed * robot.period_s)
        self.reset()

    def reset(self) -> None:
        self.pose = Pose()  # by dead reckoning, from the start
        self.goal = self._seen_goal = 0j  # in that frame, and in the base's
        self.ranges_m = np.full(SECTORS, np.inf)  # of the nearest point in each sector, seen or remembered
        self.places = np.zeros(SECTORS, complex)  # of those points, in the base's frame
        self.movers = Movers(self._robot.commands, self._robot.footprint.reach_m)
        self._steps, self._velocity, self._command = 0, (0.0, 0.0), (0.0, 0.0)
        self._scanned_at, self._unscanned_s = self.pose, 0.0

    def move(
        self, velocity: tuple[float, float], elapsed_s: float, goal: complex, landmark: complex | None
    ) -> None:
        """`landmark` is where the last goal is now seen. Its bearing shows what dead reckoning got wrong."""
        if self._steps:
            ahead_m, turn_rad = ((old + new) / 2 * elapsed_s for old, new in zip(self._velocity, velocity))
            if landmark is not None:
                expected = self.pose.moved(ahead_m, turn_rad).to_frame(self.goal)
                missed_rad, away_m2 = cmath.phase(expected * landmark.conjugate()), abs(expected) ** 2
                turn_rad += missed_rad * away_m2 / (away_m2 + LANDMARK_M**2) * (abs(missed_rad) < MOVED_RAD)
            self.pose = self.pose.moved(ahead_m, turn_rad)
        self.goal, self._seen_goal = self.pose.from_frame(goal), goal
        self._velocity, self._unscanned_s = velocity, self._unscanned_s + elapsed_s

    def observe(self, returns: Returns, command: tuple[float, float]) -> dict[str, np.ndarray]:
        """`command` is the last one sent."""
        robot, goal = self._robot, self._seen_goal
        if not self._steps:
            self._map = Costmap(robot.footprint.half_width_m, goal)
        self._take_scan(returns)
        self.movers.follow(self.ranges_m, self.places, self.pose, self._unscanned_s)
        self._update_map(returns.is_covered)
        gaps_m = np.maximum(np.minimum(self.ranges_m, robot.lidar.sight_m) - robot.extents_m, 0.0)
        speeds = np.array([self._velocity, command, self._command]) / (robot.max_speed, robot.turn_scale)
        self._steps, self._command = self._steps + 1, command
        self._scanned_at, self._unscanned_s = self.pose, 0.0
        inputs = {
            "goal": cmath.polar(goal),
            "gaps": np.minimum(gaps_m[::2], gaps_m[1::2]),
            "arcs": self._arcs(gaps_m),
            "threats": self.movers.threats(self.pose),
            "route": self._map.features(self.pose, self.goal),
            "speeds": speeds.ravel(),
        }
        return {name: np.asarray(values, np.float32) for name, values in inputs.items()}

    def route(self) -> np.ndarray:
        """What is left of the route on the robot's own map, in the base's frame."""
        return self.pose.to_frame(self._map.route(self.pose.place, self.goal))

    def _take_scan(self, returns: Returns) -> None:
        """It is joined by the near points of the last scan that the lidar can no longer see."""
        near = self.places[self.ranges_m < remembered_m(returns.min_range_m, returns.is_covered)]
        near = self.pose.to_frame(self._scanned_at.from_frame(near))
        self.ranges_m, self.places = returns.ranges_m.copy(), returns.places.copy()
        from_lidar = near - self._robot.lidar.mount.place
        ranges_m, sectors = np.abs(from_lidar), sectors_towards(from_lidar)
        is_hidden = (ranges_m < returns.min_range_m + HIDDEN_M) | ~returns.is_covered[sectors]
        # One that is inside the footprint was a passer-by, or has drifted there.
        for k in np.flatnonzero(is_hidden & (ranges_m > self._robot.extents_m[sectors])).tolist():
            if ranges_m[k] <= self.ranges_m[sectors[k]]:
                self.ranges_m[sectors[k]], self.places[sectors[k]] = ranges_m[k], near[k]
        self.ranges_m[self.ranges_m > self._robot.lidar.sight_m] = np.inf

    def _arcs(self, gaps_m: np.ndarray) -> np.ndarray:
        within_m = horizon_m(self._robot.max_speed)
        near = np.flatnonzero((gaps_m < within_m) & (self.ranges_m < self._robot.lidar.sight_m))
        bins = near * BINS + (BINS * np.sqrt(gaps_m[near] / within_m)).astype(np.intp)
        return 2 * np.sqrt(self._contact_times[bins].min(axis=0, initial=NEVER) / NEVER) - 1

    def _update_map(self, is_covered: np.ndarray) -> None:
        """Every scan adds obstacles. Those before a new route also clear what they see through."""
        pose, lidar, is_due = self.pose, self._robot.lidar, self._steps % self._plan_every == 0
        if is_due:
            self._map.follow(pose.place, self.goal)
            ranges_m = np.minimum(self.ranges_m[is_covered], lidar.sight_m)
            self._map.clear(pose.from_frame(lidar.mount.place), pose.facing * MIDDLES[is_covered], ranges_m)
        self._map.mark(pose.from_frame(self.places[is_covered & (self.ranges_m < np.inf)]))
        if is_due:
            self._map.plan(pose.place, self.goal)


def sectors_towards(offsets: np.ndarray) -> np.ndarray:
    return np.floor(np.angle(offsets) * (SECTORS / math.tau)).astype(np.intp) % SECTORS
