"""Scripted explorers to compare with: two reflexes, an oracle, and frontier exploration."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from hogwild_envs.jit import kernel
from hogwild_envs.sim.body import StepSizes
from hogwild_envs.sim.bundle import Doubles, Ints, lean_kernel
from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN, Occupancy
from hogwild_envs.sim.navmesh import move_point, random_point
from hogwild_envs.tasks.core.baselines import Actions, RandomActions, ScriptedPolicy
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.explore.environments import ExploreEpisodes
from hogwild_envs.tasks.pointnav.rules import GOAL, Goals, distance_to_goal

GO_FORWARD, TURN_LEFT, TURN_RIGHT = range(3)

Point = tuple[float, float]

# The oracle
ARRIVAL_STEPS = 2.0  # lengths are in steps forward
LEAST_GAIN_STEPS = 0.04
TURN_COST_STEPS = 0.02
POINTS_TRIED = 200  # for one on the agent's own piece of floor
_ORACLE_PLAN = np.dtype(  # with `stream` first, Numba takes it for a subtype of a bare stream, and warns
    [("has_goal", np.int64), ("turns", np.int64), ("is_aimed", np.int64), ("stream", np.uint64)]
)

# Following a route to a frontier
REPLAN_STEPS = 200
IDLE_STEPS = 12  # between looks at a map that has no frontier
BLOCKED_SHARE = 0.3  # of a step
SEEN_M = 1.5  # walking at its target from this near, the agent has seen beyond it

# Choosing that frontier
BORDER = 4  # unknown cells around the map, which hold the agent's surroundings
CLEARANCE_M = 0.2  # a route that leaves less than this beside the body costs more
CRAMPED_COST = 3.0
SHORT_CELLS, LONG_CELLS = 3, 30  # shorter frontiers are passed over, and longer ones promise no more
WINDOW_CELLS = 31  # in which the unknown around a point is measured
NEAREST_M = 0.5  # a target is at least this far away
TURN_M_PER_RAD = 1.4  # about as far as the agent could walk in the steps that turning takes
ROUTE_OVERHEAD_M = 2.0  # added to every route, so that the very nearest frontier does not always win


class Explorer(ScriptedPolicy):
    """A scripted policy that reads its episodes directly."""

    episodes: ExploreEpisodes


class ForwardExplorer(Explorer):
    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return np.full(len(noise), GO_FORWARD)


class ForwardPlusExplorer(Explorer):
    """Turns left after a collision."""

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return np.where(self.episodes.collided(), TURN_LEFT, GO_FORWARD)


class OracleExplorer(Explorer):
    """Knows the true map, and follows shortest paths through random points of it."""

    noise_size = 1

    def initial_state(self, batch: int) -> np.ndarray:
        vertices = max(
            (len(prepared.level.mesh.points) for prepared in self.episodes.task.scenes if prepared), default=0
        )
        fields_m, unused = np.zeros((batch, vertices), np.float32), np.zeros((batch, 2), np.float32)
        self._goals, self._plans = (
            Goals(0.0, np.zeros(batch, GOAL), fields_m, unused),
            np.zeros(batch, _ORACLE_PLAN),
        )
        return super().initial_state(batch)

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        actions = np.zeros(len(noise), np.int64)
        sizes = self.episodes.task.robot.body.state
        _oracle_actions(
            self.episodes.batch, sizes, self._goals, self._plans, noise[:, 0].astype(np.float64), actions
        )
        return actions


@lean_kernel
def _draw_goal(batch: Batch, goals: Goals, plans: np.ndarray, row: int) -> bool:
    agent, goal = batch.agents[row], goals.places[row]
    mesh = batch.levels[agent.slot].mesh
    for _ in range(POINTS_TRIED if mesh.cumulative_m2[-1] else 0):
        goal.triangle, goal.x, goal.y = random_point(mesh, plans[row])
        goal.reach_m = 0
        if mesh.islands[goal.triangle] == mesh.islands[agent.triangle]:
            return True
    return False


@lean_kernel
def _best_turns(batch: Batch, sizes: StepSizes, goals: Goals, row: int) -> tuple[int, bool]:
    """The turns, positive to the left, before the best real step; and whether the goal is worth keeping."""
    agent = batch.agents[row]
    mesh, step_m = batch.levels[agent.slot].mesh, sizes.forward_m
    here_m = distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y, math.inf)
    best, best_value = 0, -math.inf
    for rank in range(2 * math.ceil(math.pi / sizes.turn_rad)):
        turns = (rank + 1) // 2 * (1 if rank % 2 else -1)
        if best_value >= 1 - TURN_COST_STEPS * abs(turns):
            break
        heading_rad = agent.heading_rad + turns * sizes.turn_rad
        dx, dy = step_m * math.cos(heading_rad), step_m * math.sin(heading_rad)
        triangle, x, y = move_point(mesh, agent.triangle, agent.x, agent.y, dx, dy, batch.chassis.sliding)
        gain = (here_m - distance_to_goal(batch, goals, row, triangle, x, y, math.inf)) / step_m
        if gain > LEAST_GAIN_STEPS and gain - TURN_COST_STEPS * abs(turns) > best_value:
            best, best_value = turns, gain - TURN_COST_STEPS * abs(turns)
    return best, best_value > -math.inf and here_m > ARRIVAL_STEPS * step_m


@lean_kernel
def _oracle_actions(
    batch: Batch, sizes: StepSizes, goals: Goals, plans: np.ndarray, noise: Doubles, actions: Ints
) -> None:
    for row in range(len(actions)):
        if batch.done[row]:
            continue
        plan = plans[row]
        if not plan.is_aimed:
            if plan.has_goal:
                plan.turns, plan.has_goal = _best_turns(batch, sizes, goals, row)
            if not plan.has_goal:
                plan.stream, plan.turns = np.uint64(noise[row] * 2.0**53), 1
                if _draw_goal(batch, goals, plans, row):
                    plan.turns, plan.has_goal = _best_turns(batch, sizes, goals, row)
        actions[row] = TURN_LEFT if plan.turns > 0 else TURN_RIGHT if plan.turns < 0 else GO_FORWARD
        plan.is_aimed = plan.turns != 0
        plan.turns -= np.sign(plan.turns)


@dataclass
class _Route:
    waypoints: list[Point] = field(default_factory=list)  # the next is last
    steps_left: int = 0
    walked_from: Point | None = None  # if the last action was a step along the route
    bumps: list[Point] = field(default_factory=list)  # obstacles that the map lacked


class FrontierExplorer(Explorer):
    """Frontier exploration (Yamauchi, 1997), from the agent's own map, odometry and collisions alone.

    It walks the shortest path to the best point where free cells meet unknown ones, and chooses again when it
    is nearly there, is blocked or has taken too long.
    """

    def initial_state(self, batch: int) -> np.ndarray:
        self._routes = [_Route() for _ in range(batch)]
        return super().initial_state(batch)

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        poses, collided = self.episodes.own_poses().tolist(), self.episodes.collided().tolist()
        actions = np.full(len(noise), GO_FORWARD)
        for row in np.flatnonzero(~self.episodes.done).tolist():
            route, (x, y, heading_rad) = self._routes[row], poses[row]
            if self._is_over(route, (x, y), heading_rad, collided[row]):
                self._plan(route, row, (x, y, heading_rad))
            actions[row] = self._steer(route, (x, y), heading_rad, collided[row])
        return actions

    def _is_over(self, route: _Route, place: Point, heading_rad: float, collided: bool) -> bool:
        config = self.episodes.config
        route.steps_left -= 1
        if route.walked_from is None:
            return route.steps_left <= 0
        if collided and math.dist(place, route.walked_from) < BLOCKED_SHARE * config.forward_m:
            reach_m = config.radius_m + 0.1
            route.bumps.append(
                (place[0] + reach_m * math.cos(heading_rad), place[1] + reach_m * math.sin(heading_rad))
            )
            return True
        is_nearly_there = len(route.waypoints) == 1 and math.dist(place, route.waypoints[0]) < SEEN_M
        return is_nearly_there or route.steps_left <= 0

    def _plan(self, route: _Route, row: int, pose: tuple[float, float, float]) -> None:
        waypoints = route_to_frontier(
            self.episodes.own_map(row), pose, route.bumps, self.episodes.config.radius_m
        )
        route.waypoints, route.steps_left = waypoints[::-1], REPLAN_STEPS if waypoints else IDLE_STEPS
        if not waypoints:
            route.bumps.clear()  # they may be what shuts it in

    def _steer(self, route: _Route, place: Point, heading_rad: float, collided: bool) -> int:
        config, route.walked_from = self.episodes.config, None
        if not route.waypoints:  # wander in arcs, and bounce off the walls
            return TURN_LEFT if collided or route.steps_left % 3 == 0 else GO_FORWARD
        while len(route.waypoints) > 1 and math.dist(place, route.waypoints[-1]) < config.forward_m:
            route.waypoints.pop()
        x, y = route.waypoints[-1]
        bearing_rad = math.remainder(math.atan2(y - place[1], x - place[0]) - heading_rad, math.tau)
        if abs(bearing_rad) > 0.75 * math.radians(config.turn_deg):  # above half a turn, or it dithers
            return TURN_LEFT if bearing_rad > 0 else TURN_RIGHT
        route.walked_from = place
        return GO_FORWARD


def route_to_frontier(
    occupancy: Occupancy, pose: tuple[float, float, float], bumps: Sequence[Point], radius_m: float
) -> list[Point]:
    """Waypoints to the frontier that promises most for the steps it takes; none if none can be reached."""
    cells, first = np.pad(occupancy.cells, BORDER), np.subtract(occupancy.first, BORDER)
    limit = np.subtract(cells.shape[::-1], 3)  # room for the agent's neighbours, and theirs
    (i, j), *bumped = np.clip(np.floor(np.array([pose[:2], *bumps]) / CELL_M).astype(int) - first, 2, limit)
    for bump_i, bump_j in bumped:
        cells[bump_j, bump_i] = OCCUPIED
    room_m = scipy.ndimage.distance_transform_edt(cells != OCCUPIED) * CELL_M - radius_m
    costs = np.where(room_m < CLEARANCE_M + CELL_M / 4, CRAMPED_COST, 1.0)
    costs[(cells != FREE) | (room_m < CELL_M / 2)] = np.inf
    is_unknown = cells == UNKNOWN
    is_frontier = (costs < np.inf) & scipy.ndimage.binary_dilation(is_unknown)
    # The agent may stand closer to a wall than routes go, and has not seen what is beside it.
    around = np.s_[j - 1 : j + 2, i - 1 : i + 2]
    costs[around] = np.where(cells[around] == OCCUPIED, np.inf, np.minimum(costs[around], 2 * CRAMPED_COST))

    width = cells.shape[1]
    distances, parents = _dijkstra(costs.ravel(), width, j * width + i)
    points = np.flatnonzero(is_frontier.ravel() & (distances < np.inf))
    labels = scipy.ndimage.label(is_frontier, np.ones((3, 3)))[0].ravel()[points]
    lengths, way_m = np.bincount(labels)[labels], distances[points] * CELL_M
    unknown = scipy.ndimage.uniform_filter(
        is_unknown.astype(np.float32), WINDOW_CELLS, mode="constant", cval=1
    )
    turn_rad = abs(np.angle((points % width - i + 1j * (points // width - j)) * np.exp(-1j * pose[2])))
    promise = np.minimum(lengths, LONG_CELLS) * unknown.ravel()[points]
    worth = promise / (ROUTE_OVERHEAD_M + way_m + TURN_M_PER_RAD * turn_rad)
    worth *= (lengths >= SHORT_CELLS) & (way_m >= NEAREST_M)
    if not worth.any():
        return []
    rows, columns = np.divmod(_corners(costs, parents, points[np.argmax(worth)]), width)
    xs, ys = ((first[0] + columns + 0.5) * CELL_M).tolist(), ((first[1] + rows + 0.5) * CELL_M).tolist()
    return list(zip(xs, ys, strict=True))


@kernel
def _dijkstra(costs: np.ndarray, width: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Dijkstra's search of a flattened grid, whose outermost cells cannot be entered."""
    distances, parents = np.full(len(costs), np.inf), np.full(len(costs), -1)
    distances[start], waiting = 0.0, [(0.0, start)]
    while waiting:
        distance, cell = heapq.heappop(waiting)
        if distance > distances[cell]:
            continue
        for up in (-1, 0, 1):
            for across in (-1, 0, 1):
                other = cell + up * width + across
                offered = distance + costs[other] * (math.sqrt(2) if up and across else 1.0)
                if offered < distances[other]:
                    distances[other], parents[other] = offered, cell
                    heapq.heappush(waiting, (offered, other))
    return distances, parents


@kernel
def _corners(costs: np.ndarray, parents: np.ndarray, target: int) -> list[int]:
    """The path to `target`, pulled straight wherever that is no more cramped than the path itself."""
    width, path = costs.shape[1], [target]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    corners, here = [target][:0], len(path) - 1
    while here:
        j, i = divmod(path[here], width)
        end, allowed = here - 1, costs[path[here - 1] // width, path[here - 1] % width]
        while end:
            to_j, to_i = divmod(path[end - 1], width)
            allowed += costs[to_j, to_i]
            parts, total = max(abs(to_i - i), abs(to_j - j)), 0.0
            for part in range(1, parts + 1):
                total += costs[round(j + (to_j - j) * part / parts), round(i + (to_i - i) * part / parts)]
            if total > allowed:
                break
            end -= 1
        corners.append(path[end])
        here = end
    return corners


BASELINES: Mapping[str, Callable[[ExploreEpisodes], Any]] = {
    "random": RandomActions,
    "forward": ForwardExplorer,
    "forward-plus": ForwardPlusExplorer,
    "frontier": FrontierExplorer,
    "oracle": OracleExplorer,
}
