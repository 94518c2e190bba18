"""What runs on the robot, the same in each simulator: the drive's controller, odometry and sensors' noise."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jackals import figures
from jackals.interface import Jackal, Pose, Reading

SETTLING_SECONDS = 0.2


class Stretch(NamedTuple):
    """Some physics steps, with the speeds of each side's wheels in rad/s."""

    steps: int
    left: float
    right: float


class Truth(NamedTuple):
    """What the simulator knows at the end of a stretch."""

    x: float
    y: float
    yaw: float
    wheel_angle: float  # the mean of the four, unwrapped
    touched: bool  # during the stretch


class SimulatedJackal(Jackal, ABC):
    def __init__(self, start: Pose, physics_step: float) -> None:
        self._start, self._physics_step = start, physics_step
        self._steps_per_tick = round(figures.CONTROL_PERIOD / physics_step)
        if not math.isclose(self._steps_per_tick * physics_step, figures.CONTROL_PERIOD):
            raise ValueError(f"A physics step of {physics_step} s does not divide the controller's period.")

    @abstractmethod
    def _place(self) -> None:
        """Put the robot at the start, at rest, with its wheels as they first were."""

    @abstractmethod
    def _simulate(self, stretches: list[Stretch]) -> list[Truth]: ...

    @abstractmethod
    def _scan(self) -> NDArray[np.float64]:
        """The true ranges. Any at or beyond the laser's reach is no return."""

    def reset(self, seed: int) -> None:
        # Separate streams, so that how often the laser is read does not change the odometry.
        self._laser_random, self._gyro_random = np.random.default_rng(seed).spawn(2)
        self._gyro_bias = self._gyro_random.normal(0, figures.GYRO_BIAS)
        self._place()
        [self._truth] = self._simulate([Stretch(round(SETTLING_SECONDS / self._physics_step), 0, 0)])
        self._last_tick, self._touched = self._truth, self._truth.touched
        self._steps = 0
        self._command = np.zeros(2)
        self._velocity = (0.0, 0.0)
        self._odometry = (*self._start[:2], math.remainder(self._start[2], math.tau))

    def read(self) -> Reading:
        ranges = self._scan()
        noisy = ranges + self._laser_random.normal(0, figures.LASER_NOISE, len(ranges))
        noisy = noisy.clip(figures.LASER_MIN_RANGE, figures.LASER_MAX_RANGE)
        noisy[ranges > figures.LASER_MAX_RANGE - 1e-6] = np.inf
        return Reading(
            noisy.astype(np.float32), self._velocity, self._odometry, self._truth[:3], self._touched
        )

    def drive(self, linear: float, angular: float, seconds: float) -> None:
        if not all(map(math.isfinite, (linear, angular, seconds))) or seconds < 0:
            raise ValueError(f"Cannot drive at {linear} m/s and {angular} rad/s for {seconds} s.")
        stretches = []
        now, end = self._steps, self._steps + round(seconds / self._physics_step)
        while now < end:
            if now % self._steps_per_tick == 0:
                self._command = _limited(np.array([linear, angular]), self._command)
            steps = min(self._steps_per_tick - now % self._steps_per_tick, end - now)
            stretches.append(Stretch(steps, *_wheel_speeds(*self._command)))
            now += steps
        for stretch, truth in zip(stretches, self._simulate(stretches), strict=True):
            self._truth = truth
            self._touched |= truth.touched
            self._steps += stretch.steps
            if self._steps % self._steps_per_tick == 0:
                self._reckon()

    def _reckon(self) -> None:
        before, now, period = self._last_tick, self._truth, figures.CONTROL_PERIOD
        distance = (now.wheel_angle - before.wheel_angle) * figures.WHEEL_RADIUS
        error = self._gyro_random.normal(self._gyro_bias, figures.GYRO_NOISE)
        turn = math.remainder(now.yaw - before.yaw, math.tau) + error * period
        x, y, yaw = self._odometry
        self._odometry = (
            x + distance * math.cos(yaw + turn / 2),
            y + distance * math.sin(yaw + turn / 2),
            math.remainder(yaw + turn, math.tau),
        )
        self._velocity, self._last_tick = (distance / period, turn / period), now

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _limited(wanted: NDArray[np.float64], last: NDArray[np.float64]) -> NDArray[np.float64]:
    change, top = np.multiply(figures.TOP_ACCELERATIONS, figures.CONTROL_PERIOD), np.array(figures.TOP_SPEEDS)
    return wanted.clip(last - change, last + change).clip(-top, top)


def _wheel_speeds(linear: float, angular: float) -> tuple[float, float]:
    difference = angular * figures.TRACK * figures.SEPARATION_MULTIPLIER / 2
    return (linear - difference) / figures.WHEEL_RADIUS, (linear + difference) / figures.WHEEL_RADIUS
