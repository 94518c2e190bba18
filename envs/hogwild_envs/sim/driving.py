"""Velocity control: a linear and an angular speed, held for one period, carry the body along an arc."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import Robot, reckon_step, reckon_turn, wrapped
from hogwild_envs.sim.bundle import Bundle, DoubleRows, lean_kernel
from hogwild_envs.sim.motion import move
from hogwild_envs.sim.navmesh import NavMesh
from hogwild_envs.sim.streams import normal

CHORD_RAD = math.radians(3)  # the most that one chord of an arc turns; it strays by under 0.7% of its length
ROUNDING_M = 1e-9


@dataclass(frozen=True, eq=False)
class Wheels(Bundle):
    """The limits of a batch's bases, and the command that each is given."""

    max_speed_m_s: float
    max_turn_rad_s: float
    period_s: float
    stop_share: float
    commands: DoubleRows  # [agents, 2]: m/s ahead and rad/s to the left


def build_wheels(config: SimConfig, size: int) -> Wheels:
    return Wheels(*config.top_speeds, config.period_s, config.stop_share, np.zeros((size, 2)))


@lean_kernel
def throttle(wheels: Wheels, row: int) -> tuple[float, float]:
    """The row's command as shares of the top speeds. Like a real base, it saturates."""
    ahead = min(max(wheels.commands[row, 0] / wheels.max_speed_m_s, 0.0), 1.0)
    return ahead, min(max(wheels.commands[row, 1] / wheels.max_turn_rad_s, -1.0), 1.0)


@lean_kernel
def drive(robot: Robot, mesh: NavMesh, agent: Any, ahead_m: float, turn_rad: float) -> float:
    """Follow an arc of this length and angle, and return the metres travelled. No wall hinders the turn."""
    noise, aside_m = robot.actuation_noise, 0.0
    if noise:
        aside_m = noise * normal(agent) * ahead_m
        ahead_m, turn_rad = ahead_m * (1 + noise * normal(agent)), turn_rad * (1 + noise * normal(agent))
    x, y = agent.x, agent.y
    arc_m = math.sqrt(ahead_m * ahead_m + aside_m * aside_m)
    travelled_m = _follow_arc(robot, mesh, agent, ahead_m, aside_m, turn_rad) if arc_m else 0.0
    if robot.has_odometry:
        cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
        dx, dy = agent.x - x, agent.y - y
        reckon_step(robot, agent, dx * cos + dy * sin, dy * cos - dx * sin)
    agent.heading_rad = wrapped(agent.heading_rad + turn_rad)
    reckon_turn(robot, agent, turn_rad)
    agent.collided = travelled_m * travelled_m + robot.collision_m2 < arc_m * arc_m
    return travelled_m


@lean_kernel
def _follow_arc(
    robot: Robot, mesh: NavMesh, agent: Any, ahead_m: float, aside_m: float, turn_rad: float
) -> float:
    """Move along chords whose ends are on the arc, so that the end and the length are exact in the open."""
    chords = 1 + int(abs(turn_rad) / CHORD_RAD)
    half_rad = turn_rad / (2 * chords)
    chord_per_arc = math.sin(half_rad) / half_rad if half_rad else 1.0
    ahead_m, aside_m = ahead_m * chord_per_arc / chords, aside_m * chord_per_arc / chords
    chord_m, total_m = math.sqrt(ahead_m * ahead_m + aside_m * aside_m), 0.0
    for chord in range(chords):
        heading_rad = agent.heading_rad + (2 * chord + 1) * half_rad
        cos, sin = math.cos(heading_rad), math.sin(heading_rad)
        dx, dy = ahead_m * cos - aside_m * sin, ahead_m * sin + aside_m * cos
        agent.triangle, x, y = move(mesh, agent.triangle, agent.x, agent.y, dx, dy, robot.sliding)
        moved_m = math.sqrt((x - agent.x) ** 2 + (y - agent.y) ** 2)
        agent.x, agent.y = x, y
        total_m += moved_m
        if not robot.sliding and moved_m < chord_m - ROUNDING_M:
            break
    return total_m / chord_per_arc
