"""Habitat's ObjectNav, compiled: how starts are drawn, and distances measured."""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, lean_kernel
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.streams import uniform
from hogwild_envs.sim.targets import TargetSet, distance_to_targets
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.seeking import is_worth_playing, reward_progress
from hogwild_envs.tasks.core.steps import BAD_ACTION, has_bad_action, is_idle, take_action


@dataclass(frozen=True, eq=False)
class GoalViewpoints(Bundle):
    viewpoints: BundleTable[TargetSet]  # by row


@lean_kernel
def distance_to_goal(
    batch: Batch, goals: GoalViewpoints, row: int, triangle: int, x: float, y: float
) -> float:
    mesh = batch.levels[batch.agents[row].slot].mesh
    return distance_to_targets(mesh, batch.work, goals.viewpoints[row], triangle, x, y)


@lean_kernel
def measure(batch: Batch, goals: GoalViewpoints, row: int, places: DoubleRows) -> None:
    for i in range(len(places)):
        places[i, 0] = distance_to_goal(batch, goals, row, np.int64(places[i, 1]), places[i, 2], places[i, 3])


@lean_kernel
def draw_start(batch: Batch, goals: GoalViewpoints, row: int, tries: int) -> bool:
    agent, points = batch.agents[row], goals.viewpoints[row].points
    for _ in range(tries):
        agent.triangle, agent.x, agent.y = random_point(batch.levels[agent.slot].mesh, agent)
        agent.distance_m = distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y)
        straight_m2 = math.inf
        for i in range(len(points)):
            straight_m2 = min(straight_m2, (points[i, 0] - agent.x) ** 2 + (points[i, 1] - agent.y) ** 2)
        if is_worth_playing(batch, agent, agent.distance_m, math.sqrt(straight_m2)):
            agent.heading_rad = math.pi * (2 * uniform(agent) - 1)
            return True
    return False


@lean_kernel
def step(batch: Batch, goals: GoalViewpoints) -> int:
    if has_bad_action(batch):
        return BAD_ACTION
    ended = 0
    for row, agent in enumerate(batch.agents):
        if is_idle(batch, row):
            continue
        if take_action(batch, row):
            distance_m = distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y)
        else:
            distance_m = agent.distance_m
        ended += reward_progress(batch, row, distance_m)
    return ended
