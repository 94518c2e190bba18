"""The agent's own map in PointNav: which readings it is built from, and the route that a policy is shown."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import wrap_angle
from hogwild_envs.sim.bundle import DoubleRows, Flags, SingleRows, lean_kernel
from hogwild_envs.sim.encodings import ANGLES, RANGES, Encoding, EncodingKind
from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.mapping import nearest_obstacles
from hogwild_envs.sim.planning.routes import RoutePlanner, Routes, place_on_path
from hogwild_envs.sim.planning.scans import Scanner, new_scanner
from hogwild_envs.sim.rays import scan_fan
from hogwild_envs.sim.sensors import DEPTH, FAR_M, LIDAR, SCAN, Sensor, polar_space

ONWARD_CELLS = (5, 15, 40)  # beyond the waypoint
NEAR_M = 0.3  # a network is told whether the waypoint is nearer than this


class RouteSensor(Sensor):
    """One aspect of the route, which `OwnMap` writes."""

    settings = ("odometry_noise",)
    needs_odometry = True


class Waypoint(RouteSensor):
    name = "waypoint"
    features = Encoding(EncodingKind.GOAL, NEAR_M)

    def space(self, config: SimConfig) -> spaces.Box:
        return polar_space()

    def describe(self, config: SimConfig) -> dict[str, Any]:
        meaning = "Distance and bearing of the farthest place on the route that a straight line reaches."
        return {"meaning": meaning, "unit": ["m", "rad"]}


class RouteBearings(RouteSensor):
    name = "route_bearings"
    features = ANGLES

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(-math.pi, math.pi, (len(ONWARD_CELLS),))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "Bearings of the route about 0.5, 1.5 and 4 m beyond the waypoint.", "unit": "rad"}


class RouteLength(RouteSensor):
    name = "route_length"
    features = RANGES

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, FAR_M, (1,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "About the length of the whole route.", "unit": "m"}


ROUTE_SENSORS = (Waypoint(), RouteBearings(), RouteLength())


def range_sensor_among(sensors: Collection[str], config: SimConfig) -> str | None:
    """The one to build a map from: of those that there are, the one that sees most."""
    usable = (LIDAR.name, SCAN.name, *([] if config.pitch_deg else [DEPTH.name]))
    return next((name for name in usable if name in sensors), None)


def require_range_sensor(sensors: Collection[str], config: SimConfig) -> str:
    if name := range_sensor_among(sensors, config):
        return name
    raise InputError(
        "A map is built from the agent's own ranges; add scan, lidar or a level depth camera to the sensors."
    )


class OwnMap:
    """A map and a route for each of a batch of agents, from their observations and their odometry."""

    def __init__(self, size: int, sensors: Collection[str], config: SimConfig) -> None:
        self._config, self.sensor = config, require_range_sensor(sensors, config)
        self.planner = RoutePlanner(
            size, self._scanner(), radius_m=config.radius_m, is_goal_noisy=config.goal_noise_m > 0
        )

    def _scanner(self) -> Scanner:
        config = self._config
        if self.sensor != DEPTH.name:
            fan = (LIDAR if self.sensor == LIDAR.name else SCAN).fan(config)
            return new_scanner(fan, noise=config.depth_noise)
        fall = math.tan(math.radians(config.hfov_deg) / 2) * config.image_height / config.image_width
        return new_scanner(
            scan_fan(config.image_width, config.hfov_deg, config.max_depth_m),
            noise=config.depth_noise,
            least=1.001 * config.min_depth_m,
            blind_m=math.sqrt(2) * config.camera_height_m / fall,
        )

    def update(self, observation: Mapping[str, np.ndarray], poses: DoubleRows, rows: Flags) -> None:
        config, readings = self._config, observation[self.sensor]
        if self.sensor == DEPTH.name:
            image_m = config.min_depth_m + readings[..., 0] * (config.max_depth_m - config.min_depth_m)
            readings = nearest_obstacles(
                image_m, hfov_deg=config.hfov_deg, camera_height_m=config.camera_height_m
            )
        self.planner.update(readings, poses, observation["goal"], rows)

    def show(self, observation: Mapping[str, np.ndarray], poses: DoubleRows, rows: Flags) -> None:
        """Write the readings of ROUTE_SENSORS."""
        _show(self.planner.routes, poses, rows, *(observation[sensor.name] for sensor in ROUTE_SENSORS))


def odometry_poses(agents: np.ndarray) -> DoubleRows:
    return np.stack([agents["odom_x"], agents["odom_y"], agents["odom_rad"]], axis=1)


@lean_kernel
def _show(
    routes: Routes,
    poses: DoubleRows,
    rows: Flags,
    waypoints: SingleRows,
    bearings: SingleRows,
    lengths: SingleRows,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        route, (x, y, heading_rad) = routes.records[row], poses[row]
        to_x, to_y = place_on_path(routes, row, route.waypoint)
        waypoints[row, 0] = math.hypot(to_x - x, to_y - y)
        waypoints[row, 1] = wrap_angle(math.atan2(to_y - y, to_x - x) - heading_rad)
        lengths[row, 0] = waypoints[row, 0] + CELL_M * (route.cells - route.waypoint)
        for column, onward in enumerate(ONWARD_CELLS):
            to_x, to_y = place_on_path(routes, row, route.waypoint + onward)
            bearings[row, column] = wrap_angle(math.atan2(to_y - y, to_x - x) - heading_rad)
