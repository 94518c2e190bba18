"""What lies between a driver and the physics: the base's controller, odometry, localisation and the lidar."""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from hogwild.acceptance.config import Condition
from hogwild.acceptance.physics import Walls, WheeledBase
from hogwild_driver.geometry import Pose
from hogwild_driver.scans import Mount
from hogwild_envs.profiles import Profile
from hogwild_envs.sim.robots.base import GYRO_BIAS_RAD_S, LOCALISATION_S

FAILED = 0.0, math.nan, math.inf  # an episode's lidar has one of these for every failed beam
BLIND_RAD, FAULT_S = math.radians(60), 1.0  # a lost patch; and how long that or a frozen scan lasts
SLICES = 12  # of a scan that takes time to sweep


class Scan(NamedTuple):
    ranges: np.ndarray
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float


class SimulatedRobot:
    """Half of its latency is the age of its scans, and half the delay of its commands."""

    def __init__(self, profile: Profile, condition: Condition, walls: Walls, start: Pose, seed: int) -> None:
        self._profile, self._condition, self._walls = profile, condition, walls
        self.base = WheeledBase(profile.base, walls, start)
        self._random = np.random.default_rng(seed)
        late = round((profile.base.latency_s + condition.added_latency_s) / self.base.step_s)
        self._commands = deque([(0.0, 0.0)] * (late - late // 2))
        kept = late // 2 + 1 + condition.sweeps * self.base.steps_per_period
        self._poses = deque([start] * kept, kept)
        self._speeds = self.velocity = 0.0, 0.0  # that the controller asks for; and that odometry reports
        self.believed = start
        speed_error, turn_error, bias = profile.base.odometry_error * self._random.standard_normal(3)
        self._scales, self._bias = (1 + speed_error, 1 + turn_error), GYRO_BIAS_RAD_S * bias
        self._failed = FAILED[self._random.integers(len(FAILED))]
        self._angles_rad = np.array(profile.lidar.angles_rad)
        self._mount = Mount(*(getattr(profile.lidar, name) for name in Mount._fields))
        self._beams = np.exp(1j * self._mount.in_base_frame(self._angles_rad))
        self._fault_s = self._blind_rad = 0.0
        self.scan = self._take_scan()

    def drive(self, command: tuple[float, float]) -> None:
        """For one period. It then has a new `scan`, `velocity` and `believed` pose."""
        base, limits, step_s = self.base, self._profile.base, self.base.step_s
        share = self._condition.acceleration_share * step_s
        faster, tighter = share * limits.acceleration_m_s2, share * limits.turn_acceleration_rad_s2
        for _ in range(base.steps_per_period):
            self._commands.append(command)
            (speed, turn), wanted = self._speeds, self._commands.popleft()
            speed += min(max(wanted[0] - speed, -faster), faster)
            turn += min(max(wanted[1] - turn, -tighter), tighter)
            self._speeds = speed, turn
            base.step(speed, turn)
            self._poses.append(base.pose)
            speed, turn = base.speeds
            speed, turn = speed * self._scales[0], turn * self._scales[1] + self._bias
            self.believed = self.believed.moved(speed * step_s, turn * step_s)
            if base.touched:
                break
        noise = 1 + limits.odometry_error * self._random.standard_normal(2)
        self.velocity = speed * noise[0], turn * noise[1]
        (place, facing), true, pull = (
            self.believed,
            base.pose,
            limits.period_s / (limits.period_s + LOCALISATION_S),
        )
        turned = cmath.rect(1, pull * cmath.phase(true.facing / facing))
        self.believed = Pose(place + pull * (true.place - place), facing * turned)
        self._sense()

    def _sense(self) -> None:
        condition, period_s = self._condition, self._profile.base.period_s
        self._fault_s -= period_s
        share = condition.blind_share + condition.frozen_share
        if self._fault_s < 1e-9 and self._random.random() < share / (1 - share) * period_s / FAULT_S:
            self._fault_s, self._blind_rad = FAULT_S, self._random.choice(self._angles_rad)
        if not (self._fault_s > 1e-9 and condition.frozen_share):
            self.scan = self._take_scan()

    def _take_scan(self) -> Scan:
        lidar, condition, random = self._profile.lidar, self._condition, self._random
        slices = np.array_split(self._beams, SLICES if condition.sweeps else 1)
        poses = (self._poses[k * self.base.steps_per_period // SLICES] for k in range(len(slices)))
        ranges_m = np.concatenate(
            [
                self._walls.ranges(pose.from_frame(self._mount.place), pose.facing * beams)
                for pose, beams in zip(poses, slices, strict=True)
            ]
        )
        ranges_m += (lidar.noise_m + condition.added_noise_m) * random.standard_normal(lidar.beams)
        fails = random.random(lidar.beams) < max(lidar.dropout, condition.lost_beams)
        fails |= (ranges_m < lidar.min_range_m) | (ranges_m > lidar.max_range_m)
        if self._fault_s > 1e-9:
            fails |= np.cos(self._angles_rad - self._blind_rad) > math.cos(BLIND_RAD / 2)
        first, second = self._angles_rad[:2]
        ranges_m = np.where(fails, self._failed, ranges_m).astype(np.float32)
        return Scan(ranges_m, first, second - first, lidar.min_range_m, lidar.max_range_m)
