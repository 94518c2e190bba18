"""Habitat's ObjectNav: how starts are drawn and distances measured, and the compiled step."""

import dataclasses
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.categories import standard_spelling
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode, ObjectGoal
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.scenes.window import UnsuitedScene
from hogwild_envs.sim.body import FORWARD, LEFT, LOOK_DOWN, LOOK_UP, RIGHT, STOP
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Flags, lean_kernel
from hogwild_envs.sim.geodesic import TargetSet, build_targets, distance_to_targets, path_to_targets
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.sensors import Sensor
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import Robot
from hogwild_envs.tasks.core.rules import InvalidEpisode, PreparedScene, snap
from hogwild_envs.tasks.core.seeking import GoalRules, accepts_start, reward_progress
from hogwild_envs.tasks.core.steps import BAD_ACTION, begin_episode, has_bad_action, is_idle, take_action
from hogwild_envs.tasks.objectnav.config import OBJECTNAV_SENSORS, OBJECTNAV_SIM, ObjectNavConfig
from hogwild_envs.tasks.objectnav.viewpoints import Instances, SceneGoals, check_objects, find_scene_goals

STARTS_TRIED = 500  # for a category, before another is drawn


@dataclass(frozen=True, eq=False)
class GoalViewpoints(Bundle):
    viewpoints: BundleTable[TargetSet]  # by row


class ObjectGoalSensor(Sensor):
    name = "object_goal"

    def __init__(self, categories: tuple[str, ...]) -> None:
        self._categories = categories

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 1, (len(self._categories),))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "One-hot over categories.", "categories": list(self._categories)}


class ObjectNavRules(GoalRules):
    name = "ObjectNav"
    moves = (STOP, FORWARD, LEFT, RIGHT, LOOK_UP, LOOK_DOWN)
    default_sensors = OBJECTNAV_SENSORS
    default_config = SimConfig(**OBJECTNAV_SIM)
    default_settings = ObjectNavConfig()
    settings_read = (*GoalRules.settings_read, "camera_height_m")  # from which viewpoints must see

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self.goals = GoalViewpoints(BundleTable(size))
        self.wanted = [0] * size  # each row's position among the categories
        self._listed: dict[tuple[int, int], TargetSet] = {}  # by slot, and id of the episodes' goals

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        return [ObjectGoalSensor(settings.categories)]

    def task_data(self, scene: Scene, level: Level) -> SceneGoals:
        return find_scene_goals(scene, level, self.settings.categories, self.config.camera_height_m)

    def prepare_checked(self, scene: Scene) -> PreparedScene:
        try:
            check_objects(scene, self.settings.categories)
            return super().prepare_checked(scene)
        except InputError as error:
            if scene.source == "generated":  # many are bare or tiny on purpose
                raise UnsuitedScene(str(error)) from None
            raise

    def draw(self, row: int) -> bool:
        """Each category that the scene has is equally likely, however many instances it has."""
        found = self._found(row)
        untried = list(found)
        while untried:
            self.wanted[row] = untried.pop(int(uniform(self.batch.agents[row]) * len(untried)))
            self.goals.viewpoints[row] = found[self.wanted[row]].targets
            if _draw_start(self.batch, self.goals, row, STARTS_TRIED):
                return True
        return False

    def episode(self, row: int, episode_id: str, scene: str) -> Episode:
        """Without its goals, which are large, and which `set_goal` finds again."""
        first = next(iter(self._found(row)[self.wanted[row]].objects.values()))
        drawn = super().episode(row, episode_id, scene)
        return dataclasses.replace(drawn, goal=first.centre, object_category=self.category(row))

    def set_goal(self, row: int, episode: Episode) -> None:
        self.set_category(row, episode.object_category)
        agent = self.batch.agents[row]
        if episode.object_goals:
            self.goals.viewpoints[row] = self._listed_targets(int(agent["slot"]), episode.object_goals)
        elif instances := self.instances(row):
            self.goals.viewpoints[row] = instances.targets
        else:
            raise InvalidEpisode("no viewpoints")
        start = agent[["triangle", "x", "y"]].item()
        agent["distance_m"] = _distance_to_goal(self.batch, self.goals, row, *start)
        if agent["distance_m"] == math.inf:
            raise InvalidEpisode("goal unreachable")

    def set_category(self, row: int, category: str) -> None:
        """Ask the row for a category, however it is spelt."""
        names = [standard_spelling(name) for name in self.settings.categories]
        if standard_spelling(category) not in names:
            raise InvalidEpisode("category not among the goals")
        self.wanted[row] = names.index(standard_spelling(category))

    def begin(self, rows: Flags) -> None:
        one_hot = self.observation["object_goal"]
        for row in np.flatnonzero(rows).tolist():
            begin_episode(self.batch, self.robot, row)
            one_hot[row] = 0
            one_hot[row, self.wanted[row]] = 1

    def step(self) -> int:
        return _step(self.batch, self.robot, self.goals)

    def measure(self, row: int, places: DoubleRows) -> None:
        _measure(self.batch, self.goals, row, places)

    def outcome(self, row: int) -> dict[str, Any]:
        return {**super().outcome(row), "category": self.category(row)}

    def category(self, row: int) -> str:
        return self.settings.categories[self.wanted[row]]

    def instances(self, row: int) -> Instances | None:
        """The scene's own objects of the row's category, if it has any."""
        return self._found(row).get(self.wanted[row])

    def goal_points(self, row: int) -> Floats:
        return self.goals.viewpoints[row].points

    def shortest_path(self, row: int, triangle: int, x: float, y: float) -> Floats:
        level = self.batch.levels[self.batch.agents[row]["slot"]]
        return path_to_targets(level.roadmap, self.batch.work, self.goals.viewpoints[row], triangle, x, y)

    def _found(self, row: int) -> dict[int, Instances]:
        prepared = self.scenes[self.batch.agents[row]["slot"]]
        return prepared.task_data.found if prepared else {}

    def _listed_targets(self, slot: int, goals: tuple[ObjectGoal, ...]) -> TargetSet:
        """An episode's own viewpoints, but for those that are off this agent's floor."""
        if (slot, id(goals)) not in self._listed:
            level, places = self.batch.levels[slot], []
            for point in dict.fromkeys(point[:2] for goal in goals for point in goal.viewpoints):
                with suppress(InvalidEpisode):
                    places.append(snap(level.mesh, point, ""))
            if not places:
                raise InvalidEpisode("goal off the floor")
            table = np.array(places)
            triangles, points = table[:, 0].astype(np.int64), table[:, 1:]
            self._listed[slot, id(goals)] = build_targets(level.roadmap, points, triangles)
        return self._listed[slot, id(goals)]


class ObjectNavListingRules(ObjectNavRules):
    """Draws episodes that list their goals, as a file or another simulator needs them."""

    def episode(self, row: int, episode_id: str, scene: str) -> Episode:
        goals = self._found(row)[self.wanted[row]].goals
        drawn = super().episode(row, episode_id, scene)
        return dataclasses.replace(drawn, object_goals=goals, goal_height_m=goals[0].height_m)


@lean_kernel
def _step(batch: Batch, robot: Robot, goals: GoalViewpoints) -> int:
    if has_bad_action(batch):
        return BAD_ACTION
    ended = 0
    for row, agent in enumerate(batch.agents):
        if is_idle(batch, row):
            continue
        distance_m = agent.distance_m
        moved_m = take_action(batch, robot, row)
        if moved_m:
            distance_m = _distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y)
        ended += reward_progress(batch, row, distance_m)
    return ended


@lean_kernel
def _distance_to_goal(
    batch: Batch, goals: GoalViewpoints, row: int, triangle: int, x: float, y: float
) -> float:
    mesh = batch.levels[batch.agents[row].slot].mesh
    return distance_to_targets(mesh, batch.work, goals.viewpoints[row], triangle, x, y)


@lean_kernel
def _measure(batch: Batch, goals: GoalViewpoints, row: int, places: DoubleRows) -> None:
    for i in range(len(places)):
        places[i, 0] = _distance_to_goal(
            batch, goals, row, np.int64(places[i, 1]), places[i, 2], places[i, 3]
        )


@lean_kernel
def _draw_start(batch: Batch, goals: GoalViewpoints, row: int, tries: int) -> bool:
    agent, points = batch.agents[row], goals.viewpoints[row].points
    for _ in range(tries):
        agent.triangle, agent.x, agent.y = random_point(batch.levels[agent.slot].mesh, agent)
        agent.distance_m = _distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y)
        straight_m2 = math.inf
        for i in range(len(points)):
            straight_m2 = min(straight_m2, (points[i, 0] - agent.x) ** 2 + (points[i, 1] - agent.y) ** 2)
        if accepts_start(batch, agent, agent.distance_m, math.sqrt(straight_m2)):
            agent.heading_rad = math.pi * (2 * uniform(agent) - 1)
            return True
    return False
