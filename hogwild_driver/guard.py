"""The guard: it lets a command through only if the robot could then still stop short of what it has seen."""

from __future__ import annotations

import math
from typing import Sequence, Tuple

import numpy as np

from hogwild_driver.geometry import Pose
from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_driver.perception import Perception, sectors_towards
from hogwild_driver.robot import Robot
from hogwild_driver.scans import MIDDLES, SECTORS, Returns

Speeds = Tuple[float, float]  # m/s and rad/s
HALT = (0.0, 0.0)

MARGIN_M = 0.015  # a nearer point may be passed, but not approached
BRAKING, LATENESS = 0.8, 1.5  # of the profile's acceleration and latency, that it counts on
STEP_S, MOST_STEPS = 0.07, 100  # between the poses that it checks
SLOWER = (0.6, 0.3)  # shares of a command that it tries before any other
MOST_LOST = 8 * SECTORS
EDGE_M = 0.005  # outside the footprint, where a return from within it is put
# A return may seem to move from one scan to the next: by noise, and by the scan's age in a turn.
SHIFT_M, SHIFT_S = 0.1, 0.25
TURNING_S = 0.6  # in which a turn is forgotten for that; an old scan still shows one that has ended
FADING = 0.9  # of the sight, beyond which a return may simply have passed out of it
# How long a point is kept while its sector is blind: if it seems to have moved, and if it has vanished alone.
MOVED_S, VANISHED_S = 0.5, 4.0
# So many sectors that vanish side by side are kept until they return, and at first count as blocked.
PATCH_SECTORS, BLOCKED_S = 3, 1.0


class Guard:
    def __init__(self, robot: Robot, perception: Perception) -> None:
        self._robot, self._perception = robot, perception
        self._edge = robot.lidar.mount.place + (robot.extents_m + EDGE_M) * MIDDLES
        self.reset()

    def reset(self) -> None:
        # In the frame of dead reckoning: the last scan's returns, the perception's memory, and our own.
        self._seen = self._hidden = self._lost = np.zeros(0, complex)
        self._lost_until_s, self._blocked_until_s = np.zeros(0), np.zeros(SECTORS)
        self._turn = self._seen_s = self._speed = self._chosen_s = 0.0

    def see(self, returns: Returns, turn: float, now_s: float) -> None:
        """Call it after the perception has observed these."""
        robot, perception, pose = self._robot, self._perception, self._perception.pose
        self._turn = max(abs(turn), self._turn * math.exp((self._seen_s - now_s) / TURNING_S))
        is_return = returns.ranges_m < robot.lidar.sight_m
        places = np.where(returns.ranges_m < robot.extents_m + EDGE_M, self._edge, returns.places)[is_return]
        is_blind = returns.ranges_m == np.inf
        is_kept = self._unseen(self._lost, is_blind) & (self._lost_until_s > now_s)
        self._lost, self._lost_until_s = self._lost[is_kept], self._lost_until_s[is_kept]
        self._blocked_until_s[~is_blind] = 0.0
        if len(lost := self._seen[self._unseen(self._seen, is_blind & returns.is_covered)]):
            self._lose(lost, places, now_s)
        self._seen, self._seen_s = pose.from_frame(places), now_s
        self._hidden = pose.from_frame(perception.places[perception.ranges_m < returns.ranges_m])

    def _from_lidar(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = self._perception.pose.to_frame(places) - self._robot.lidar.mount.place
        return np.abs(offsets), sectors_towards(offsets)

    def _unseen(self, places: np.ndarray, is_blind: np.ndarray) -> np.ndarray:
        ranges_m, sectors = self._from_lidar(places)
        is_within = (self._robot.extents_m[sectors] < ranges_m) & (
            ranges_m < FADING * self._robot.lidar.sight_m
        )
        return is_within & is_blind[sectors]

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

    def choose(
        self, wanted: Sequence[Speeds], velocity: Speeds, last: Speeds, now_s: float, held_s: float
    ) -> Speeds:
        """The first of `wanted`; or else that more slowly; or the next that is no faster; or a halt."""
        robot, (speed, turn) = self._robot, wanted[0]
        velocity = self._over_the_ground(velocity[0], now_s), velocity[1]
        late_s, fastest = LATENESS * robot.latency_s, max(abs(speed), abs(velocity[0]), abs(last[0]))
        stopping_m = fastest * (late_s + held_s) + fastest**2 / (2 * BRAKING * robot.acceleration)
        known = self._perception.pose.to_frame(np.concatenate([self._seen, self._hidden, self._lost]))
        places = np.concatenate([known, self._edge[self._blocked_until_s > now_s]])
        places = places[np.abs(places) < robot.footprint.reach_m + MARGIN_M + stopping_m]
        if not len(places):
            return speed, turn
        gaps_m = robot.footprint.gaps(places)
        places, least_m = places[gaps_m > 0], np.clip(gaps_m[gaps_m > 0] - 1e-3, 0.0, MARGIN_M)
        slowed = [(share * speed, share * turn) for share in (1.0, *SLOWER)]
        for command in slowed + [other for other in wanted[1:] if any(other) and abs(other[0]) <= abs(speed)]:
            centres, facings = np.array(self._poses(velocity, [(last, late_s), (command, held_s)])).T[
                ..., None
            ]
            if (robot.footprint.gaps((places - centres) * facings.conj()) > least_m).all():
                return command
        return HALT

    def _over_the_ground(self, measured: float, now_s: float) -> float:
        """Wheels that lock report a halt while the robot slides on."""
        least = abs(self._speed) - BRAKING * self._robot.acceleration * (now_s - self._chosen_s)
        is_sliding = least > max(measured * math.copysign(1, self._speed), 0.0)
        self._speed, self._chosen_s = math.copysign(least, self._speed) if is_sliding else measured, now_s
        return self._speed

    def _poses(self, velocity: Speeds, commands: list[tuple[Speeds, float]]) -> list[Pose]:
        """As the robot follows each command for so long, and then halts."""
        (speed, turn), poses = velocity, [Pose()]
        faster, tighter = BRAKING * self._robot.acceleration, BRAKING * self._robot.turn_acceleration
        for target, held_s in (*commands, (HALT, None)):
            seconds = max(abs(speed) / faster, abs(turn) / tighter) if held_s is None else held_s
            steps = min(math.ceil(seconds / STEP_S), MOST_STEPS)
            for _ in range(steps):
                step_s = seconds / steps
                gained = min(max(target[0] - speed, -faster * step_s), faster * step_s)
                turned = min(max(target[1] - turn, -tighter * step_s), tighter * step_s)
                poses.append(poses[-1].moved((speed + gained / 2) * step_s, (turn + turned / 2) * step_s))
                speed, turn = speed + gained, turn + turned
        return poses
