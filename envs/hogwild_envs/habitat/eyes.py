"""The agents' cameras and range sensors on habitat-sim, with the built-in simulator's units and noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hogwild_envs.config import CAMERAS, SimConfig
from hogwild_envs.habitat.body import position
from hogwild_envs.habitat.depth_rows import DepthRow, HabitatLidar
from hogwild_envs.habitat.simulators import camera_spec
from hogwild_envs.sim.streams import uniform
from hogwild_envs.tasks.core.batch import Batch

_KINDS = {"depth": "DEPTH", "rgb": "COLOR", "semantic": "SEMANTIC"}


class HabitatSensors:
    """Fills whichever of `readings` need a renderer."""

    def __init__(self, config: SimConfig, readings: Mapping[str, np.ndarray]) -> None:
        self._config, self._readings = config, readings
        self.stages: dict[int, Any] = {}  # each slot's HabitatScene, or None
        self._cameras = [name for name in CAMERAS if name in readings]
        self._rigs: list[Any] = [self._camera_specs] if self._cameras else []
        self._rows: dict[tuple[int, float], DepthRow] = {}
        self._ranges: dict[str, DepthRow | HabitatLidar] = {}
        if "scan" in readings:
            self._ranges["scan"] = self.row_of(config.scan_rays)
        if "lidar" in readings:
            self._ranges["lidar"] = HabitatLidar(len(self._rigs), config.lidar_rays, config.height_m)
            self._rigs.append(self._ranges["lidar"].specs)

    def row_of(self, rays: int, hfov_deg: float | None = None) -> DepthRow:
        """Ask before any scene is opened."""
        key = rays, hfov_deg or self._config.hfov_deg
        if key not in self._rows:
            self._rows[key] = DepthRow(len(self._rigs), *key, self._config.height_m)
            self._rigs.append(self._rows[key].specs)
        return self._rows[key]

    def rigs(self) -> list[list[Any]]:
        return [specs() for specs in self._rigs]

    def update(self, batch: Batch) -> None:
        """Render for the agents that have acted since their last frame."""
        for row in np.flatnonzero(batch.stale).tolist():
            self._sense(row, batch.agents[row])
        batch.stale[:] = False

    def _sense(self, row: int, agent: Any) -> None:
        config, world = self._config, self.stages[agent["slot"]]
        point, heading_rad = position(agent), float(agent["heading_rad"])
        for name, sensor in self._ranges.items():
            ranges_m = sensor.read(world, point, heading_rad, config.max_depth_m)
            self._readings[name][row] = np.clip(self._noisy(ranges_m, agent), 0, config.max_depth_m)
        if not self._cameras:
            return
        frames = world.look(0, point, config.camera_height_m, heading_rad, float(agent["pitch_rad"]))
        if "depth" in frames:
            near_m, far_m = config.min_depth_m, config.max_depth_m
            depths_m = np.where(frames["depth"] > 0, frames["depth"], far_m).clip(
                near_m, far_m
            )  # 0 is a miss
            shares = (self._noisy(depths_m, agent) - near_m) / (far_m - near_m)
            self._readings["depth"][row, ..., 0] = shares.clip(0, 1)
        if "rgb" in frames:
            self._readings["rgb"][row] = frames["rgb"][..., :3]
        if "semantic" in frames:
            ids = frames["semantic"]
            self._readings["semantic"][row] = world.labels[np.where(ids < len(world.labels), ids, 0)]

    def _noisy(self, metres: np.ndarray, agent: Any) -> np.ndarray:
        if not self._config.depth_noise:
            return metres
        rng = np.random.default_rng(int(uniform(agent) * 2**53))
        return metres * rng.normal(1, self._config.depth_noise, metres.shape)

    def _camera_specs(self) -> list[Any]:
        config = self._config
        size = {"width": config.image_width, "height": config.image_height}
        return [camera_spec(name, _KINDS[name], hfov_deg=config.hfov_deg, **size) for name in self._cameras]
