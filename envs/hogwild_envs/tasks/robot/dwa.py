"""The `dwa` baseline: a dynamic-window controller (Fox et al., 1997) that follows the route on its own map.

It has the policy's scans, map, route and limits. Unlike the policy, it may send any command, and it is told
the profile's latency and acceleration.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hogwild_driver.costmap import ROUTE_CELLS
from hogwild_driver.scans import SECTORS
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, lean_kernel
from hogwild_envs.sim.robots.base import Bases
from hogwild_envs.sim.robots.commands import MOST_REVERSE_M_S
from hogwild_envs.sim.robots.footprint import Footprint, Pose, gap_to_point, moved_pose, to_frame
from hogwild_envs.tasks.core.baselines import ScriptedPolicy
from hogwild_envs.tasks.robot.environments import RobotEpisodes
from hogwild_envs.tasks.robot.perception import Percepts, route_ahead

SPEEDS, TURNS, POSES = 6, 13, 8  # samples of the window, and along each arc
FAST_M_S = 0.7


@dataclass(frozen=True, eq=False)
class Tuning(Bundle):
    """Costs are in metres of the route."""

    horizon_s: float
    window_s: float  # of acceleration, from the last command; at least a period
    braking: float  # the share of the profile's acceleration that it counts on for stopping
    margin_m: float  # a smaller gap counts as contact
    wary_m: float  # and a smaller one than this has a cost
    nearness_cost: float
    astray_cost: float  # for each metre from the route
    facing_cost: float  # for each radian from the route's direction
    look_ahead_m: float  # along the route, for that direction
    change_cost: float  # for each rad/s
    speed_share: float  # of the top speed, that it chooses to use
    turn_share: float


# From `scripts/bench/dwa_tuning.py`, with the TurtleBot3 and with the Jackal.
SLOW = Tuning(1.2, 0.2, 0.27, 0.086, 0.3, 0.64, 0.23, 0.14, 0.23, 0.046, 1.0, 1.0)
FAST = Tuning(1.2, 0.77, 0.72, 0.076, 0.3, 0.56, 0.22, 0.29, 0.19, 0.085, 0.41, 0.57)


def tuning_for(limits: Bases) -> Tuning:
    return FAST if limits.max_speed > FAST_M_S else SLOW


class DynamicWindow(ScriptedPolicy):
    def __init__(self, episodes: RobotEpisodes, tuning: Tuning | None = None) -> None:
        super().__init__(episodes)
        self._task = episodes.task
        self._tuning = tuning or tuning_for(self._task.world.bases)
        self._scratch = np.zeros((SECTORS + ROUTE_CELLS, 2))
        self._turn_gains = np.ones(len(episodes))

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> np.ndarray:
        world, done = self._task.world, self._task.batch.done
        commands = np.zeros((len(done), 2))
        _choose(self._tuning, world.bases, world.percepts, done, self._turn_gains, self._scratch, commands)
        return commands


@lean_kernel
def _choose(
    tuning: Tuning,
    limits: Bases,
    percepts: Percepts,
    done: Flags,
    turn_gains: Doubles,
    scratch: DoubleRows,
    out: DoubleRows,
) -> None:
    for row in range(len(done)):
        if done[row]:
            continue
        track = percepts.tracks[row]
        points = _near_points(percepts, row, limits.max_speed * tuning.horizon_s + tuning.wary_m, scratch)
        route = route_ahead(percepts, row, scratch[SECTORS:])
        out[row, 0], out[row, 1], turn_gains[row] = best_command(
            tuning,
            limits,
            limits.sent[row],
            (track.speed, track.turn),
            1.0 if track.steps == 1 else turn_gains[row],
            percepts.turn_scale,
            scratch[:points],
            scratch[SECTORS : SECTORS + route],
        )


@lean_kernel
def best_command(
    tuning: Tuning,
    limits: Bases,
    sent: Doubles,
    velocity: tuple[float, float],
    turn_gain: float,
    turn_scale: float,
    points: DoubleRows,
    route: DoubleRows,
) -> tuple[float, float, float]:
    """A speed, a turn, and the next `turn_gain`. `sent` has the last two commands, the newest first.

    Of `limits` it reads only the profile's values, and nothing of the true state.
    """
    if abs(sent[1]) > 0.3 and abs(sent[1] - sent[3]) < 0.2:  # a steady turn shows how the base answers
        turn_gain += 0.1 * (min(max(velocity[1] / sent[1], 0.5), 2.0) - turn_gain)
    start = moved_pose(
        (0.0, 0.0, 1.0, 0.0), velocity[0] * limits.latency_s, 0.0, velocity[1] * limits.latency_s
    )
    window_s, top_turn = (
        max(tuning.window_s, limits.period_s),
        min(tuning.turn_share * turn_scale, limits.max_turn),
    )
    faster, tighter = limits.acceleration * window_s, limits.turn_acceleration * window_s
    slowest = max(sent[0] - faster, -min(limits.max_reverse, limits.max_speed, MOST_REVERSE_M_S))
    fastest = min(sent[0] + faster, min(tuning.speed_share, 1.0) * limits.max_speed)
    rightmost, leftmost = max(sent[1] - tighter, -top_turn), min(sent[1] + tighter, top_turn)
    least, best = math.inf, (0.0, 0.0)
    for i in range(SPEEDS + 1):
        speed = slowest + (fastest - slowest) * i / (SPEEDS - 1) if i < SPEEDS else max(slowest, 0.0)
        for j in range(TURNS + 1):
            turn = (
                rightmost + (leftmost - rightmost) * j / (TURNS - 1)
                if j < TURNS
                else min(max(0.0, rightmost), leftmost)
            )
            cost = tuning.change_cost * abs(turn - sent[1])
            cost += _cost(tuning, limits, start, velocity, (speed, turn * turn_gain), points, route)
            if cost < least:
                least, best = cost, (speed, turn)
    return best[0], best[1], turn_gain


@lean_kernel
def _near_points(percepts: Percepts, row: int, within_m: float, out: DoubleRows) -> int:
    count = 0
    for sector in range(SECTORS):
        if percepts.ranges_m[row, sector] - percepts.extents_m[sector] < within_m + 0.3:
            point = percepts.points[row * SECTORS + sector]
            out[count, 0], out[count, 1] = point[0], point[1]
            count += 1
    return count


@lean_kernel
def _gap(footprint: Footprint, pose: Pose, points: DoubleRows, most_m: float) -> float:
    for k in range(len(points)):
        if (points[k, 0] - pose[0]) ** 2 + (points[k, 1] - pose[1]) ** 2 < (most_m + footprint.reach_m) ** 2:
            ahead_m, left_m = to_frame(pose, points[k, 0], points[k, 1])
            most_m = min(most_m, gap_to_point(footprint, ahead_m, left_m))
    return most_m


@lean_kernel
def _cost(
    tuning: Tuning,
    limits: Bases,
    pose: Pose,
    velocity: tuple[float, float],
    command: tuple[float, float],
    points: DoubleRows,
    route: DoubleRows,
) -> float:
    """Of holding a command. An arc is judged at its end, or where it would have to stop."""
    (speed, turn), step_s, wary_m = velocity, tuning.horizon_s / POSES, max(tuning.wary_m, tuning.margin_m)
    margin_m = min(tuning.margin_m, 0.9 * _gap(limits.footprint, pose, points, wary_m))
    stop_s = limits.period_s + abs(command[0]) / (2 * tuning.braking * limits.acceleration)
    cost = nearness = 0.0
    for step in range(POSES):
        faster = math.copysign(min(abs(command[0] - speed), limits.acceleration * step_s), command[0] - speed)
        tighter = math.copysign(
            min(abs(command[1] - turn), limits.turn_acceleration * step_s), command[1] - turn
        )
        after = moved_pose(pose, (speed + faster / 2) * step_s, 0.0, (turn + tighter / 2) * step_s)
        gap_m = _gap(limits.footprint, after, points, wary_m)
        nearness = max(nearness, (1 - gap_m / wary_m) ** 2)
        if gap_m <= margin_m:
            # Where no command is admissible, the slowest and the latest contact is the least bad.
            cost = 100 * (1 + stop_s - step * step_s + abs(command[0])) if step * step_s < stop_s else 0.0
            break
        pose, speed, turn = after, speed + faster, turn + tighter
    return cost + tuning.nearness_cost * nearness + _route_cost(tuning, pose, route)


@lean_kernel
def _route_cost(tuning: Tuning, pose: Pose, route: DoubleRows) -> float:
    nearest, least_m2, along_m, gained_m = 0, math.inf, 0.0, 0.0
    for k in range(len(route)):
        if k:
            along_m += math.sqrt((route[k, 0] - route[k - 1, 0]) ** 2 + (route[k, 1] - route[k - 1, 1]) ** 2)
        apart_m2 = (route[k, 0] - pose[0]) ** 2 + (route[k, 1] - pose[1]) ** 2
        if apart_m2 < least_m2:
            nearest, least_m2, gained_m = k, apart_m2, along_m
    target, ahead_m = nearest, 0.0
    while target + 1 < len(route) and ahead_m < tuning.look_ahead_m:
        target += 1
        ahead_m += math.hypot(
            route[target, 0] - route[target - 1, 0], route[target, 1] - route[target - 1, 1]
        )
    x, y = to_frame(pose, route[target, 0], route[target, 1])
    left_m = math.sqrt(x * x + y * y)
    facing_rad = abs(math.atan2(y, x)) * min(left_m / tuning.look_ahead_m, 1.0)
    return (
        left_m
        - ahead_m
        - gained_m
        + tuning.astray_cost * math.sqrt(least_m2)
        + tuning.facing_cost * facing_rad
    )
