"""The guard: it lets a command through only if the robot could then still stop short of what it has seen."""

from __future__ import annotations

import math
from typing import Tuple

import numpy as np

from hogwild_driver.geometry import Pose
from hogwild_driver.obstacles import Obstacles
from hogwild_driver.robot import Robot

Speeds = Tuple[float, float]  # m/s and rad/s
HALT = (0.0, 0.0)

MARGIN_M = 0.025  # a nearer point may be passed, but not approached
BRAKING, LATENESS = 0.6, 1.5  # of the profile's acceleration and latency, that it counts on
STEP_S, MOST_STEPS = 0.07, 100  # between the poses that it checks
SLOWER = (0.6, 0.3)  # shares of a command that it tries before any other
LOOKING = 0.6  # of the fastest turn


class Guard:
    def __init__(self, robot: Robot, obstacles: Obstacles) -> None:
        self._robot, self.obstacles = robot, obstacles
        self.reset()

    def reset(self) -> None:
        self.obstacles.reset()
        self._speed = self._chosen_s = self._looking = 0.0

    def looking_first(self, wanted: list[Speeds]) -> list[Speeds]:
        """A robot that would set off backwards into its blind arc turns until it has seen what is there."""
        if not self.obstacles.is_beside_the_unknown:
            return wanted
        if wanted[0][0] < 0 and not self._looking:
            way = next((turn for _, turn in wanted if turn), 1.0)
            self._looking = math.copysign(LOOKING * self._robot.turn_scale, way)
        return [(0.0, self._looking)] if self._looking else wanted

    def choose(
        self, wanted: list[Speeds], velocity: Speeds, last: Speeds, now_s: float, held_s: float
    ) -> Speeds:
        """The first of `wanted`; or else that more slowly; or the next that is no faster; or a halt."""
        velocity = self._over_the_ground(velocity[0], now_s), velocity[1]
        robot, (speed, turn), places = self._robot, wanted[0], self.obstacles.places(now_s)
        late_s, fastest = LATENESS * robot.latency_s, max(abs(speed), abs(velocity[0]), abs(last[0]))
        stopping_m = fastest * (late_s + held_s) + fastest**2 / (2 * BRAKING * robot.acceleration)
        places = places[np.abs(places) < robot.footprint.reach_m + MARGIN_M + stopping_m]
        if not len(places):
            return speed, turn
        gaps_m = robot.footprint.gaps(places)
        places, least_m = places[gaps_m > 0], np.clip(gaps_m[gaps_m > 0] - 1e-3, 0.0, MARGIN_M)
        slowed = [(share * speed, share * turn) for share in (1.0, *SLOWER)]
        for command in slowed + [other for other in wanted[1:] if any(other) and abs(other[0]) <= abs(speed)]:
            poses = self._poses(velocity, [(last, late_s), (command, held_s)])
            centres, facings = np.array(poses).T[..., None]
            if (robot.footprint.gaps((places - centres) * facings.conj()) > least_m).all():
                return command
        return HALT

    def _over_the_ground(self, measured: float, now_s: float) -> float:
        """Wheels that lock report a halt while the robot slides on."""
        elapsed_s, self._chosen_s = now_s - self._chosen_s, now_s
        least = abs(self._speed) - BRAKING * self._robot.acceleration * elapsed_s
        is_sliding = least > max(measured * math.copysign(1, self._speed), 0.0)
        self._speed = math.copysign(least, self._speed) if is_sliding else measured
        self.obstacles.slide((self._speed - measured) * elapsed_s)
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
