"""The agents' cameras, which draw a frame only for an agent that has acted since its last."""

from collections.abc import Mapping

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.bundle import Ints, SingleRows, lean_kernel
from hogwild_envs.sim.camera import Camera, CameraSettings
from hogwild_envs.sim.streams import normal
from hogwild_envs.tasks.core.batch import Batch


def camera_settings(config: SimConfig) -> CameraSettings:
    """Level, as each agent keeps its own pitch."""
    return CameraSettings(
        width=config.image_width,
        height=config.image_height,
        hfov_deg=config.hfov_deg,
        height_m=config.camera_height_m,
        min_depth_m=config.min_depth_m,
        max_depth_m=config.max_depth_m,
    )


@lean_kernel
def add_depth_noise(batch: Batch, rows: Ints, depths: SingleRows, offset: float) -> None:
    """`depths` run from 0 to 1, and are in proportion to metres once `offset` is added."""
    for row in rows:
        for i in range(depths.shape[1]):
            error = (depths[row, i] + offset) * batch.robot.depth_noise * normal(batch.agents[row])
            depths[row, i] = min(max(depths[row, i] + error, 0.0), 1.0)


class AgentCameras:
    def __init__(self, config: SimConfig, slots: int, images: Mapping[str, np.ndarray]) -> None:
        self._camera, self._images = Camera(camera_settings(config), slots), images
        self.stages = self._camera.stages
        self._is_noisy = bool(config.depth_noise) and "depth" in images
        self._depth_offset = config.min_depth_m / (config.max_depth_m - config.min_depth_m)

    def update(self, batch: Batch) -> None:
        rows, agents = batch.stale.nonzero()[0], batch.agents
        if not len(rows):
            return
        pose = agents["x"], agents["y"], agents["heading_rad"], agents["pitch_rad"]
        self._camera.render(agents["slot"], *pose, rows, **self._images)
        batch.stale[:] = False
        if self._is_noisy:
            add_depth_noise(batch, rows, self._images["depth"].reshape(len(agents), -1), self._depth_offset)
