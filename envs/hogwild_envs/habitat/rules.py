"""What every task does differently on habitat-sim. Its spaces, rewards and metrics stay its own.

`tasks` applies this to each built-in task.
"""

import dataclasses
import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.native_scenes import NativeScene
from hogwild_envs.habitat.pathfinder import Point, position, set_position
from hogwild_envs.habitat.rendering import RENDERED, HabitatSensors, HabitatViews
from hogwild_envs.habitat.world import HabitatHost, HabitatScene
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.body import COLLISION_M2, FORWARD, STOP, StepBody, add_odometry_step, turn_or_look
from hogwild_envs.sim.bundle import DoubleRows, Flags, SingleRows
from hogwild_envs.sim.random_streams import normal, uniform
from hogwild_envs.sim.sensors import Sensor
from hogwild_envs.tasks.core.embodiment import Embodiment
from hogwild_envs.tasks.core.rules import SNAP_M, InvalidEpisode, PreparedScene, Rules
from hogwild_envs.tasks.core.steps import count_step, read_sensors
from hogwild_envs.tasks.core.true_views import DepthRowReader

EPISODES_TRIED = 50


@dataclasses.dataclass(frozen=True)
class PendingEpisode:
    """An episode to draw where it is played, because only habitat-sim can open its scene."""

    episode_id: str
    scene: str
    heading_rad: float = 0.0
    problem: str = ""
    geodesic_m: float | None = None


class OnHabitat(Rules):
    """Goes before a task's `builtin` rules in a subclass's bases, and replaces their use of the simulator."""

    builtin: ClassVar[type[Rules]]
    camera: HabitatSensors

    def __init__(self, size: int = 1, slots: int = 1, *, host: HabitatHost, **setup: Any) -> None:
        self.host = host
        super().__init__(size, slots, **setup)

    @classmethod
    def embody(cls, *choices: Any, **named: Any) -> Embodiment:
        parts = cls.builtin.embody(*choices, **named)
        if type(parts.body) is not StepBody:
            raise InputError(
                "--backend habitat takes steps, not velocity commands or the like; use --backend builtin."
            )
        for name, sensor in parts.sensors.items():
            if sensor.read is not None and sensor.needs_scene and name not in RENDERED:
                raise InputError(
                    f"The sensor {name} reads the built-in simulator's scenes; use --backend builtin."
                )
        return parts

    def _compiled_sensors(self) -> list[Sensor]:
        return [sensor for sensor in super()._compiled_sensors() if sensor.name not in RENDERED]

    def _make_camera(self, slots: int) -> HabitatSensors:
        return HabitatSensors(self.config, self.readings)

    def _new_like_this(self, **setup: Any) -> Rules:
        return super()._new_like_this(host=self.host, **setup)

    @functools.cached_property
    def _planner(self) -> Rules:
        """Draws the episodes in our own scenes, so that they are distributed alike on both back ends."""
        return self.builtin(sensors=(), config=self.config, settings=self.settings)

    def prepare(self, scene: Scene) -> PreparedScene:
        return self._opened(scene, self._planner.prepare)

    def prepare_checked(self, scene: Scene) -> PreparedScene:
        if self.host.episodes is None:
            prepared = self._opened(scene, self._planner.prepare_checked)
        elif listed := self.host.episodes[scene.name]:
            prepared = self._opened(scene, self._planner.prepare, listed)
        else:
            raise InputError("None of the split's episodes can be run in it.")
        if not self._single_agent(prepared).draw(0):
            raise InputError(
                f"Scene {scene.name!r} has no episode that fits habitat-sim's navmesh; check its scale, "
                "radius_m, min_episode_m and max_episode_m."
            )
        return prepared

    def _opened(
        self, scene: Scene, prepare: Callable[[Scene], PreparedScene], episodes: Sequence[Episode] = ()
    ) -> PreparedScene:
        """Its stage is a HabitatScene. A native scene has no level and no task data."""
        plan: Any = None if isinstance(scene, NativeScene) else prepare(scene)
        world: Any = HabitatScene(scene, self.config, self.camera.rigs, self.host, episodes)
        return PreparedScene(plan and plan.level, world, plan and plan.task_data)

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        super().load_scene(slot, prepared if prepared and prepared.level else None)
        self.scenes[slot], self.camera.stages[slot] = prepared, prepared and prepared.stage

    def world(self, row: int) -> HabitatScene:
        return self.camera.stages[self.batch.agents[row]["slot"]]

    def release(self) -> None:
        """Close the simulators until a frame is next needed."""
        for world in filter(None, self.camera.stages.values()):
            world.release()

    def draw(self, row: int) -> bool:
        for _ in range(EPISODES_TRIED):
            if episode := self._propose(row):
                with suppress(InvalidEpisode):
                    self.set_start(row, episode)
                    self.set_goal(row, episode)
                    return True
        return False

    def _propose(self, row: int) -> Episode | None:
        agent, world = self.batch.agents[row], self.world(row)
        if world.episodes:
            return world.episodes[int(uniform(agent) * len(world.episodes))]
        if world.is_native:
            with world.guarded():
                return self.draw_on_navmesh(row)
        planner = self._planner
        planner.load_scene(0, self.scenes[agent["slot"]])
        planner.batch.agents["stream"] = int(uniform(agent) * 2**53)
        episode = planner.episode(0, "", world.scene.name) if planner.draw(0) else None
        planner.load_scene(0, None)
        return episode

    @abstractmethod
    def draw_on_navmesh(self, row: int) -> Episode | None:
        """Try to draw an episode on the navmesh of a native scene."""

    def random_point(self, row: int) -> Point | None:
        return self.world(row).pathfinder.random_point(int(uniform(self.batch.agents[row]) * 2**31))

    def random_episode(self, row: int, start: Point, goal: Point) -> Episode:
        heading_rad = math.pi * (2 * uniform(self.batch.agents[row]) - 1)
        return Episode("", "", start[:2], heading_rad, goal[:2], None, start[2], goal[2])

    def set_start(self, row: int, episode: Episode | PendingEpisode) -> None:
        if isinstance(episode, PendingEpisode):
            if not self.draw(row):
                raise InvalidEpisode("scene without episodes")
            return
        agent, world = self.batch.agents[row], self.world(row)
        with world.guarded():
            start = world.pathfinder.snap((*episode.start, episode.start_height_m), SNAP_M)
        if start is None:
            raise InvalidEpisode("start off the floor")
        set_position(agent, start)
        agent["heading_rad"] = episode.heading_rad

    def restart(self, rows: Flags) -> None:
        Rules.restart(self, rows)

    def take_action(self, row: int) -> float:
        """As the kernel of that name, but habitat-sim's navmesh decides where a step ends."""
        batch, agent = self.batch, self.batch.agents[row]
        agent["collided"], moved_m, move = False, 0.0, self.moves[batch.actions[row]]
        if move == FORWARD:
            moved_m = self._step_forward(row)
        else:
            turn_or_look(self.robot.body.state, batch.chassis, agent, move)
        count_step(batch, row, moved_m, move == STOP)
        read_sensors(batch, self.robot, row)
        return moved_m

    def _step_forward(self, row: int) -> float:
        agent, world, noise = self.batch.agents[row], self.world(row), self.config.actuation_noise
        effort, slip = (1 + noise * normal(agent), noise * normal(agent)) if noise else (1.0, 0.0)
        ahead_m, aside_m = self.config.forward_m * effort, self.config.forward_m * slip
        cos, sin, start = math.cos(agent["heading_rad"]), math.sin(agent["heading_rad"]), position(agent)
        with world.guarded():
            end = world.pathfinder.step(start, ahead_m * cos - aside_m * sin, ahead_m * sin + aside_m * cos)
        dx, dy, moved_m = end[0] - start[0], end[1] - start[1], math.dist(start, end)
        add_odometry_step(self.batch.chassis, agent, dx * cos + dy * sin, dy * cos - dx * sin)
        set_position(agent, end)
        agent["collided"] = moved_m**2 + COLLISION_M2 < ahead_m**2 + aside_m**2
        return moved_m

    def floor_plan(self, start: Any) -> Scene:
        return self.camera.stages[start["slot"]].plan(position(start), self.config.radius_m)

    def true_views(self, seed: int) -> HabitatViews:
        return HabitatViews(self, seed)

    def depth_rows(self, rays: int, limit_m: float) -> DepthRowReader:
        sensor = self.camera.row_of(rays)

        def read(rows: Flags, depths_m: SingleRows, poses: DoubleRows) -> None:
            for row in np.flatnonzero(rows).tolist():
                agent = self.batch.agents[row]
                poses[row] = agent[["x", "y", "heading_rad"]].item()
                depths_m[row] = sensor.read(self.world(row), position(agent), poses[row, 2], limit_m)

        return read
