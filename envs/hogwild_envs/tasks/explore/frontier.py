"""Frontier exploration (Yamauchi, 1997), from the agent's own map, odometry and collisions alone.

It picks a random point on one of the three longest frontiers that it can reach and walks the shortest path
there, picking again when it arrives, is blocked or has taken too long.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hogwild_envs.tasks.explore.planning import route_to_frontier
from hogwild_envs.tasks.explore.scripted import GO_FORWARD, TURN_LEFT, TURN_RIGHT, Actions, Scripted

Point = tuple[float, float]

PATIENCE_STEPS = 200
BLOCKED_SHARE = 0.3  # of a step
IDLE_STEPS = 12  # between looks at a map that has no frontier


@dataclass
class _Trip:
    waypoints: list[Point] = field(default_factory=list)  # the next is last
    steps_left: int = 0
    last_place: Point = (0.0, 0.0)
    bumps: list[Point] = field(default_factory=list)  # obstacles that the map lacked


class Frontier(Scripted):
    noise_size = 2

    def initial_state(self, batch: int) -> np.ndarray:
        self._trips = [_Trip() for _ in range(batch)]
        return super().initial_state(batch)

    def choose(self, noise: np.ndarray) -> Actions:
        poses, collided = self.episodes.own_poses().tolist(), self.episodes.collided().tolist()
        actions = np.full(len(noise), GO_FORWARD)
        for row in np.flatnonzero(~self.episodes.done).tolist():
            actions[row] = self._action(row, *poses[row], collided[row], noise[row])
        return actions

    def _action(self, row: int, x: float, y: float, heading_rad: float, collided: bool, noise: np.ndarray) -> int:
        trip, config = self._trips[row], self.episodes.config
        if trip.waypoints and collided and math.dist((x, y), trip.last_place) < BLOCKED_SHARE * config.forward_m:
            reach_m = config.radius_m + 0.1
            trip.bumps.append((x + reach_m * math.cos(heading_rad), y + reach_m * math.sin(heading_rad)))
            trip.steps_left = 0
        while trip.waypoints and math.dist((x, y), trip.waypoints[-1]) < config.forward_m:
            trip.waypoints.pop()
            trip.steps_left *= bool(trip.waypoints)
        if trip.steps_left <= 0:
            route = route_to_frontier(self.episodes.own_map(row), (x, y), trip.bumps, config.radius_m, noise)
            trip.waypoints, trip.steps_left = route[::-1], PATIENCE_STEPS if route else IDLE_STEPS
            if not route:
                trip.bumps.clear()  # they may be what shuts it in
        trip.steps_left, trip.last_place = trip.steps_left - 1, (x, y)
        if not trip.waypoints:  # look around, and bounce off the walls
            return TURN_LEFT if collided or trip.steps_left % 3 == 0 else GO_FORWARD
        to_x, to_y = trip.waypoints[-1]
        bearing_rad = math.remainder(math.atan2(to_y - y, to_x - x) - heading_rad, math.tau)
        if abs(bearing_rad) <= 0.75 * math.radians(config.turn_deg):  # above half a turn, or it dithers
            return GO_FORWARD
        return TURN_LEFT if bearing_rad > 0 else TURN_RIGHT
