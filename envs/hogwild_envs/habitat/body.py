"""The built-in body's moves, with habitat-sim's navmesh deciding where a step ends.

An agent's `triangle` says which layer of the navmesh it is on. Here that is its height, in micrometres.
"""

import math
from typing import Any

from hogwild_envs.habitat.pathfinder import Pathfinder, Point
from hogwild_envs.sim.body import (
    COLLISION_M2,
    FORWARD,
    LEFT,
    LOOK_DOWN,
    LOOK_UP,
    MAX_PITCH_RAD,
    RIGHT,
    STOP,
    Robot,
    reckon_step,
    wrapped,
)
from hogwild_envs.sim.streams import normal
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.steps import feel

LAYERS_PER_M = 1e6


def position(agent: Any) -> Point:
    return float(agent["x"]), float(agent["y"]), int(agent["triangle"]) / LAYERS_PER_M


def put(agent: Any, point: Point) -> None:
    agent["x"], agent["y"], agent["triangle"] = point[0], point[1], round(point[2] * LAYERS_PER_M)


def begin_episode(batch: Batch, row: int) -> None:
    agent = batch.agents[row]
    agent["geodesic_m"], agent["pitch_rad"] = agent["distance_m"], batch.robot.pitch_rad
    for name in ("path_m", "total_reward", "odom_x", "odom_y", "odom_rad", "steps", "collisions", "collided"):
        agent[name] = 0
    batch.done[row], batch.stale[row] = False, True
    feel(batch, row)


def take_action(batch: Batch, row: int, floor: Pathfinder) -> float:
    """Move, count the step and decide whether it is the last. Returns the metres moved."""
    agent, robot, move = batch.agents[row], batch.robot, batch.moves[batch.actions[row]]
    agent["collided"], moved_m = False, 0.0
    if move == FORWARD:
        moved_m = _walk(robot, agent, floor)
    elif move in (LEFT, RIGHT):
        turn_rad = robot.turn_rad * (1 if move == LEFT else -1) * (1 + _error(robot.actuation_noise, agent))
        agent["heading_rad"] = wrapped(agent["heading_rad"] + turn_rad)
        agent["odom_rad"] = wrapped(agent["odom_rad"] + turn_rad * (1 + _error(robot.odometry_noise, agent)))
    elif move in (LOOK_UP, LOOK_DOWN):
        pitch_rad = agent["pitch_rad"] + robot.look_rad * (1 if move == LOOK_UP else -1)
        agent["pitch_rad"] = min(max(pitch_rad, -MAX_PITCH_RAD), MAX_PITCH_RAD)
    agent["path_m"] += moved_m
    agent["collisions"] += agent["collided"]
    agent["steps"] += 1
    batch.terminated[row] = move == STOP
    batch.truncated[row] = move != STOP and agent["steps"] >= batch.max_steps
    batch.stale[row] |= move != STOP
    feel(batch, row)
    return moved_m


def _error(deviation: float, agent: Any) -> float:
    return deviation * normal(agent) if deviation else 0.0


def _walk(robot: Robot, agent: Any, floor: Pathfinder) -> float:
    ahead_m = robot.forward_m * (1 + _error(robot.actuation_noise, agent))
    aside_m = robot.forward_m * _error(robot.actuation_noise, agent)
    cos, sin, start = math.cos(agent["heading_rad"]), math.sin(agent["heading_rad"]), position(agent)
    end = floor.step(start, ahead_m * cos - aside_m * sin, ahead_m * sin + aside_m * cos)
    dx, dy, moved_m = end[0] - start[0], end[1] - start[1], math.dist(start, end)
    reckon_step(robot, agent, dx * cos + dy * sin, dy * cos - dx * sin)
    put(agent, end)
    agent["collided"] = moved_m**2 + COLLISION_M2 < ahead_m**2 + aside_m**2
    return moved_m
