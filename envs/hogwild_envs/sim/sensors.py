"""What a sensor is, and the built-in ones. To add one, write it here and list it in `config.SENSORS`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.categories import CATEGORIES
from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import Body, ContinuousBody
from hogwild_envs.sim.bundle import Flags, Ints, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.camera import Camera, CameraSettings
from hogwild_envs.sim.encodings import ANGLES, RANGES, UNCHANGED, Encoding, EncodingKind, scaled
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.random_streams import normal
from hogwild_envs.sim.rays import Fan, cast, lidar_fan, scan_fan

Observation = dict[str, np.ndarray]

FAR_M = 100_000.0  # Gymnasium wants a finite bound


def polar_space() -> spaces.Box:
    """A distance and a bearing."""
    return spaces.Box(*np.array([[0, -math.pi], [FAR_M, math.pi]], np.float32))


class Sensor(ABC):
    """One entry of an observation.

    `read` is a kernel, `read(state, level, agent, out)`, called at the start of an episode and after every
    action. It writes the agent's reading into `out`, a float32 vector; `state` is what `setup` returned.
    Cameras have no such kernel, and nor have the sensors that a task fills itself, such as its goal.
    """

    name: str
    read: Any = None
    features: Encoding = UNCHANGED
    settings: tuple[str, ...] = ()  # the fields of SimConfig that it reads
    needs_scene = True  # whether `read` looks at the level, which only the built-in simulator has
    needs_odometry = False  # whether it reads the agent's odom_x and odom_y, which PointNav otherwise skips

    @abstractmethod
    def space(self, config: SimConfig) -> spaces.Box: ...

    def setup(self, config: SimConfig, size: int) -> Any:
        """The `state` for `size` agents: a number, an array, a `Bundle` or a tuple of those."""
        return ()

    def describe(self, config: SimConfig) -> dict[str, Any]:
        """What policy.json says of it, such as its `meaning` and `unit`."""
        return {}


class RangeSensor(Sensor):
    """A fan of rays from the body's centre, with `depth_noise`. A subclass says where they point."""

    features = RANGES
    settings: tuple[str, ...] = ("max_depth_m", "depth_noise")
    meaning = "Ranges from the body's centre."

    @abstractmethod
    def fan(self, config: SimConfig) -> Fan: ...

    def space(self, config: SimConfig) -> spaces.Box:
        fan = self.fan(config)
        return spaces.Box(0, fan.max_depth_m, (fan.rays,))

    def setup(self, config: SimConfig, size: int) -> tuple[Fan, float]:
        return self.fan(config), config.depth_noise

    def describe(self, config: SimConfig) -> dict[str, Any]:
        fan = self.fan(config)
        angles_rad = np.arctan2(fan.left, fan.forward).ravel()[: fan.rays].astype(float).round(6)
        clipped = "Clipped to max_m, so infinity will do. Angles are anticlockwise from straight ahead."
        return {
            "meaning": f"{self.meaning} {clipped}",
            "unit": "m",
            "max_m": fan.max_depth_m,
            "angles_rad": angles_rad.tolist(),
        }

    @staticmethod
    @lean_kernel
    def read(state: tuple[Fan, float], level: Level, agent: Any, out: Singles) -> None:
        fan, noise = state
        cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
        cast(level.obstacles, fan, agent.x, agent.y, cos, sin, out)
        if noise:
            for i in range(len(out)):
                out[i] = min(max(out[i] * (1 + noise * normal(agent)), 0.0), fan.max_depth_m)


class Scan(RangeSensor):
    name = "scan"
    settings = (*RangeSensor.settings, "scan_rays", "hfov_deg")
    meaning = "Depths along the forward axis (range times the cosine of the angle), left to right."

    def fan(self, config: SimConfig) -> Fan:
        return scan_fan(config.scan_rays, config.hfov_deg, config.max_depth_m)


class Lidar(RangeSensor):
    name = "lidar"
    settings = (*RangeSensor.settings, "lidar_rays")

    def fan(self, config: SimConfig) -> Fan:
        return lidar_fan(config.lidar_rays, config.max_depth_m)


class Gps(Sensor):
    name = "gps"
    features = scaled(0.2)
    settings = ("odometry_noise",)
    needs_scene, needs_odometry = False, True

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(-FAR_M, FAR_M, (2,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Ahead of the starting pose, and to its right.", "unit": "m"}

    @staticmethod
    @lean_kernel
    def read(state: tuple[()], level: Level, agent: Any, out: Singles) -> None:
        out[0], out[1] = agent.odom_x, -agent.odom_y  # Habitat's points right


class Compass(Sensor):
    name = "compass"
    features = ANGLES
    settings = ("odometry_noise",)
    needs_scene = False

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(-math.pi, math.pi, (1,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Anticlockwise from the starting heading.", "unit": "rad"}

    @staticmethod
    @lean_kernel
    def read(state: tuple[()], level: Level, agent: Any, out: Singles) -> None:
        out[0] = agent.odom_rad


class Bumper(Sensor):
    name = "collided"
    needs_scene = False

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 1, (1,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "1 if the last move fell short, or else 0."}

    @staticmethod
    @lean_kernel
    def read(state: tuple[()], level: Level, agent: Any, out: Singles) -> None:
        out[0] = agent.collided


class PreviousAction(Sensor):
    """Written by the step itself."""

    name = "previous_action"

    def __init__(self, body: Body) -> None:
        self._body = body

    def space(self, config: SimConfig) -> spaces.Box:
        if isinstance(self._body, ContinuousBody):
            shares = np.array(self._body.limits(config)) / self._body.scales(config)
            low, high = shares.astype(np.float32)
            return spaces.Box(np.minimum(low, 0), np.maximum(high, 0))
        return spaces.Box(0, 1, (len(self._body.action_names),))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        form = "One-hot"
        if isinstance(self._body, ContinuousBody):
            is_high = np.array_equal(self._body.scales(config), self._body.limits(config)[1])
            form = f"The last command divided by the actions' {'high' if is_high else 'farthest bounds'}"
        return {"meaning": f"{form}; all zeros at the start of an episode."}


class CameraSensor(Sensor):
    """One kind of image from the agent's camera. `AgentCameras` renders them all together."""

    features = Encoding(EncodingKind.CAMERA)
    settings: tuple[str, ...] = ("image_width", "image_height", "hfov_deg", "camera_height_m", "pitch_deg")


class DepthCamera(CameraSensor):
    name = "depth"
    settings = (*CameraSensor.settings, "min_depth_m", "max_depth_m", "depth_noise")

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 1, (config.image_height, config.image_width, 1))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Depth along the optical axis: 0 is the camera's min_depth_m, 1 its max_depth_m."}


class RgbCamera(CameraSensor):
    name = "rgb"

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 255, (config.image_height, config.image_width, 3), np.uint8)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Red, green and blue, top row first."}


class SemanticCamera(CameraSensor):
    name = "semantic"

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, np.iinfo(np.int16).max, (config.image_height, config.image_width, 2), np.int16)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        meaning = "Each pixel's index in categories, and its instance, which is ignored."
        return {"meaning": meaning, "categories": list(CATEGORIES)}


SCAN, LIDAR, GPS, COMPASS, BUMPER = Scan(), Lidar(), Gps(), Compass(), Bumper()
DEPTH, RGB, SEMANTIC = DepthCamera(), RgbCamera(), SemanticCamera()


def camera_settings(config: SimConfig) -> CameraSettings:
    """Without a pitch, as each agent keeps its own."""
    return CameraSettings(
        width=config.image_width,
        height=config.image_height,
        hfov_deg=config.hfov_deg,
        height_m=config.camera_height_m,
        min_depth_m=config.min_depth_m,
        max_depth_m=config.max_depth_m,
    )


class AgentCameras:
    """Fills the images of a batch's `CameraSensor`s."""

    def __init__(self, config: SimConfig, slots: int, images: Mapping[str, np.ndarray]) -> None:
        self._camera, self._images = Camera(camera_settings(config), slots), images
        self.stages = self._camera.stages
        self._depth_noise = config.depth_noise if DEPTH.name in images else 0.0
        self._depth_offset = config.min_depth_m / (config.max_depth_m - config.min_depth_m)

    def update(self, agents: np.ndarray, stale: Flags) -> None:
        """Render for the agents that are flagged as `stale`, and clear the flags."""
        rows = stale.nonzero()[0]
        if not len(rows):
            return
        pose = agents["x"], agents["y"], agents["heading_rad"], agents["pitch_rad"]
        self._camera.render(agents["slot"], *pose, rows, **self._images)
        stale[:] = False
        if self._depth_noise:
            depths = self._images[DEPTH.name].reshape(len(agents), -1)
            _add_depth_noise(agents, rows, depths, self._depth_noise, self._depth_offset)


@lean_kernel
def _add_depth_noise(agents: np.ndarray, rows: Ints, depths: SingleRows, noise: float, offset: float) -> None:
    """`depths` run from 0 to 1, and are in proportion to metres once `offset` is added."""
    for row in rows:
        for i in range(depths.shape[1]):
            error = (depths[row, i] + offset) * noise * normal(agents[row])
            depths[row, i] = min(max(depths[row, i] + error, 0.0), 1.0)
