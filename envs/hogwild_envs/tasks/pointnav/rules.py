"""PointNav's rules."""

import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import DoubleRows, Flags
from hogwild_envs.sim.geodesic import best_corner, corners_to_goal
from hogwild_envs.sim.visibility import is_in_sight
from hogwild_envs.tasks.core.rules import InvalidEpisode, PreparedScene, snap
from hogwild_envs.tasks.core.seeking import GoalRules
from hogwild_envs.tasks.core.spaces import FAR_M
from hogwild_envs.tasks.pointnav import steps

# In a convex room every path is straight, and about one goal in twenty gets a start.
GOALS_TRIED = 1000


class PointNavRules(GoalRules):
    name = "PointNav"
    can_drive = True
    uses_odometry = False

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        places, fields_m = np.zeros(size, steps.GOAL), np.zeros((size, 0), np.float32)
        self.goals = steps.Goals(self.config.goal_noise_m, places, fields_m, self.observation["goal"])

    def own_spaces(self) -> dict[str, spaces.Box]:
        return {"goal": spaces.Box(*np.array([[0, -math.pi], [FAR_M, math.pi]], np.float32))}

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        super().load_scene(slot, prepared)
        if prepared and (lacking := len(prepared.level.mesh.points) - self.goals.fields_m.shape[1]) > 0:
            fields_m = np.pad(self.goals.fields_m, ((0, 0), (0, lacking)))
            self.goals = dataclasses.replace(self.goals, fields_m=fields_m)

    def draw(self, row: int) -> bool:
        return steps.draw_episode(self.batch, self.goals, row, GOALS_TRIED)

    def set_goal(self, row: int, episode: Episode) -> None:
        agent = self.batch.agents[row]
        mesh = self.batch.levels[agent["slot"]].mesh
        goal = snap(mesh, episode.goal, "goal off the floor")
        if mesh.islands[agent["triangle"]] != mesh.islands[goal[0]]:
            raise InvalidEpisode("goal unreachable")
        self.goals.places[row] = (*goal, 0.0)
        start = agent[["triangle", "x", "y"]].item()
        agent["distance_m"] = steps.distance_to_goal(self.batch, self.goals, row, *start, math.inf)

    def begin(self, rows: Flags) -> None:
        steps.begin(self.batch, self.goals, rows, False)

    def restart(self, rows: Flags) -> None:
        steps.begin(self.batch, self.goals, rows, True)

    def step(self) -> int:
        if self.wheels:
            return steps.drive(self.batch, self.goals, self.wheels)
        return steps.step(self.batch, self.goals)

    def measure(self, row: int, places: DoubleRows) -> None:
        steps.measure(self.batch, self.goals, row, places)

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
