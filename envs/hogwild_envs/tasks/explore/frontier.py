"""Frontier exploration (Yamauchi, 1997), from the agent's own map, odometry and collisions alone.

It walks the shortest path to the best point where free cells meet unknown ones, and chooses again when it
is nearly there, is blocked or has taken too long.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hogwild_envs.tasks.core.baselines import Actions
from hogwild_envs.tasks.explore.planning import Point, route_to_frontier
from hogwild_envs.tasks.explore.scripted import GO_FORWARD, TURN_LEFT, TURN_RIGHT, Explorer

PATIENCE_STEPS = 200
IDLE_STEPS = 12  # between looks at a map that has no frontier
BLOCKED_SHARE = 0.3  # of a step
SEEN_M = 1.5  # walking at its target from this near, the agent has seen beyond it


@dataclass
class _Trip:
    waypoints: list[Point] = field(default_factory=list)  # the next is last
    steps_left: int = 0
    walked_from: Point | None = None  # if the last action was a step along the route
    bumps: list[Point] = field(default_factory=list)  # obstacles that the map lacked


class Frontier(Explorer):
    def initial_state(self, batch: int) -> np.ndarray:
        self._trips = [_Trip() for _ in range(batch)]
        return super().initial_state(batch)

    def choose(self, noise: np.ndarray) -> Actions:
        poses, collided = self.episodes.own_poses().tolist(), self.episodes.collided().tolist()
        actions = np.full(len(noise), GO_FORWARD)
        for row in np.flatnonzero(~self.episodes.done).tolist():
            trip, (x, y, heading_rad) = self._trips[row], poses[row]
            if self._is_over(trip, (x, y), heading_rad, collided[row]):
                self._plan(trip, row, (x, y, heading_rad))
            actions[row] = self._steer(trip, (x, y), heading_rad, collided[row])
        return actions

    def _is_over(self, trip: _Trip, place: Point, heading_rad: float, collided: bool) -> bool:
        config = self.episodes.config
        trip.steps_left -= 1
        if trip.walked_from is None:
            return trip.steps_left <= 0
        if collided and math.dist(place, trip.walked_from) < BLOCKED_SHARE * config.forward_m:
            reach_m = config.radius_m + 0.1
            trip.bumps.append(
                (place[0] + reach_m * math.cos(heading_rad), place[1] + reach_m * math.sin(heading_rad))
            )
            return True
        is_nearly_there = len(trip.waypoints) == 1 and math.dist(place, trip.waypoints[0]) < SEEN_M
        return is_nearly_there or trip.steps_left <= 0

    def _plan(self, trip: _Trip, row: int, pose: tuple[float, float, float]) -> None:
        route = route_to_frontier(self.episodes.own_map(row), pose, trip.bumps, self.episodes.config.radius_m)
        trip.waypoints, trip.steps_left = route[::-1], PATIENCE_STEPS if route else IDLE_STEPS
        if not route:
            trip.bumps.clear()  # they may be what shuts it in

    def _steer(self, trip: _Trip, place: Point, heading_rad: float, collided: bool) -> int:
        config, trip.walked_from = self.episodes.config, None
        if not trip.waypoints:  # wander in arcs, and bounce off the walls
            return TURN_LEFT if collided or trip.steps_left % 3 == 0 else GO_FORWARD
        while len(trip.waypoints) > 1 and math.dist(place, trip.waypoints[-1]) < config.forward_m:
            trip.waypoints.pop()
        x, y = trip.waypoints[-1]
        bearing_rad = math.remainder(math.atan2(y - place[1], x - place[0]) - heading_rad, math.tau)
        if abs(bearing_rad) > 0.75 * math.radians(config.turn_deg):  # above half a turn, or it dithers
            return TURN_LEFT if bearing_rad > 0 else TURN_RIGHT
        trip.walked_from = place
        return GO_FORWARD
