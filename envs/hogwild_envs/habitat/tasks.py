"""PointNav, ObjectNav and exploration on habitat-sim."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.pathfinder import LAYERS_PER_M, Point, Route, position
from hogwild_envs.habitat.rules import OnHabitat, PendingEpisode
from hogwild_envs.habitat.world import HabitatScene
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import DoubleRows, Doubles, Flags
from hogwild_envs.sim.navmesh import nearest_point
from hogwild_envs.tasks.core.rules import SNAP_M, InvalidEpisode, Rules
from hogwild_envs.tasks.core.seeking import GoalRules, accepts_start, reward_progress
from hogwild_envs.tasks.core.steps import BAD_ACTION, begin_episode, has_bad_action, is_idle
from hogwild_envs.tasks.explore.coverage import LIMIT_M, RAYS, CoverageGrid
from hogwild_envs.tasks.explore.metrics import SPACING_M
from hogwild_envs.tasks.explore.rules import ExploreRules, ScoredExploreRules
from hogwild_envs.tasks.objectnav.rules import ObjectNavRules
from hogwild_envs.tasks.pointnav.rules import STARTS_PER_GOAL, PointNavRules, sense_goal

HEIGHT_GAP_M = 0.5  # Habitat draws a start and its goal on one storey
GOALS_TRIED = 20


class GoalsOnHabitat(OnHabitat, GoalRules):
    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self._routes: dict[int, Route] = {}

    @abstractmethod
    def ends(self, row: int, episode: Episode) -> Sequence[Point]:
        """The places at which to stop."""

    @abstractmethod
    def show_goal(self, row: int) -> None:
        """Write the goal's observation."""

    def set_goal(self, row: int, episode: Episode | PendingEpisode) -> None:
        if isinstance(episode, PendingEpisode):
            return
        agent, world = self.batch.agents[row], self.world(row)
        with world.guarded():
            ends = [end for point in self.ends(row, episode) if (end := world.pathfinder.snap(point, SNAP_M))]
            if not ends:
                raise InvalidEpisode("goal off the floor")
            self._routes[row] = Route(world.pathfinder, ends)
            agent["distance_m"] = self._routes[row].distance_m(position(agent))
        if not math.isfinite(agent["distance_m"]):
            raise InvalidEpisode("goal unreachable")

    def begin(self, rows: Flags) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._routes[row].forget()
            begin_episode(self.batch, self.robot, row)
            self.show_goal(row)

    def step(self) -> int:
        batch, ended = self.batch, 0
        if has_bad_action(batch):
            return BAD_ACTION
        for row, agent in enumerate(batch.agents):
            if is_idle(batch, row):
                continue
            distance_m = float(agent["distance_m"])
            # habitat-sim's search gives up on very long paths; the last distance then stands.
            if self.take_action(row) and math.isfinite(found_m := self._distance_m(row, position(agent))):
                distance_m = found_m
            self.show_goal(row)
            ended += reward_progress(batch, row, distance_m)
        return ended

    def try_steps(
        self, row: int, triangle: int, x: float, y: float, headings_rad: Doubles, out: DoubleRows
    ) -> None:
        world, step_m, start = self.world(row), self.config.forward_m, (x, y, triangle / LAYERS_PER_M)
        with world.guarded():
            for place, heading_rad in zip(out, headings_rad.tolist(), strict=True):
                end = world.pathfinder.step(
                    start, step_m * math.cos(heading_rad), step_m * math.sin(heading_rad)
                )
                place[1:] = round(end[2] * LAYERS_PER_M), end[0], end[1]
        self.measure(row, out)

    def measure(self, row: int, places: DoubleRows) -> None:
        for place in places:
            place[0] = self._distance_m(row, (place[2], place[3], place[1] / LAYERS_PER_M))

    def goal_points(self, row: int) -> Floats:
        return self._routes[row].ends[:, :2]

    def shortest_path(self, row: int, triangle: int, x: float, y: float) -> Floats:
        return self._routes[row].corners((x, y, triangle / LAYERS_PER_M))

    def _distance_m(self, row: int, point: Point) -> float:
        with self.world(row).guarded():
            return self._routes[row].distance_m(point)


class PointNavOnHabitat(GoalsOnHabitat, PointNavRules):
    builtin = PointNavRules

    def draw_on_navmesh(self, row: int) -> Episode | None:
        for _ in range(GOALS_TRIED):
            if (goal := self.random_point(row)) is None:
                break
            route = Route(self.world(row).pathfinder, [goal])
            for _ in range(STARTS_PER_GOAL):
                start = self.random_point(row)
                if start and abs(start[2] - goal[2]) <= HEIGHT_GAP_M:
                    distances_m = route.distance_m(start), math.dist(start, goal)
                    if accepts_start(self.batch, self.batch.agents[row], *distances_m):
                        return self.random_episode(row, start, goal)
        return None

    def ends(self, row: int, episode: Episode) -> Sequence[Point]:
        return [(*episode.goal, episode.goal_height_m)]

    def show_goal(self, row: int) -> None:
        place = self.goals.places[row]
        place["x"], place["y"] = self.goal_points(row)[0]
        sense_goal(self.batch, self.goals, row)


class ObjectNavOnHabitat(GoalsOnHabitat, ObjectNavRules):
    builtin = ObjectNavRules

    def draw_on_navmesh(self, row: int) -> Episode | None:
        raise InputError("ObjectNav in habitat-sim's own scenes needs an episode file, for the viewpoints.")

    def ends(self, row: int, episode: Episode) -> Sequence[Point]:
        self.set_category(row, episode.object_category)
        instances = self.instances(row)
        goals = episode.object_goals or (instances.goals if instances else ())
        if not (viewpoints := dict.fromkeys(point for goal in goals for point in goal.viewpoints)):
            raise InvalidEpisode("no viewpoints")
        return list(viewpoints)

    def instances(self, row: int) -> Any:
        return None if self.world(row).is_native else super().instances(row)

    def show_goal(self, row: int) -> None:
        one_hot = self.observation["object_goal"][row]
        one_hot[:] = np.arange(len(one_hot)) == self.wanted[row]


class ExploreOnHabitat(OnHabitat, ExploreRules):
    builtin: ClassVar[type[Rules]] = ExploreRules

    def draw_on_navmesh(self, row: int) -> Episode | None:
        start = self.random_point(row)
        return self.random_episode(row, start, start) if start else None

    def start_episodes(self, rows: Flags) -> None:
        for row in np.flatnonzero(rows).tolist():
            begin_episode(self.batch, self.robot, row)
        self._sense()

    def take_actions(self) -> bool:
        if has_bad_action(self.batch):
            return False
        for row in range(len(self.batch.done)):
            if not is_idle(self.batch, row):
                self.take_action(row)
        self._sense()
        return True

    def _sense(self) -> None:
        for column, name in enumerate(("odom_x", "odom_y", "odom_rad")):
            self.own_poses[:, column] = self.batch.agents[name]
        self.render_images()


class ScoredExploreOnHabitat(ExploreOnHabitat, ScoredExploreRules):
    """Our scenes are scored against their plans. A native one, like an imported mesh, has no objects."""

    builtin = ScoredExploreRules

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self._islands_m2: dict[tuple[str, int], float] = {}

    def seeable(self, row: int) -> float:
        world = self.world(row)
        if not world.is_native:
            with self._on_the_plan([row]):
                return super().seeable(row)
        island = world.pathfinder.island_at(position(self.batch.agents[row]))
        if (key := (world.scene.name, island)) not in self._islands_m2:
            self._islands_m2[key] = self._seeable_on_island(world, island)
        return self._islands_m2[key]

    def note_sightings(self, rows: Flags) -> None:
        planned = [row for row in np.flatnonzero(rows).tolist() if not self.world(row).is_native]
        with self._on_the_plan(planned):
            super().note_sightings(np.isin(np.arange(len(rows)), planned))

    def outcome(self, row: int) -> dict[str, Any]:
        if not self.world(row).is_native:
            return super().outcome(row)
        scene = {"seeable_m2": self.seeable(row), "scene_objects": 0, "scene_landmarks": 0}
        return ExploreRules.outcome(self, row) | scene

    @contextmanager
    def _on_the_plan(self, rows: list[int]) -> Iterator[None]:
        """Give these agents the built-in navmesh's triangles for a while."""
        agents = self.batch.agents
        layers = agents["triangle"].copy()
        for row in rows:
            mesh = self.batch.levels[agents["slot"][row]].mesh
            agents["triangle"][row] = nearest_point(mesh, agents["x"][row], agents["y"][row])[0]
        try:
            yield
        finally:
            agents["triangle"] = layers

    def _seeable_on_island(self, world: HabitatScene, island: int) -> float:
        """The area found by looking all round from places about SPACING_M apart."""
        rng, hfov_deg = np.random.default_rng(0), self.config.hfov_deg
        grid, turns = CoverageGrid(1, hfov_deg=hfov_deg), math.ceil(360 / hfov_deg)
        sensor = self.camera.row_of(RAYS)
        for x, y, z in _spread_over(world.pathfinder.triangles(island), rng).tolist():
            for heading_rad in 2 * math.pi * (rng.random() + np.arange(turns)) / turns:
                depths_m = sensor.read(world, (x, y, z), heading_rad, LIMIT_M)
                grid.update([depths_m], [(x, y, heading_rad)], [True])
        return float(grid.area_m2[0])


def _spread_over(triangles: Floats, rng: np.random.Generator) -> Floats:
    areas_m2 = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
    chosen = triangles.repeat(np.ceil(4 * areas_m2 / SPACING_M**2).astype(int), axis=0)
    points = np.einsum("nc,ncd->nd", rng.dirichlet((1, 1, 1), len(chosen)), chosen)
    points = np.concatenate([triangles.reshape(-1, 3), points])
    return points[np.unique(np.floor(points / SPACING_M), axis=0, return_index=True)[1]]


# By the built-in rules that each stands in for.
RULES_ON_HABITAT = {
    port.builtin: port
    for port in (PointNavOnHabitat, ObjectNavOnHabitat, ExploreOnHabitat, ScoredExploreOnHabitat)
}
