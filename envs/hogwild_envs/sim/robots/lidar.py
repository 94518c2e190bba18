"""A planar lidar on a robot: every beam, with noise and failures. A beam with no return reads infinity."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_envs.config import MAX_RAYS
from hogwild_envs.profiles import LidarConfig
from hogwild_envs.sim.bundle import Bundle, DoubleRows, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.rays import Fan, cast, sweep_fan
from hogwild_envs.sim.robots.base import Bases, either_way
from hogwild_envs.sim.robots.footprint import to_frame
from hogwild_envs.sim.robots.people import place_before

STOCK = 4 * MAX_RAYS  # random numbers, of which each scan takes a run; drawing afresh would cost the most
BEYOND_M = 0.1  # of sight, so that noise can bring a surface into it


@dataclass(frozen=True, eq=False)
class Lidars(Bundle):
    fan: Fan  # in the base's frame
    ahead: Singles  # its directions again, in a row
    left: Singles
    x_m: float
    y_m: float
    min_range_m: float
    sight_m: float
    noise_m: float
    dropout: float
    normals: Singles
    uniforms: Singles
    faults: DoubleRows  # each robot's noise and dropout in this episode
    ranges_m: SingleRows  # each robot's latest scan


def beam_angles(lidar: LidarConfig) -> np.ndarray:
    """Anticlockwise from the base's x axis."""
    return np.add(lidar.angles_rad, math.radians(lidar.yaw_deg))


def new_lidars(lidar: LidarConfig, size: int) -> Lidars:
    angles_rad, (normals, uniforms) = beam_angles(lidar), _stock()
    return Lidars(
        fan=sweep_fan(angles_rad, lidar.sight_m + BEYOND_M),
        ahead=np.cos(angles_rad),
        left=np.sin(angles_rad),
        x_m=lidar.x_m,
        y_m=lidar.y_m,
        min_range_m=lidar.min_range_m,
        sight_m=lidar.sight_m,
        noise_m=lidar.noise_m,
        dropout=lidar.dropout,
        normals=normals,
        uniforms=uniforms,
        faults=np.zeros((size, 2)),
        ranges_m=np.zeros((size, lidar.beams), np.float32),
    )


@functools.cache
def _stock() -> tuple[Singles, Singles]:
    random = np.random.default_rng(0)
    return random.standard_normal(STOCK, np.float32), random.random(STOCK, np.float32)


@lean_kernel
def begin_lidar(lidars: Lidars, agent: Any, variation: float) -> None:
    lidars.faults[agent.row, 0] = lidars.noise_m * max(1 + either_way(agent, variation), 0.0)
    spread = min(lidars.dropout, (1 - lidars.dropout) / 2)
    lidars.faults[agent.row, 1] = lidars.dropout + spread * either_way(agent, min(variation, 1.0))


@lean_kernel
def take_scan(lidars: Lidars, bases: Bases, level: Level, agent: Any) -> None:
    """From where the robot was when the scan was taken, which is a little before it is read."""
    state, out = bases.states[agent.row], lidars.ranges_m[agent.row]
    cos, sin = state.scan_cos, state.scan_sin
    x = state.scan_x + cos * lidars.x_m - sin * lidars.y_m
    y = state.scan_y + sin * lidars.x_m + cos * lidars.y_m
    cast(level.obstacles, lidars.fan, x, y, cos, sin, out)
    for k in range(bases.crowds.counts[agent.row]):
        person_x, person_y = place_before(bases.crowds.people[agent.row, k], state.scan_before_s)
        ahead_m, left_m = to_frame((x, y, cos, sin), person_x, person_y)
        if math.hypot(ahead_m, left_m) < lidars.fan.max_depth_m + PERSON_RADIUS_M:
            _add_person(lidars, np.float32(ahead_m), np.float32(left_m), out)

    normals = lidars.normals[int(uniform(agent) * (STOCK - len(out))) :]
    uniforms = lidars.uniforms[int(uniform(agent) * (STOCK - len(out))) :]
    noise_m, dropout = np.float32(lidars.faults[agent.row, 0]), np.float32(lidars.faults[agent.row, 1])
    least_m, most_m = np.float32(lidars.min_range_m), np.float32(lidars.sight_m)
    nothing_m = np.float32(lidars.fan.max_depth_m - 1e-3)
    for beam in range(len(out)):
        range_m = out[beam] + noise_m * normals[beam]
        is_valid = (least_m <= range_m) & (range_m <= most_m) & (out[beam] < nothing_m)
        out[beam] = range_m if is_valid & (uniforms[beam] >= dropout) else np.float32(np.inf)


@lean_kernel
def _add_person(lidars: Lidars, ahead_m: np.float32, left_m: np.float32, out: Singles) -> None:
    zero, squared_m2 = np.float32(0), np.float32(PERSON_RADIUS_M**2)
    for beam in range(len(out)):
        along_m = ahead_m * lidars.ahead[beam] + left_m * lidars.left[beam]
        aside_m = ahead_m * lidars.left[beam] - left_m * lidars.ahead[beam]
        half_m2 = squared_m2 - aside_m * aside_m
        range_m = max(along_m - np.sqrt(max(half_m2, zero)), zero)
        out[beam] = min(out[beam], range_m) if (half_m2 > 0) & (along_m > 0) else out[beam]
