"""What a Jackal offers, whichever simulator it is in."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Pose = tuple[float, float, float]  # x, y and yaw in the world, with the yaw within ±π


class Reading(NamedTuple):
    ranges: NDArray[np.float32]  # along figures.LASER_ANGLES from figures.LASER_MOUNT; +inf is no return
    velocity: tuple[float, float]  # linear from the encoders, and angular from the gyro
    odometry: Pose  # reckoned from the start with those speeds, so it drifts
    pose: Pose  # the truth, for scoring only
    touched: bool  # anything but the ground, at any physics step of this run


class Jackal(Protocol):
    def read(self) -> Reading: ...

    def drive(self, linear: float, angular: float, seconds: float) -> None:
        """Hold a command, in m/s and rad/s. The controller takes it up at its next tick."""

    def reset(self, seed: int) -> None:
        """Begin another run, at rest at the start, with this seed's noise.

        In Gazebo the runs before leave rounding errors, which skidding magnifies.
        """

    def close(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...
