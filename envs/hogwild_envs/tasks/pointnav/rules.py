"""Habitat's PointNav, compiled: how episodes are drawn, observed, rewarded and scored."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import ACTIONS, STOP, act, sense
from hogwild_envs.sim.bundle import Flags, Ints, lean_kernel
from hogwild_envs.sim.geodesic import best_corner, fill_field
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.streams import normal, uniform
from hogwild_envs.sim.visibility import is_in_sight
from hogwild_envs.tasks.pointnav.batch import Batch

SLACK_REWARD = -0.01
SUCCESS_REWARD = 2.5
STARTS_PER_GOAL = 10
STRAIGHT_RATIO = 1.1  # of geodesic to Euclidean distance; straighter episodes are thinned out
BAD_ACTION = -1


@lean_kernel
def distance_to_goal(batch: Batch, row: int, triangle: int, x: float, y: float, limit_m: float) -> float:
    """The geodesic distance from a point to this row's goal; above `limit_m`, maybe too large."""
    agent, field_m = batch.agents[row], batch.fields_m[row]
    level = batch.levels[agent.slot]
    dx, dy = agent.goal_x - x, agent.goal_y - y
    if is_in_sight(level.mesh, triangle, x, y, agent.goal_triangle, dx, dy):
        return math.sqrt(dx * dx + dy * dy)
    while True:
        if agent.reach_m:
            distance_m = best_corner(level.mesh, batch.work, field_m, agent.goal_triangle, triangle, x, y)[1]
            if distance_m <= agent.reach_m or agent.reach_m >= limit_m:
                return distance_m
        agent.reach_m = fill_field(
            level.mesh,
            level.roadmap,
            batch.work,
            field_m,
            agent.goal_triangle,
            agent.goal_x,
            agent.goal_y,
            max(2 * agent.reach_m, batch.max_episode_m),
        )


@lean_kernel
def draw_episode(batch: Batch, row: int, goals: int) -> bool:
    """Set this row's goal, pose and distance at random. False if none of `goals` goals gave any."""
    agent = batch.agents[row]
    mesh = batch.levels[agent.slot].mesh
    for _ in range(goals):
        agent.goal_triangle, agent.goal_x, agent.goal_y = random_point(mesh, agent)
        agent.reach_m = 0
        for _ in range(STARTS_PER_GOAL):
            triangle, x, y = random_point(mesh, agent)
            straight_m = math.sqrt((agent.goal_x - x) ** 2 + (agent.goal_y - y) ** 2)
            if (
                mesh.islands[triangle] != mesh.islands[agent.goal_triangle]
                or straight_m > batch.max_episode_m
            ):
                continue
            distance_m = distance_to_goal(batch, row, triangle, x, y, batch.max_episode_m)
            if not batch.min_episode_m <= distance_m <= batch.max_episode_m:
                continue
            ratio = distance_m / straight_m
            if ratio < STRAIGHT_RATIO and uniform(agent) > 20 * (ratio - 0.98) ** 2:
                continue
            agent.triangle, agent.x, agent.y, agent.distance_m = triangle, x, y, distance_m
            agent.heading_rad = math.pi * (2 * uniform(agent) - 1)
            return True
    return False


@lean_kernel
def _observe(batch: Batch, row: int) -> None:
    agent, robot = batch.agents[row], batch.robot
    level = batch.levels[agent.slot]
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    sense(robot, robot.scan, level, agent, cos, sin, batch.scan[row])
    sense(robot, robot.lidar, level, agent, cos, sin, batch.lidar[row])
    dx, dy = agent.goal_x - agent.x, agent.goal_y - agent.y
    if batch.goal_noise_m:
        dx, dy = dx + batch.goal_noise_m * normal(agent), dy + batch.goal_noise_m * normal(agent)
    batch.goal[row, 0] = math.sqrt(dx * dx + dy * dy)
    batch.goal[row, 1] = math.atan2(np.float32(cos * dy - sin * dx), np.float32(cos * dx + sin * dy))
    for action in range(ACTIONS):
        batch.previous_action[row, action] = (agent.steps > 0) & (action == batch.actions[row])
    batch.collided[row, 0] = agent.collided


@lean_kernel
def begin_episode(batch: Batch, row: int) -> None:
    """Start from the goal, pose and distance that are set."""
    agent = batch.agents[row]
    agent.geodesic_m, agent.path_m, agent.total_reward = agent.distance_m, 0.0, 0.0
    agent.steps = agent.collisions = agent.collided = 0
    batch.done[row] = False
    _observe(batch, row)


@lean_kernel
def _score(batch: Batch, row: int, success: bool) -> None:
    agent = batch.agents[row]
    shortest_m = agent.geodesic_m
    efficiency = shortest_m / agent.path_m if agent.path_m > shortest_m else 1.0
    progress = max(0.0, 1 - agent.distance_m / shortest_m) if agent.distance_m else 1.0
    batch.scores[0, row] = success
    batch.scores[1, row] = success * efficiency
    batch.scores[2, row] = progress * efficiency
    batch.scores[3, row] = agent.distance_m
    batch.scores[4, row] = agent.collisions


@lean_kernel
def _advance(batch: Batch) -> int:
    for row in range(len(batch.actions)):
        if not (0 <= batch.actions[row] < ACTIONS or batch.done[row]):
            return BAD_ACTION
    ended = 0
    for row in range(len(batch.actions)):
        if batch.done[row]:
            batch.rewards[row], batch.terminated[row], batch.truncated[row] = 0.0, False, False
            continue
        agent, action = batch.agents[row], batch.actions[row]
        moved_m = act(batch.robot, batch.levels[agent.slot].mesh, agent, action)
        before_m = agent.distance_m
        if moved_m:
            agent.distance_m = distance_to_goal(batch, row, agent.triangle, agent.x, agent.y, math.inf)
        stopped = action == STOP
        success = stopped and agent.distance_m < batch.success_m
        batch.rewards[row] = before_m - agent.distance_m + SLACK_REWARD + SUCCESS_REWARD * success
        agent.total_reward += batch.rewards[row]
        agent.path_m += moved_m
        agent.collisions += agent.collided
        agent.steps += 1
        batch.terminated[row] = stopped
        batch.truncated[row] = not stopped and agent.steps >= batch.max_steps
        _observe(batch, row)
        if stopped or batch.truncated[row]:
            batch.done[row] = True
            ended += 1
            _score(batch, row, success)
    return ended


def advance(batch: Batch, actions: ArrayLike) -> int:
    """Step every agent that is not done, and return how many episodes that ended."""
    chosen = np.asarray(actions)
    if chosen.shape != batch.actions.shape or chosen.dtype.kind not in "iu":
        raise InputError(
            f"The actions are {chosen.dtype} of shape {chosen.shape}; "
            f"give whole numbers of shape {batch.actions.shape}."
        )
    batch.actions[:] = chosen
    ended = _advance(batch)
    if ended == BAD_ACTION:
        bad = chosen[((chosen < 0) | (chosen >= ACTIONS)) & ~batch.done][0]
        raise InputError(f"There is no action {bad}; choose 0 (stop), 1 (forward), 2 (left) or 3 (right).")
    return ended


@lean_kernel
def restart(batch: Batch, rows: Flags, is_open: Flags, running: Ints, steps_left: Ints) -> None:
    """Begin new episodes in `rows`, each in the least busy open slot of a `SceneWindow`."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        agent = batch.agents[row]
        if agent.slot >= 0:
            running[agent.slot] -= 1
            steps_left[agent.slot] -= agent.steps
        best = -1
        for slot in range(len(is_open)):
            if is_open[slot] and (
                best < 0
                or running[slot] < running[best]
                or (running[slot] == running[best] and steps_left[slot] > steps_left[best])
            ):
                best = slot
        agent.slot = best
        running[best] += 1
        # Only levels that have yielded an episode get a slot, so this ends.
        while not draw_episode(batch, row, np.int64(1)):
            pass
        begin_episode(batch, row)
