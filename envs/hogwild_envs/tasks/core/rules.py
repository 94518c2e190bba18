"""What a task has to supply, and what it gets for nothing."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from hogwild_envs.config import CAMERAS, CONTROL_SETTINGS, SimConfig, check_sensors
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.body import FORWARD, LEFT, MOVE_NAMES, RIGHT, STOP, build_robot
from hogwild_envs.sim.bundle import Flags
from hogwild_envs.sim.camera import Stage, build_stage
from hogwild_envs.sim.driving import build_wheels
from hogwild_envs.sim.level import Level, build_level
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M, NavMesh, nearest_point
from hogwild_envs.sim.sensors import Observation, sensor_spaces
from hogwild_envs.sim.visibility import workspace_for
from hogwild_envs.tasks.core.batch import new_batch
from hogwild_envs.tasks.core.cameras import AgentCameras
from hogwild_envs.tasks.core.steps import BAD_ACTION, command_space, give_commands, not_finite

SNAP_M = 0.15  # a start or goal this close to the free space is moved onto it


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
    """A task, played by `size` agents in the scenes that are seated in `slots` places."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]  # the rows of `batch.scores`
    moves: ClassVar[tuple[int, ...]] = (STOP, FORWARD, LEFT, RIGHT)  # the body's move for each action
    can_drive: ClassVar[bool] = False  # whether `step` takes velocity commands from `wheels`
    default_sensors: ClassVar[tuple[str, ...]] = ("scan",)
    default_config: ClassVar[SimConfig] = SimConfig()
    default_settings: ClassVar[Any] = None  # a frozen dataclass of the task's own
    own_sensors: ClassVar[tuple[str, ...]] = ()  # names in SENSORS that the task itself provides
    uses_odometry: ClassVar[bool] = True  # if not, the believed position is kept only for a gps
    hidden_sensors: tuple[str, ...] = ()  # read for the task's use, even if the policy is not given them

    def __init__(
        self,
        size: int = 1,
        slots: int = 1,
        *,
        sensors: Sequence[str] | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
    ) -> None:
        self.sensors = check_sensors(self.default_sensors if sensors is None else sensors)
        self.config, self.settings = config or self.default_config, settings or self.default_settings
        self.check_control(self.config)
        self.wheels = build_wheels(self.config, size) if self.config.control == "velocity" else None
        actions = len(self.moves)
        observed = {**sensor_spaces(self.sensors, self.config, actions), **self.own_spaces()}
        if lacking := set(self.sensors) - {"blind", *observed, *self.own_sensors}:
            raise InputError(f"{self.name} has no sensor {lacking.pop()!r}; leave it out.")
        self.observation_space = spaces.Dict(dict(observed))
        self.action_space = command_space(self.config) if self.wheels else spaces.Discrete(actions)
        boxes = sensor_spaces(self.hidden_sensors, self.config, actions) | observed
        self.readings = {name: np.zeros((size, *box.shape), box.dtype) for name, box in boxes.items()}
        self.observation: Observation = {name: self.readings[name] for name in self.observation_space}
        robot = build_robot(self.config, tuple(self.readings), has_odometry=self.uses_odometry)
        self.batch = new_batch(slots, robot, self.config, self.readings, self.moves, len(self.metrics))
        self.scenes: list[PreparedScene | None] = [None] * slots
        images = {name: self.readings[name] for name in CAMERAS if name in self.readings}
        self.camera = AgentCameras(self.config, slots, images) if images else None
        self._vertices = 0

    @classmethod
    def check_control(cls, config: SimConfig) -> None:
        """Refuse a control that the task lacks, and settings that the chosen one would ignore."""
        if config.control == "velocity" and not cls.can_drive:
            raise InputError(
                "Velocity control is only for PointNav on the built-in simulator; "
                "choose that, or set control to steps (--sim.control steps)."
            )
        for control, names in CONTROL_SETTINGS.items():
            changed = [name for name in names if getattr(config, name) != getattr(cls.default_config, name)]
            if changed and control != config.control:
                raise InputError(
                    f"{changed[0]} has no effect while control is {config.control}; set control to {control} "
                    f"(--sim.control {control}), or use {', '.join(CONTROL_SETTINGS[config.control])}."
                )

    def own_spaces(self) -> dict[str, spaces.Box]:
        """Observations beyond the sensors, which the task writes into `self.observation`."""
        return {}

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
        """What `draw` has just drawn, in the form that `place` takes."""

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
        """Draw and begin. Only scenes that have yielded an episode are seated, so this ends."""
        for row in np.flatnonzero(rows).tolist():
            while not self.draw(row):
                pass
        self.begin(rows)

    @abstractmethod
    def step(self) -> int:
        """Play `batch.actions`. Returns how many episodes ended, or BAD_ACTION with nothing changed."""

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

    def prepare(self, scene: Scene) -> PreparedScene:
        level = build_level(scene, radius_m=self.config.radius_m, height_m=self.config.height_m)
        return PreparedScene(level, build_stage(scene) if self.camera else None, self.task_data(scene, level))

    def prepare_checked(self, scene: Scene) -> PreparedScene:
        """The scene prepared, or InputError if it has no episode."""
        prepared = self.prepare(scene)
        if not prepared.level.mesh.cumulative_m2[-1]:
            raise InputError(
                f"Scene {scene.name!r} has no room to walk: no connected floor reaches "
                f"{MIN_ISLAND_RADIUS_M} m from its centre. Check its scale, or lower radius_m."
            )
        if not self._single_agent(prepared).draw(0):
            raise InputError(
                f"Scene {scene.name!r} has no path of {self.config.min_episode_m} to "
                f"{self.config.max_episode_m} m; check its scale, or change min_episode_m and max_episode_m."
            )
        return prepared

    def _single_agent(self, prepared: PreparedScene) -> Self:
        """The same task for one blind agent, to draw episodes with."""
        alone = type(self)(sensors=(), config=self.config, settings=self.settings)
        alone.load_scene(0, prepared)
        return alone

    def advance(self, actions: ArrayLike) -> int:
        """Step every agent that is not done, and return how many episodes that ended."""
        chosen, batch = np.asarray(actions), self.batch
        if self.wheels:
            give_commands(self.wheels, chosen)
        elif chosen.shape == batch.actions.shape and chosen.dtype.kind in "iu":
            batch.actions[:] = chosen
        else:
            raise InputError(
                f"The actions are {chosen.dtype} of shape {chosen.shape}; "
                f"give whole numbers of shape {batch.actions.shape}."
            )
        ended = self.step()
        if ended == BAD_ACTION:
            if self.wheels:
                raise not_finite(self.wheels, batch)
            bad = chosen[((chosen < 0) | (chosen >= len(self.moves))) & ~batch.done][0]
            *others, last = (f"{action} ({MOVE_NAMES[move]})" for action, move in enumerate(self.moves))
            raise InputError(f"There is no action {bad}; choose {', '.join(others)} or {last}.")
        if self.camera:
            self.render_images()
        return ended

    def render_images(self) -> None:
        """Bring the images up to date. Only agents that have acted or restarted since are rendered."""
        if self.camera:
            self.camera.update(self.batch)


def snap(mesh: NavMesh, point: Sequence[float], cause: str) -> tuple[int, float, float]:
    """The nearest point of the free space, with its triangle first; InvalidEpisode if that is far."""
    triangle, x, y = nearest_point(mesh, float(point[0]), float(point[1]))
    if not math.dist(point, (x, y)) <= SNAP_M:
        raise InvalidEpisode(cause)
    return triangle, x, y
