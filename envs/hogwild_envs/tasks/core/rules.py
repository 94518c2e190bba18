"""The base of every task: what a task has to supply, and what it inherits."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.config import BLIND, DEFAULT_SENSORS, SimConfig
from hogwild_envs.errors import InputError, either
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STOP, Body, ContinuousBody, StepBody, build_chassis
from hogwild_envs.sim.bundle import DoubleRows, Flags, SingleRows
from hogwild_envs.sim.camera import Stage, build_stage
from hogwild_envs.sim.level import Level, NoRoom, build_level
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M, NavMesh, nearest_point
from hogwild_envs.sim.rays import Fan, scan_fan
from hogwild_envs.sim.sensors import BUMPER, AgentCameras, CameraSensor, Observation, PreviousAction, Sensor
from hogwild_envs.sim.visibility import workspace_for
from hogwild_envs.tasks.core.batch import new_batch
from hogwild_envs.tasks.core.embodiment import (
    Embodiment,
    SensorChoice,
    build_robot,
    built_in_readers,
    by_name,
    find_body,
    find_sensors,
)
from hogwild_envs.tasks.core.steps import BAD_ACTION
from hogwild_envs.tasks.core.true_views import DepthRowReader, TrueViews, cast_depth_rows

SNAP_M = 0.15  # a start or goal this close to the free space is moved onto it

# What a setting needs, if only some tasks read it.
_TASK_SETTINGS = {
    "look_deg": "actions that look up and down, as ObjectNav has",
    "goal_noise_m": "a goal sensor, as PointNav has",
    "success_m": "a task with a goal",
    "collision_cost": "a task with a goal",
    "path_cost": "a task with a goal",
    "min_episode_m": "a task with a goal",
    "max_episode_m": "a task with a goal",
}


class InvalidEpisode(Exception):
    """An episode cannot be run. The text is a short cause, the same for all episodes that share it."""


@dataclasses.dataclass(frozen=True)
class PreparedScene:
    """A scene made ready for a task."""

    level: Level
    stage: Stage | None  # what the camera sees, if one is on
    task_data: Any  # what the task needs of it, if anything

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.level, self.stage, self.task_data) if part is not None)


class Rules(ABC):
    """A task, played by `size` agents in the scenes that are loaded into `slots` places.

    A *row* is an agent's index in the batch. A subclass has to supply `name`, `metrics`, `draw`, `episode`,
    `begin` and `step`. It may add observations with `task_sensors`, and data for each scene with `task_data`.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]  # the rows of `batch.scores`
    moves: ClassVar[tuple[int, ...]] = (STOP, FORWARD, LEFT, RIGHT)  # the actions, when the body takes steps
    takes_any_body: ClassVar[bool] = False  # or only the one that takes steps
    default_sensors: ClassVar[tuple[str, ...]] = DEFAULT_SENSORS
    default_config: ClassVar[SimConfig] = SimConfig()
    default_settings: ClassVar[Any] = None  # a frozen dataclass of the task's own
    sensor_options: ClassVar[tuple[str, ...]] = ()  # names such as `map`, that `task_sensors` acts on
    hidden_sensors: ClassVar[tuple[Sensor, ...]] = ()  # read for the task's use, chosen or not
    uses_odometry: ClassVar[bool] = True  # if not, odometry tracks the position only for a sensor
    # The fields of SimConfig that it reads, whatever the sensors. Any task can be rewarded for the area seen.
    settings_read: ClassVar[tuple[str, ...]] = ("hfov_deg",)

    def __init__(
        self,
        size: int = 1,
        slots: int = 1,
        *,
        sensors: SensorChoice | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
        body: Body | None = None,
    ) -> None:
        self.settings = settings or self.default_settings
        self.embodiment = parts = self.embody(sensors, config, settings, body)
        config, body = parts.config, parts.body
        self.config, self.body = config, body
        self.observation_space, self.action_space = parts.observation_space, parts.action_space
        boxes = {name: sensor.space(config) for name, sensor in parts.sensors.items()}
        self.readings: Observation = {
            name: np.zeros((size, *box.shape), box.dtype) for name, box in boxes.items()
        }
        self.observation: Observation = {name: self.readings[name] for name in self.observation_space}

        has_odometry = self.uses_odometry or any(sensor.needs_odometry for sensor in parts.sensors.values())
        chassis = build_chassis(config, has_odometry=has_odometry)
        previous_action = self.readings[PreviousAction.name]
        self.batch = new_batch(slots, config, body, chassis, previous_action, len(self.metrics))
        self._actions = self.batch.commands if isinstance(body, ContinuousBody) else self.batch.actions
        self.robot = build_robot(config, body, self._actions, self._compiled_sensors(), self.readings)
        self.camera = self._make_camera(slots)
        self.scenes: list[PreparedScene | None] = [None] * slots
        self._vertices = 0

    @classmethod
    def embody(
        cls,
        sensors: SensorChoice | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
        body: Body | None = None,
    ) -> Embodiment:
        """Find and check the body and sensors. `body` stands in for the one that `config.control` names."""
        config, settings = config or cls.default_config, settings or cls.default_settings
        body = find_body(body or config.control)
        if type(body) is StepBody:
            body = StepBody(cls.moves)
        elif not cls.takes_any_body:
            raise InputError(
                f"The control {config.control} is only for PointNav on the built-in simulator; "
                "choose that, or set control to steps (--sim.control steps)."
            )
        chosen, found = find_sensors(cls.default_sensors if sensors is None else sensors, config)
        if lacking := set(chosen) - {BLIND, *cls.sensor_options, *(sensor.name for sensor in found)}:
            raise InputError(f"{cls.name} has no sensor {lacking.pop()!r}; leave it out.")
        offered = by_name([*found, PreviousAction(body), BUMPER, *cls.task_sensors(chosen, config, settings)])
        shown = tuple(name for name in offered if name not in cls.withheld(settings))
        readers: list[Body | Sensor] = [body, *cls.hidden_sensors, *(offered[name] for name in shown)]
        read = frozenset(cls.settings_read).union(*(reader.settings for reader in readers))
        return Embodiment(config, body, chosen, by_name(cls.hidden_sensors) | offered, shown, read)

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        """The task's own observations, which it writes into `self.readings`."""
        return []

    @classmethod
    def withheld(cls, settings: Any) -> tuple[str, ...]:
        """The observations that the policy is not given: of the task's own, previous_action and collided."""
        return ()

    @classmethod
    def unused_settings(
        cls, sensors: SensorChoice | None, config: SimConfig | None, settings: Any = None
    ) -> dict[str, str]:
        """The settings that nothing reads, by dotted name. The words complete "has no effect without"."""
        read = cls.embody(sensors, config, settings).settings_read
        needs = built_in_readers() | _TASK_SETTINGS
        return {f"sim.{name}": wording for name, wording in needs.items() if name not in read}

    def task_data(self, scene: Scene, level: Level) -> Any:
        """Whatever the task works out once for each scene, with `nbytes`. May raise InputError."""
        return None

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        """Put a scene in a slot, or empty it. This may replace `self.batch`, with the same arrays."""
        self.scenes[slot] = prepared
        self.batch.levels[slot] = prepared.level if prepared else None
        if self.camera:
            self.camera.stages[slot] = prepared.stage if prepared else None
        if prepared and len(prepared.level.mesh.points) > self._vertices:
            self._vertices = len(prepared.level.mesh.points)
            self.batch = dataclasses.replace(self.batch, work=workspace_for(self._vertices))

    @abstractmethod
    def draw(self, row: int) -> bool:
        """Set a random pose and goal in the row's slot, from its stream. False if many tries find none."""

    @abstractmethod
    def episode(self, row: int, episode_id: str, scene: str) -> Any:
        """What `draw` has just drawn, in the form that `set_goal` takes."""

    def set_start(self, row: int, episode: Any) -> None:
        """Put the agent at a fixed episode's start, once its slot is set. May raise InvalidEpisode."""
        agent = self.batch.agents[row]
        start = snap(self.batch.levels[agent["slot"]].mesh, episode.start, "start off the floor")
        agent["triangle"], agent["x"], agent["y"], agent["heading_rad"] = *start, episode.heading_rad

    def set_goal(self, row: int, episode: Any) -> None:  # noqa: B027
        """Set a fixed episode's goal, once the slot and the pose are set. May raise InvalidEpisode."""

    @abstractmethod
    def begin(self, rows: Flags) -> None:
        """Start from the poses and goals that are set, forgetting any earlier play."""

    def restart(self, rows: Flags) -> None:
        """Draw and begin. Only scenes that have yielded an episode are loaded, so this ends."""
        for row in np.flatnonzero(rows).tolist():
            while not self.draw(row):
                pass
        self.begin(rows)

    @abstractmethod
    def step(self) -> int:
        """Play the batch's actions. Returns how many episodes ended, or BAD_ACTION with nothing changed."""

    def outcome(self, row: int) -> dict[str, Any]:
        """The results of a finished episode, as plain values."""
        agent = self.batch.agents[row]
        return {
            **dict(zip(self.metrics, self.batch.scores[:, row].tolist(), strict=True)),
            "collisions": int(agent["collisions"]),
            "return": float(agent["total_reward"]),
            "steps": int(agent["steps"]),
            "path_m": float(agent["path_m"]),
        }

    def goal_points(self, row: int) -> Floats:
        """[K, 2]: the places where the row would succeed, for pictures."""
        return np.zeros((0, 2))

    def shortest_path(self, row: int, triangle: int, x: float, y: float) -> Floats:
        """[K, 2] points from a place to the row's goal; none if the task has no goal."""
        return np.zeros((0, 2))

    def floor_plan(self, start: Any) -> Scene | None:
        """What to draw a walk on, if not the library's scene. `start` is the agent's record at first."""
        return None

    def true_views(self, seed: int) -> TrueViews:
        return TrueViews(self, seed)

    def depth_rows(self, rays: int, limit_m: float) -> DepthRowReader:
        """A noiseless row of depths across the field of view, for measuring what the agents have seen."""
        return functools.partial(self._cast_depth_rows, scan_fan(rays, self.config.hfov_deg, limit_m))

    def _cast_depth_rows(self, fan: Fan, rows: Flags, depths_m: SingleRows, poses: DoubleRows) -> None:
        cast_depth_rows(self.batch, fan, rows, depths_m, poses)

    def track_odometry(self) -> None:
        """For a scripted policy that reads it, whatever the sensors. Call it before the first step."""
        self.batch = dataclasses.replace(self.batch, chassis=build_chassis(self.config, has_odometry=True))

    def release(self) -> None:  # noqa: B027
        """Free whatever is costly to hold while no episode is under way."""

    def prepare(self, scene: Scene) -> PreparedScene:
        level = build_level(scene, radius_m=self.config.radius_m, height_m=self.config.height_m)
        return PreparedScene(level, build_stage(scene) if self.camera else None, self.task_data(scene, level))

    def prepare_checked(self, scene: Scene) -> PreparedScene:
        """Like `prepare`, but raises InputError if no episode can be drawn in the scene."""
        prepared = self.prepare(scene)
        if not prepared.level.mesh.cumulative_m2[-1]:
            raise NoRoom(
                f"Scene {scene.name!r} has no room to walk: no connected floor reaches "
                f"{MIN_ISLAND_RADIUS_M} m from its centre. Check its scale, or lower radius_m."
            )
        if not self._single_agent(prepared).draw(0):
            raise NoRoom(
                f"Scene {scene.name!r} has no path of {self.config.min_episode_m} to "
                f"{self.config.max_episode_m} m; check its scale, or change min_episode_m and max_episode_m."
            )
        return prepared

    def _single_agent(self, prepared: PreparedScene) -> "Rules":
        """The same task for one blind agent, to draw episodes with."""
        alone = self._new_like_this(sensors=(), config=self.config, settings=self.settings, body=self.body)
        alone.load_scene(0, prepared)
        return alone

    def _new_like_this(self, **setup: Any) -> "Rules":
        return type(self)(**setup)

    def advance(self, actions: ArrayLike) -> int:
        """Step every agent that is not done, and return how many episodes that ended."""
        given, wanted = np.asarray(actions), self._actions
        if given.shape != wanted.shape or given.dtype.kind not in ("iu" if wanted.ndim == 1 else "fiu"):
            raise self._wrong_form(given)
        wanted[:] = given
        ended = self.step()
        if ended == BAD_ACTION:
            raise self._bad_action(given[~self.batch.done])
        self.finish_observation()
        return ended

    def finish_observation(self) -> None:
        """After a step or a start, add what the compiled step does not write."""
        self.render_images()

    def render_images(self) -> None:
        """Bring the images up to date. Only agents that have acted or restarted since are rendered."""
        if self.camera:
            self.camera.update(self.batch.agents, self.batch.stale)

    def _compiled_sensors(self) -> list[Sensor]:
        return [sensor for sensor in self.embodiment.sensors.values() if sensor.read is not None]

    def _make_camera(self, slots: int) -> Any:
        names = [name for name, sensor in self.embodiment.sensors.items() if isinstance(sensor, CameraSensor)]
        images = {name: self.readings[name] for name in names}
        return AgentCameras(self.config, slots, images) if images else None

    def _wrong_form(self, given: np.ndarray) -> InputError:
        found, shape = f"{given.dtype} of shape {given.shape}", self._actions.shape
        if isinstance(self.body, ContinuousBody):
            return InputError(
                f"The commands are {found}; give numbers of shape {shape}, each row {self.body.command_form}."
            )
        return InputError(f"The actions are {found}; give whole numbers of shape {shape}.")

    def _bad_action(self, given: np.ndarray) -> InputError:
        if isinstance(self.body, ContinuousBody):
            bad = given[~np.isfinite(given).all(1)][0]
            return InputError(f"The command {bad.tolist()} is not finite; give {self.body.command_form}.")
        names = self.body.action_names
        bad = given[(given < 0) | (given >= len(names))][0]
        choices = [f"{action} ({name})" for action, name in enumerate(names)]
        return InputError(f"There is no action {bad}; choose {either(choices)}.")


class Backend:
    """The simulator that a task runs on. This is the built-in one, and `hogwild_envs.habitat` has another."""

    def make_task(self, rules: type[Rules], size: int, slots: int, **setup: Any) -> Rules:
        return rules(size, slots, **setup)


BUILT_IN = Backend()


def snap(mesh: NavMesh, point: Sequence[float], cause: str) -> tuple[int, float, float]:
    """The nearest point of the free space, with its triangle first; InvalidEpisode if that is far."""
    triangle, x, y = nearest_point(mesh, float(point[0]), float(point[1]))
    if not math.dist(point, (x, y)) <= SNAP_M:
        raise InvalidEpisode(cause)
    return triangle, x, y
