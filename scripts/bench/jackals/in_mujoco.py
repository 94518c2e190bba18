"""The Jackal in MuJoCo."""

import math
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import NDArray

from hogwild.acceptance.physics import cast_rays
from jackals import figures
from jackals.interface import Pose
from jackals.mujoco_model import ROBOT_GROUP, mjcf
from jackals.onboard import SimulatedJackal, Stretch, Truth
from jackals.worlds import physics_step, read_world

BEAMS = np.stack([np.cos(figures.LASER_ANGLES), np.sin(figures.LASER_ANGLES), 0 * figures.LASER_ANGLES], 1)
SEEN_GROUPS = (np.arange(mujoco.mjNGROUP) != ROBOT_GROUP).astype(np.uint8)


class MujocoJackal(SimulatedJackal):
    def __init__(self, world_path: Path | str, start: Pose, seed: int = 0) -> None:
        root = read_world(world_path)
        super().__init__(start, physics_step(root))
        self._model = mujoco.MjModel.from_xml_string(mjcf(root))
        self._data = mujoco.MjData(self._model)
        self.reset(seed)

    def close(self) -> None:
        """There is nothing to release."""

    def _place(self) -> None:
        x, y, yaw = self._start
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[:7] = x, y, figures.GROUND_CLEARANCE, math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)

    def _simulate(self, stretches: list[Stretch]) -> list[Truth]:
        model, data, truths = self._model, self._data, []
        for steps, left, right in stretches:
            data.ctrl[:] = [left if y > 0 else right for _, y, _ in figures.WHEELS.values()]
            touched = False
            for _ in range(steps):
                mujoco.mj_step(model, data)
                touched = touched or bool(data.sensordata[0])
            x, y, _, w, i, j, k = data.qpos[:7].tolist()
            yaw = math.atan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))
            truths.append(Truth(x, y, yaw, float(data.qpos[7:].mean()), touched))
        return truths

    def _scan(self) -> NDArray[np.float64]:
        mujoco.mj_kinematics(self._model, self._data)  # a step leaves the sites where they were before it
        laser = self._data.site("laser")
        return cast_rays(self._model, self._data, laser.xpos, BEAMS @ laser.xmat.reshape(3, 3).T, SEEN_GROUPS)
