"""An agent's body: its pose on a level, its moves, odometry and range sensors, with their noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild_envs.config import MAX_PITCH_DEG, SimConfig
from hogwild_envs.sim.bundle import Bundle, Singles, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.motion import move
from hogwild_envs.sim.navmesh import NavMesh
from hogwild_envs.sim.rays import Fan, cast, lidar_fan, scan_fan
from hogwild_envs.sim.streams import normal

STOP, FORWARD, LEFT, RIGHT, LOOK_UP, LOOK_DOWN = range(6)
MOVE_NAMES = ("stop", "forward", "left", "right", "look up", "look down")
ACTIONS = 4  # without the looks
MAX_PITCH_RAD = math.radians(MAX_PITCH_DEG)
COLLISION_M2 = 1e-5  # as in Habitat, a step collides if its squared length falls short by this
SHORT_STEP_M = 0.05  # below this the margin shrinks with the step, or a slow push on a wall would go unfelt

# A task's record of an agent begins with these fields.
BODY_FIELDS = [
    ("x", np.float64),
    ("y", np.float64),
    ("heading_rad", np.float64),
    ("pitch_rad", np.float64),
    ("odom_x", np.float64),  # the pose that it believes in: ahead of its start,
    ("odom_y", np.float64),  # to the left of it,
    ("odom_rad", np.float64),  # and turned since
    ("triangle", np.int64),
    ("stream", np.uint64),
    ("collided", np.int64),
]


@dataclass(frozen=True, eq=False)
class Robot(Bundle):
    """What all the agents of a batch share. A sensor that is off has no rays."""

    forward_m: float
    turn_rad: float
    look_rad: float
    pitch_rad: float  # at the start
    sliding: int
    collision_m2: float
    actuation_noise: float
    depth_noise: float
    has_odometry: int
    odometry_noise: float
    scan: Fan
    lidar: Fan


def build_robot(config: SimConfig, sensors: tuple[str, ...], *, has_odometry: bool) -> Robot:
    return Robot(
        forward_m=config.step_m,
        turn_rad=math.radians(config.step_deg),
        look_rad=math.radians(config.look_deg),
        pitch_rad=math.radians(config.pitch_deg),
        sliding=bool(config.sliding),
        collision_m2=COLLISION_M2 * min(1, config.step_m / SHORT_STEP_M) ** 2,
        actuation_noise=config.actuation_noise,
        depth_noise=config.depth_noise,
        has_odometry=has_odometry or "gps" in sensors,
        odometry_noise=config.odometry_noise,
        scan=scan_fan(config.scan_rays * ("scan" in sensors), config.hfov_deg, config.max_depth_m),
        lidar=lidar_fan(config.lidar_rays * ("lidar" in sensors), config.max_depth_m),
    )


@lean_kernel
def wrapped(angle_rad: float) -> float:
    return angle_rad - 2 * math.pi * np.floor(angle_rad / (2 * math.pi) + 0.5)


@lean_kernel
def reckon_step(robot: Robot, agent: Any, ahead_m: float, left_m: float) -> None:
    """Add a displacement to the believed pose."""
    if robot.odometry_noise:
        error_m = robot.odometry_noise * math.sqrt(ahead_m * ahead_m + left_m * left_m)
        ahead_m, left_m = ahead_m + error_m * normal(agent), left_m + error_m * normal(agent)
    cos, sin = math.cos(agent.odom_rad), math.sin(agent.odom_rad)
    agent.odom_x += ahead_m * cos - left_m * sin
    agent.odom_y += ahead_m * sin + left_m * cos


@lean_kernel
def reckon_turn(robot: Robot, agent: Any, turn_rad: float) -> None:
    if robot.odometry_noise:
        turn_rad *= 1 + robot.odometry_noise * normal(agent)
    agent.odom_rad = wrapped(agent.odom_rad + turn_rad)


@lean_kernel
def act(robot: Robot, mesh: NavMesh, agent: Any, action: int) -> float:
    """Carry out an action, and return how far the agent moved."""
    agent.collided = False
    if action == STOP:
        return 0.0
    if action >= LOOK_UP:
        pitch_rad = agent.pitch_rad + (robot.look_rad if action == LOOK_UP else -robot.look_rad)
        agent.pitch_rad = min(max(pitch_rad, -MAX_PITCH_RAD), MAX_PITCH_RAD)
        return 0.0
    noise = robot.actuation_noise
    effort = 1 + noise * normal(agent) if noise else 1.0
    if action != FORWARD:
        turn_rad = effort * (robot.turn_rad if action == LEFT else -robot.turn_rad)
        agent.heading_rad = wrapped(agent.heading_rad + turn_rad)
        reckon_turn(robot, agent, turn_rad)
        return 0.0
    ahead_m = effort * robot.forward_m
    aside_m = noise * normal(agent) * robot.forward_m if noise else 0.0
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    dx, dy = ahead_m * cos - aside_m * sin, ahead_m * sin + aside_m * cos
    agent.triangle, x, y = move(mesh, agent.triangle, agent.x, agent.y, dx, dy, robot.sliding)
    moved_x, moved_y = x - agent.x, y - agent.y
    moved_m2 = moved_x**2 + moved_y**2
    if robot.has_odometry:
        reckon_step(robot, agent, moved_x * cos + moved_y * sin, moved_y * cos - moved_x * sin)
    agent.x, agent.y = x, y
    agent.collided = moved_m2 + robot.collision_m2 < dx * dx + dy * dy
    return math.sqrt(moved_m2)


@lean_kernel
def sense(robot: Robot, fan: Fan, level: Level, agent: Any, cos: float, sin: float, out: Singles) -> None:
    if not len(out):
        return
    cast(level.obstacles, fan, agent.x, agent.y, cos, sin, out)
    if robot.depth_noise:
        for i in range(len(out)):
            out[i] = min(max(out[i] * (1 + robot.depth_noise * normal(agent)), 0.0), fan.max_depth_m)
