"""The classical baseline: map, plan through the unknown, and plan again when the way turns out blocked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STOP, wrap_angle
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, lean_kernel
from hogwild_envs.sim.planning.obstacle_map import FELT, SPOT_M, add_obstacle, list_obstacles, tiles_within
from hogwild_envs.sim.planning.routes import Routes, place_on_path
from hogwild_envs.tasks.core.baselines import Actions, ScriptedPolicy
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.pointnav.own_map import OwnMap, odometry_poses

MARGIN_M, MARGIN_PER_NOISE_M = 0.03, 0.1  # beside the body; the second is for an actuation noise of 1
MAX_OBSTACLES = 4096
STALL_SHARE, STALLS_TO_MARK = 0.1, 2  # a step this short has stalled; after so many, the obstacle is mapped
STALLED_RAD = 0.3  # headings this near to one that has stalled are avoided
# A heading's cost is its angle from the waypoint, in radians, and these:
TURN_COST = 0.25  # for each radian to be turned
DITHER_COST = 0.5  # the same for turning back, times how often it has done so on this spot
GRAZE_COST = 30.0  # times the square of the room that the step lacks, over the margin
STALL_COST = 3.0

DRIVER = np.dtype(
    [
        ("action", np.int64),  # the last one
        ("x", np.float64),  # where that was taken
        ("y", np.float64),
        ("swings", np.int64),  # runs of turns since the last step; negative if the latest was to the right
        ("stalls", np.int64),  # in a row
        ("stalled_rad", np.float64),
    ]
)
DriverRecords = Annotated[NDArray[np.void], numba.from_dtype(DRIVER)[::1]]


@dataclass(frozen=True, eq=False)
class Steering(Bundle):
    step_m: float
    turn_rad: float
    success_m: float
    margin_m: float
    drivers: DriverRecords
    obstacles: DoubleRows  # scratch


class Replanner(ScriptedPolicy):
    """Reads the range sensor, the goal sensor and odometry, and nothing of the scene."""

    def __init__(self, episodes: FixedEpisodes) -> None:
        super().__init__(episodes)
        config = episodes.config
        episodes.task.track_odometry()
        self._map = OwnMap(len(episodes), episodes.task.embodiment.chosen, config)
        self._steering = Steering(
            step_m=config.forward_m,
            turn_rad=math.radians(config.turn_deg),
            success_m=config.success_m,
            margin_m=MARGIN_M + MARGIN_PER_NOISE_M * config.actuation_noise,
            drivers=np.zeros(len(episodes), DRIVER),
            obstacles=np.zeros((MAX_OBSTACLES, 2)),
        )

    def initial_state(self, batch: int) -> np.ndarray:
        self._map.planner.clear(np.ones(batch, np.bool_))
        self._steering.drivers[:] = 0
        return super().initial_state(batch)

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        planner, poses, rows = (
            self._map.planner,
            odometry_poses(self.episodes.batch.agents),
            ~self.episodes.done,
        )
        self._map.update(observation, poses, rows)
        planner.make_room(len(rows) * tiles_within(planner.routes.maps, 0))  # for an obstacle that is felt
        _steer(planner.routes, self._steering, poses, rows)
        return self._steering.drivers["action"].copy()


@lean_kernel
def _steer(routes: Routes, steering: Steering, poses: DoubleRows, rows: Flags) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        driver, route, pose, goal = steering.drivers[row], routes.records[row], poses[row], routes.goals[row]
        if driver.action == FORWARD:
            _note_step(routes, steering, row, pose)
        driver.x, driver.y = pose[0], pose[1]
        is_near = math.hypot(goal[0] - pose[0], goal[1] - pose[1]) < 0.99 * steering.success_m
        if is_near and route.waypoint >= route.cells:  # and not behind a thin wall
            driver.action = STOP
            continue
        way = np.sign(_best_turns(routes, steering, row, pose))
        driver.action = LEFT if way > 0 else RIGHT if way < 0 else FORWARD
        if way * driver.swings <= 0:
            driver.swings = way * (abs(driver.swings) + 1)


@lean_kernel
def _note_step(routes: Routes, steering: Steering, row: int, pose: Doubles) -> None:
    """What stops the body may be too thin or too low for the rays."""
    driver, (x, y, heading_rad) = steering.drivers[row], pose
    has_stalled = math.hypot(x - driver.x, y - driver.y) < STALL_SHARE * steering.step_m
    driver.stalls, driver.stalled_rad = (driver.stalls + 1) * has_stalled, heading_rad
    if driver.stalls >= STALLS_TO_MARK:
        ahead_m = routes.radius_m + 0.8 * SPOT_M
        add_obstacle(
            routes.maps, row, x + ahead_m * math.cos(heading_rad), y + ahead_m * math.sin(heading_rad), FELT
        )


@lean_kernel
def _best_turns(routes: Routes, steering: Steering, row: int, pose: Doubles) -> int:
    """How many turns, positive to the left, lead to the cheapest heading at which to take a step."""
    driver, (x, y, heading_rad) = steering.drivers[row], pose
    bearing_rad = _aim_rad(routes, row, x, y, 0.6 * steering.step_m) - heading_rad
    roomy_m = routes.radius_m + steering.margin_m
    count = list_obstacles(routes.maps, row, x, y, steering.step_m + roomy_m, steering.obstacles)
    best, best_cost, half = 0, math.inf, math.ceil(math.pi / steering.turn_rad)
    for turns in range(1 - half, half + 1):
        angle_rad = turns * steering.turn_rad
        cost = abs(wrap_angle(angle_rad - bearing_rad)) + TURN_COST * abs(angle_rad)
        if turns * driver.swings < 0:
            cost += DITHER_COST * abs(driver.swings) * steering.turn_rad
        if driver.stalls and abs(wrap_angle(heading_rad + angle_rad - driver.stalled_rad)) < STALLED_RAD:
            cost += STALL_COST
        if cost < best_cost:
            lacking_m = roomy_m - _passes_m(steering, count, heading_rad + angle_rad)
            cost += GRAZE_COST * max(lacking_m, 0) ** 2 / steering.margin_m
        if cost < best_cost:
            best, best_cost = turns, cost
    return best


@lean_kernel
def _aim_rad(routes: Routes, row: int, x: float, y: float, least_m: float) -> float:
    """Towards the waypoint, or if that is underfoot, a place farther along the path."""
    route = routes.records[row]
    index = route.waypoint
    to_x, to_y = place_on_path(routes, row, index)
    while math.hypot(to_x - x, to_y - y) < least_m and index < route.cells:
        index += 1
        to_x, to_y = place_on_path(routes, row, index)
    return math.atan2(to_y - y, to_x - x)


@lean_kernel
def _passes_m(steering: Steering, count: int, heading_rad: float) -> float:
    """How near a step comes to the first `count` obstacles, but for those that it moves away from."""
    cos, sin, least_m2 = math.cos(heading_rad), math.sin(heading_rad), math.inf
    for index in range(count):
        x, y = steering.obstacles[index, 0], steering.obstacles[index, 1]
        along_m = x * cos + y * sin
        if along_m > 0:
            least_m2 = min(least_m2, (y * cos - x * sin) ** 2 + max(along_m - steering.step_m, 0) ** 2)
    return math.sqrt(least_m2)
