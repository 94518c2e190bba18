"""The two drivers that the check compares."""

import importlib.util
from pathlib import Path

import numpy as np

from hogwild_driver.driver import Driver
from hogwild_driver.guard import Speeds
from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.sim.robots.base import DifferentialDrive
from hogwild_envs.tasks.robot.dwa import best_command, tuning_for


def exported_driver(folder: Path, *, guard: bool = True) -> Driver:
    """From the folder's own driver.py, so the folder must be one that we have just written."""
    spec = importlib.util.spec_from_file_location("driver", folder / "driver.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Driver(folder, guard)


class DwaDriver(Driver):
    """`dwa` in the policy's place. It does its own braking, and so has no guard."""

    def __init__(self, folder: Path, base: BaseConfig) -> None:
        self._limits = DifferentialDrive(base).setup(SimConfig(), 1)
        super().__init__(folder, guard=False)

    def reset(self) -> None:
        super().reset()
        self._sent, self._turn_gain = np.zeros(4), 1.0

    def _ranked(self, velocity: Speeds, last: Speeds) -> list[Speeds]:
        perception, self._sent = self._perception, np.array([*last, *self._sent[:2]])
        points, route = perception.places[perception.ranges_m < np.inf], perception.route()
        speed, turn, self._turn_gain = best_command(
            tuning_for(self._limits),
            self._limits,
            self._sent,
            velocity,
            self._turn_gain,
            self.robot.turn_scale,
            *(places.view(float).reshape(-1, 2) for places in (points, route)),
        )
        return [(speed, turn)]
