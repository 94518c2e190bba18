"""PointNav and ObjectNav on habitat-sim."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.habitat import body
from hogwild_envs.habitat.floor import Point, Route
from hogwild_envs.habitat.rules import OnHabitat, PendingEpisode
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import DoubleRows, Doubles, Flags
from hogwild_envs.tasks.core.rules import SNAP_M, InvalidEpisode
from hogwild_envs.tasks.core.seeking import GoalRules, is_worth_playing, reward_progress
from hogwild_envs.tasks.core.steps import BAD_ACTION, has_bad_action, is_idle
from hogwild_envs.tasks.objectnav.rules import ObjectNavRules
from hogwild_envs.tasks.pointnav.rules import PointNavRules
from hogwild_envs.tasks.pointnav.steps import STARTS_PER_GOAL, sense_goal

HEIGHT_GAP_M = 0.5  # Habitat draws a start and its goal on one storey
GOALS_TRIED = 20


class SeekingOnHabitat(OnHabitat, GoalRules):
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
            ends = [end for point in self.ends(row, episode) if (end := world.floor.snap(point, SNAP_M))]
            if not ends:
                raise InvalidEpisode("goal off the floor")
            self._routes[row] = Route(world.floor, ends)
            agent["distance_m"] = self._routes[row].distance_m(body.position(agent))
        if not math.isfinite(agent["distance_m"]):
            raise InvalidEpisode("goal unreachable")

    def begin(self, rows: Flags) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._routes[row].forget()
            body.begin_episode(self.batch, row)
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
            if self.move(row) and math.isfinite(found_m := self._distance_m(row, body.position(agent))):
                distance_m = found_m
            self.show_goal(row)
            ended += reward_progress(batch, row, distance_m)
        return ended

    def try_steps(
        self, row: int, triangle: int, x: float, y: float, headings_rad: Doubles, out: DoubleRows
    ) -> None:
        world, step_m, start = self.world(row), self.config.forward_m, (x, y, triangle / body.LAYERS_PER_M)
        with world.guarded():
            for place, heading_rad in zip(out, headings_rad.tolist(), strict=True):
                end = world.floor.step(start, step_m * math.cos(heading_rad), step_m * math.sin(heading_rad))
                place[1:] = round(end[2] * body.LAYERS_PER_M), end[0], end[1]
        self.measure(row, out)

    def measure(self, row: int, places: DoubleRows) -> None:
        for place in places:
            place[0] = self._distance_m(row, (place[2], place[3], place[1] / body.LAYERS_PER_M))

    def goal_points(self, row: int) -> Floats:
        return self._routes[row].ends[:, :2]

    def shortest_path(self, row: int, triangle: int, x: float, y: float) -> Floats:
        return self._routes[row].corners((x, y, triangle / body.LAYERS_PER_M))

    def _distance_m(self, row: int, point: Point) -> float:
        with self.world(row).guarded():
            return self._routes[row].distance_m(point)


class PointNavOnHabitat(SeekingOnHabitat, PointNavRules):
    def draw_on_navmesh(self, row: int) -> Episode | None:
        for _ in range(GOALS_TRIED):
            if (goal := self.random_point(row)) is None:
                break
            route = Route(self.world(row).floor, [goal])
            for _ in range(STARTS_PER_GOAL):
                start = self.random_point(row)
                if start and abs(start[2] - goal[2]) <= HEIGHT_GAP_M:
                    distances_m = route.distance_m(start), math.dist(start, goal)
                    if is_worth_playing(self.batch, self.batch.agents[row], *distances_m):
                        return self.random_episode(row, start, goal)
        return None

    def ends(self, row: int, episode: Episode) -> Sequence[Point]:
        return [(*episode.goal, episode.goal_height_m)]

    def show_goal(self, row: int) -> None:
        place = self.goals.places[row]
        place["x"], place["y"] = self.goal_points(row)[0]
        sense_goal(self.batch, self.goals, row)


class ObjectNavOnHabitat(SeekingOnHabitat, ObjectNavRules):
    def draw_on_navmesh(self, row: int) -> Episode | None:
        raise InputError("ObjectNav in habitat-sim's own scenes needs an episode file, for the viewpoints.")

    def ends(self, row: int, episode: Episode) -> Sequence[Point]:
        self.choose(row, episode.object_category)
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
