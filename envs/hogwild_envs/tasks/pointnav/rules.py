"""Habitat's PointNav: how goals are drawn, measured and sensed, and the compiled step."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numba
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from hogwild_envs.config import MAP, SKETCH, SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Flags, SingleRows, lean_kernel
from hogwild_envs.sim.encodings import Encoding, EncodingKind
from hogwild_envs.sim.geodesic import best_corner, corners_to_goal, fill_field
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.random_streams import normal, uniform
from hogwild_envs.sim.sensors import Sensor, polar_space
from hogwild_envs.sim.visibility import is_in_sight
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import Robot
from hogwild_envs.tasks.core.rules import InvalidEpisode, PreparedScene, snap
from hogwild_envs.tasks.core.seeking import GoalRules, accepts_start, reward_progress
from hogwild_envs.tasks.core.steps import (
    BAD_ACTION,
    begin_episode,
    has_bad_action,
    is_idle,
    step_part,
    take_action,
)
from hogwild_envs.tasks.pointnav.own_map import ROUTE_SENSORS, OwnMap, odometry_poses, require_range_sensor
from hogwild_envs.tasks.pointnav.sketch_sensor import Sketcher, SketchSensor, sketched_from

# In a convex room every path is straight, and about one goal in twenty gets a start.
GOALS_TRIED = 1000
STARTS_PER_GOAL = 10

GOAL = np.dtype(
    [
        ("triangle", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("reach_m", np.float64),  # how far its field is exact; 0 until that is first needed
    ]
)
GoalPlaces = Annotated[NDArray[np.void], numba.from_dtype(GOAL)[::1]]


@dataclass(frozen=True, eq=False)
class Goals(Bundle):
    """A row for each agent."""

    noise_m: float
    places: GoalPlaces
    fields_m: SingleRows  # each goal's distance from the vertices of its level
    readings: SingleRows


class Kernels(NamedTuple):
    """For a compiled caller: the `step` and `begin` of a task's rules, and the third argument of both."""

    step: Any
    begin: Any
    state: Any


class GoalSensor(Sensor):
    """Written by `sense_goal`, as only the task knows where the goal is."""

    name = "goal"
    settings: tuple[str, ...] = ("goal_noise_m",)

    def __init__(self, success_m: float) -> None:
        self.features = Encoding(EncodingKind.GOAL, success_m)

    def space(self, config: SimConfig) -> spaces.Box:
        return polar_space()

    def describe(self, config: SimConfig) -> dict[str, Any]:
        meaning = "Straight-line distance to the goal, and bearing anticlockwise from ahead."
        return {"meaning": meaning, "unit": ["m", "rad"]}


class PointNavRules(GoalRules):
    name = "PointNav"
    takes_any_body = True
    sensor_options: ClassVar[tuple[str, ...]] = (MAP, SKETCH)
    uses_odometry = False

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        places, fields_m = np.zeros(size, GOAL), np.zeros((size, 0), np.float32)
        self.goals = Goals(self.config.goal_noise_m, places, fields_m, self.readings[GoalSensor.name])
        chosen = self.embodiment.chosen
        self.own_map = OwnMap(size, chosen, self.config) if MAP in chosen else None
        self.sketcher = Sketcher(size, chosen, self.config) if SKETCH in chosen else None

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        sensors: list[Sensor] = [GoalSensor(config.success_m)]
        if MAP in chosen:
            require_range_sensor(chosen, config)
            sensors += ROUTE_SENSORS
        if SKETCH in chosen:
            sketched_from(chosen, config)
            sensors.append(SketchSensor())
        return sensors

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        super().load_scene(slot, prepared)
        if prepared and (lacking := len(prepared.level.mesh.points) - self.goals.fields_m.shape[1]) > 0:
            fields_m = np.pad(self.goals.fields_m, ((0, 0), (0, lacking)))
            self.goals = dataclasses.replace(self.goals, fields_m=fields_m)

    def kernels(self) -> Kernels:
        return Kernels(step, begin, self.goals)

    def draw(self, row: int) -> bool:
        return draw_episode(self.batch, self.goals, row, GOALS_TRIED)

    def set_goal(self, row: int, episode: Episode) -> None:
        agent = self.batch.agents[row]
        mesh = self.batch.levels[agent["slot"]].mesh
        goal = snap(mesh, episode.goal, "goal off the floor")
        if mesh.islands[agent["triangle"]] != mesh.islands[goal[0]]:
            raise InvalidEpisode("goal unreachable")
        self.goals.places[row] = (*goal, 0.0)
        start = agent[["triangle", "x", "y"]].item()
        agent["distance_m"] = distance_to_goal(self.batch, self.goals, row, *start, math.inf)

    def begin(self, rows: Flags) -> None:
        begin(self.batch, self.robot, self.goals, rows, False)

    def restart(self, rows: Flags) -> None:
        begin(self.batch, self.robot, self.goals, rows, True)

    def step(self) -> int:
        return step(self.batch, self.robot, self.goals)

    def finish_observation(self) -> None:
        if not (self.own_map or self.sketcher):
            return super().finish_observation()
        agents, rows = self.batch.agents, self.batch.stale.copy()
        super().finish_observation()
        self.batch.stale[:] = False
        are_new = rows & (agents["steps"] == 0)
        if self.sketcher:
            self.sketcher.clear(are_new)
            self.sketcher.update(self.readings, rows, self.readings[SketchSensor.name])
        if self.own_map:
            if are_new.any():
                self.own_map.planner.clear(are_new)
            poses = odometry_poses(agents)
            self.own_map.update(self.readings, poses, rows)
            self.own_map.show(self.readings, poses, rows)

    def measure(self, row: int, places: DoubleRows) -> None:
        _measure(self.batch, self.goals, row, places)

    def goal_points(self, row: int) -> Floats:
        return np.array([self.goals.places[row][["x", "y"]].item()])

    def shortest_path(self, row: int, triangle: int, x: float, y: float) -> Floats:
        level, field_m = self.batch.levels[self.batch.agents[row]["slot"]], self.goals.fields_m[row]
        goal, goal_x, goal_y, _ = self.goals.places[row].item()
        corners = []
        if not is_in_sight(level.mesh, triangle, x, y, goal, goal_x - x, goal_y - y):
            first, _ = best_corner(level.mesh, self.batch.work, field_m, goal, triangle, x, y)
            corners = corners_to_goal(level.roadmap, field_m, first)
        return np.array([(x, y), *level.mesh.points[corners], (goal_x, goal_y)])


@lean_kernel
def step(batch: Batch, robot: Robot, goals: Goals) -> int:
    """Play each agent's action: move, read the sensors, and reward the progress. See `Rules.step`."""
    if has_bad_action(batch):
        return BAD_ACTION
    ended = 0
    for row in range(len(batch.done)):
        if is_idle(batch, row):
            continue
        agent = batch.agents[row]
        distance_m = agent.distance_m
        moved_m = take_action(batch, robot, row)
        if moved_m:
            distance_m = distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y, math.inf)
        sense_goal(batch, goals, row)
        ended += reward_progress(batch, row, distance_m)
    return ended


@lean_kernel
def begin(batch: Batch, robot: Robot, goals: Goals, rows: Flags, draws: bool) -> None:
    """Start an episode in each of `rows`: a new one if `draws`, and otherwise the one that is set."""
    for row in range(len(rows)):
        if rows[row]:
            while draws and not draw_episode(batch, goals, row, np.int64(1)):
                pass
            begin_episode(batch, robot, row)
            sense_goal(batch, goals, row)


@step_part
def sense_goal(batch: Batch, goals: Goals, row: int) -> None:
    """Write the goal's distance and bearing."""
    agent, goal = batch.agents[row], goals.places[row]
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    dx, dy = goal.x - agent.x, goal.y - agent.y
    if goals.noise_m:
        dx, dy = dx + goals.noise_m * normal(agent), dy + goals.noise_m * normal(agent)
    goals.readings[row, 0] = math.sqrt(dx * dx + dy * dy)
    goals.readings[row, 1] = math.atan2(np.float32(cos * dy - sin * dx), np.float32(cos * dx + sin * dy))


@lean_kernel
def distance_to_goal(
    batch: Batch, goals: Goals, row: int, triangle: int, x: float, y: float, limit_m: float
) -> float:
    """The geodesic distance from a point to this row's goal; above `limit_m`, maybe too large."""
    goal, field_m = goals.places[row], goals.fields_m[row]
    level = batch.levels[batch.agents[row].slot]
    dx, dy = goal.x - x, goal.y - y
    if is_in_sight(level.mesh, triangle, x, y, goal.triangle, dx, dy):
        return math.sqrt(dx * dx + dy * dy)
    while True:
        if goal.reach_m:
            distance_m = best_corner(level.mesh, batch.work, field_m, goal.triangle, triangle, x, y)[1]
            if distance_m <= goal.reach_m or goal.reach_m >= limit_m:
                return distance_m
        reach_m = max(2 * goal.reach_m, batch.max_episode_m)
        goal.reach_m = fill_field(
            level.mesh, level.roadmap, batch.work, field_m, goal.triangle, goal.x, goal.y, reach_m
        )


@lean_kernel
def _measure(batch: Batch, goals: Goals, row: int, places: DoubleRows) -> None:
    for i in range(len(places)):
        triangle = np.int64(places[i, 1])
        places[i, 0] = distance_to_goal(batch, goals, row, triangle, places[i, 2], places[i, 3], math.inf)


@lean_kernel
def draw_episode(batch: Batch, goals: Goals, row: int, tries: int) -> bool:
    """Set this row's goal, pose and distance at random. False if none of so many goals gave any."""
    agent, goal = batch.agents[row], goals.places[row]
    mesh = batch.levels[agent.slot].mesh
    for _ in range(tries):
        goal.triangle, goal.x, goal.y = random_point(mesh, agent)
        goal.reach_m = 0
        for _ in range(STARTS_PER_GOAL):
            triangle, x, y = random_point(mesh, agent)
            straight_m = math.sqrt((goal.x - x) ** 2 + (goal.y - y) ** 2)
            if mesh.islands[triangle] != mesh.islands[goal.triangle] or straight_m > batch.max_episode_m:
                continue
            distance_m = distance_to_goal(batch, goals, row, triangle, x, y, batch.max_episode_m)
            if accepts_start(batch, agent, distance_m, straight_m):
                agent.triangle, agent.x, agent.y, agent.distance_m = triangle, x, y, distance_m
                agent.heading_rad = math.pi * (2 * uniform(agent) - 1)
                return True
    return False
