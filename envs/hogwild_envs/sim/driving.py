"""Velocity control: a linear and an angular speed, held for one period, carry the body along an arc."""

import math
from dataclasses import dataclass
from typing import Any

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import Chassis, ContinuousBody, add_odometry_step, add_odometry_turn, wrap_angle
from hogwild_envs.sim.bundle import Bundle, Doubles, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.navmesh import NavMesh, move_point
from hogwild_envs.sim.random_streams import normal

CHORD_RAD = math.radians(3)  # the most that one chord of an arc turns; it strays by under 0.7% of its length
ROUNDING_M = 1e-9


@dataclass(frozen=True, eq=False)
class Wheels(Bundle):
    max_speed_m_s: float
    max_turn_rad_s: float
    period_s: float
    stop_share: float


class VelocityBody(ContinuousBody):
    """As in Habitat, two low speeds mean stop, and move nothing."""

    name = "velocity"
    action_names = ("linear_velocity", "angular_velocity")
    units = ("m/s", "rad/s")
    settings = ("max_speed_m_s", "max_turn_deg_s", "period_s", "stop_share")
    first_action_bias = 0.5  # where -1 is standing still

    def limits(self, config: SimConfig) -> tuple[list[float], list[float]]:
        speed_m_s, turn_rad_s = config.top_speeds
        return [0, -turn_rad_s], [speed_m_s, turn_rad_s]

    def setup(self, config: SimConfig, size: int) -> Wheels:
        return Wheels(*config.top_speeds, config.period_s, config.stop_share)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        stop_below = [config.stop_share * speed for speed in config.top_speeds]
        return super().describe(config) | {"period_s": config.period_s, "stop_below": stop_below}

    @staticmethod
    @lean_kernel
    def move(
        wheels: Wheels, chassis: Chassis, level: Level, agent: Any, command: Doubles
    ) -> tuple[float, bool]:
        ahead, left = command[0] / wheels.max_speed_m_s, command[1] / wheels.max_turn_rad_s
        if ahead < wheels.stop_share and abs(left) < wheels.stop_share:
            return 0.0, True
        ahead_m = ahead * wheels.max_speed_m_s * wheels.period_s
        turn_rad = left * wheels.max_turn_rad_s * wheels.period_s
        return drive(chassis, level, agent, ahead_m, 0.0, turn_rad), False


VELOCITY = VelocityBody()


@lean_kernel
def drive(
    chassis: Chassis, level: Level, agent: Any, ahead_m: float, left_m: float, turn_rad: float
) -> float:
    """Travel so far ahead and to the left while turning, and return the metres travelled.

    It adds the chassis's noise, and updates the pose, the odometry and `collided`. No wall hinders the turn.
    """
    noise = chassis.actuation_noise
    if noise:
        slip, effort = noise * normal(agent), 1 + noise * normal(agent)
        ahead_m, left_m = ahead_m * effort - slip * left_m, left_m * effort + slip * ahead_m
        turn_rad *= 1 + noise * normal(agent)
    x, y = agent.x, agent.y
    arc_m = math.sqrt(ahead_m * ahead_m + left_m * left_m)
    travelled_m = _follow_arc(chassis, level.mesh, agent, ahead_m, left_m, turn_rad) if arc_m else 0.0
    if chassis.has_odometry:
        cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
        dx, dy = agent.x - x, agent.y - y
        add_odometry_step(chassis, agent, dx * cos + dy * sin, dy * cos - dx * sin)
    agent.heading_rad = wrap_angle(agent.heading_rad + turn_rad)
    add_odometry_turn(chassis, agent, turn_rad)
    agent.collided = travelled_m * travelled_m + chassis.collision_m2 < arc_m * arc_m
    return travelled_m


@lean_kernel
def _follow_arc(
    chassis: Chassis, mesh: NavMesh, agent: Any, ahead_m: float, left_m: float, turn_rad: float
) -> float:
    """Move along chords whose ends are on the arc, so that the end and the length are exact in the open."""
    chords = 1 + int(abs(turn_rad) / CHORD_RAD)
    half_rad = turn_rad / (2 * chords)
    chord_per_arc = math.sin(half_rad) / half_rad if half_rad else 1.0
    ahead_m, left_m = ahead_m * chord_per_arc / chords, left_m * chord_per_arc / chords
    chord_m, total_m = math.sqrt(ahead_m * ahead_m + left_m * left_m), 0.0
    for chord in range(chords):
        heading_rad = agent.heading_rad + (2 * chord + 1) * half_rad
        cos, sin = math.cos(heading_rad), math.sin(heading_rad)
        dx, dy = ahead_m * cos - left_m * sin, ahead_m * sin + left_m * cos
        agent.triangle, x, y = move_point(mesh, agent.triangle, agent.x, agent.y, dx, dy, chassis.sliding)
        moved_m = math.sqrt((x - agent.x) ** 2 + (y - agent.y) ** 2)
        agent.x, agent.y = x, y
        total_m += moved_m
        if not chassis.sliding and moved_m < chord_m - ROUNDING_M:
            break
    return total_m / chord_per_arc
