"""Plans on the agent's own map: which directions lead to the target, or to frontiers that may hide it."""

import math
from typing import Any

import numpy as np

from hogwild.tasks.eqa.grounded import own_map
from hogwild.tasks.eqa.grounded.own_map import SURENESS, TARGET_X, TARGET_Y, Surveyor, square_at
from hogwild_envs.sim.bundle import DoubleRows, Doubles, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.mapping import FREE, OCCUPIED
from hogwild_envs.sim.planning.frontiers import (
    READINGS,
    SIDE,
    SQUARE_M,
    Frontiers,
    cost_at_m,
    find_frontiers,
    read_costs,
    spread_costs,
)

# For each of two costs, a frontier's handicap for hiding 1/e as much, and for each metre that it is nearer to
# the start than the farthest is. A walk that has led away from its start most likely has to go on that way.
HANDICAPS_M = np.array([(0.75, 0.6), (2.5, 0.9)])
WAYS = (len(HANDICAPS_M) + 1) * READINGS  # the last cost is that of reaching the target
FEATURES = own_map.SENSED + own_map.TRACKED + WAYS
OFF_CENTRE_M = 8.0
NEAR_TARGET = 6  # in squares
DETOUR = 1.5  # what is not known to be free is taken to be so much longer than the straight line
FAINTEST = 0.02  # sighting that is planned for


@lean_kernel
def remember(
    surveyor: Surveyor,
    frontiers: Frontiers,
    memories: SingleRows,
    poses: DoubleRows,
    depths_m: np.ndarray,
    sightings: SingleRows,
    out: SingleRows,
) -> None:
    """Update the [N, MEMORY] `memories`, which begin as zeros, and write over the zeros in `out`.

    That has FEATURES columns, or only the first SENSED for a navigator that is shown no map.
    """
    for row in range(len(memories)):
        memory, pose = memories[row], poses[row]
        own_map.sense(surveyor, memory, pose, depths_m[row], out[row])
        own_map.survey(surveyor, memory, pose)
        if out.shape[1] == FEATURES:
            own_map.track(memory, pose, sightings[row], out[row, own_map.SENSED :])
            _show_ways(frontiers, memory, pose, out[row, FEATURES - WAYS :])


@lean_kernel
def _show_ways(frontiers: Frontiers, memory: Singles, pose: Doubles, out: Singles) -> None:
    plan, costs, from_start = frontiers.plans[0], frontiers.costs[0], frontiers.costs[1]
    _unwrap(memory, pose, plan, frontiers.squares)
    count = find_frontiers(frontiers, plan)
    _spread_from_start(frontiers, plan, from_start)
    farthest_m = 0.0
    for number in range(count):
        farthest_m = max(farthest_m, _beside_m(plan, from_start, frontiers.found[number]))
    for kind in range(len(HANDICAPS_M)):
        for_narrow, for_behind = HANDICAPS_M[kind]
        for number in range(count):
            behind_m = farthest_m - _beside_m(plan, from_start, frontiers.found[number])
            frontiers.handicaps_m[number] = for_narrow * frontiers.shortfalls[number] + for_behind * behind_m
        spread_costs(frontiers, plan, count, costs)
        read_costs(plan, costs, pose, out[kind * READINGS :])
    if memory[SURENESS] > FAINTEST:
        spread_costs(frontiers, plan, _aim(frontiers, plan, count, memory[TARGET_X], memory[TARGET_Y]), costs)
        read_costs(plan, costs, pose, out[WAYS - READINGS :])
        for reading in range(WAYS - READINGS, WAYS):
            out[reading] *= min(2 * memory[SURENESS], 1)


@lean_kernel
def _first_line(agent_m: float) -> int:
    """Of a window on the whole map, which holds the start too if it can."""
    middle_m = min(max(agent_m / 2, agent_m - OFF_CENTRE_M), agent_m + OFF_CENTRE_M)
    return math.floor(middle_m / SQUARE_M) - own_map.SIDE // 2


@lean_kernel
def _unwrap(memory: Singles, pose: Doubles, plan: Any, squares: np.ndarray) -> None:
    plan.first_i, plan.first_j = _first_line(pose[0]), _first_line(pose[1])
    plan.width = plan.height = own_map.SIDE
    shift = np.uint64(plan.first_i & own_map.SIDE - 1)
    rest = np.uint64(own_map.SIDE) - shift
    for j in range(own_map.SIDE):
        line, out = memory[square_at(0, plan.first_j + j) :], squares[j]
        for i in range(rest):
            out[i] = min(np.int32(line[shift + i]), OCCUPIED)
        for i in range(shift):
            out[rest + i] = min(np.int32(line[i]), OCCUPIED)


@lean_kernel
def _centre(plan: Any, place: int) -> tuple[float, float]:
    line, column = divmod(place, SIDE)
    return (plan.first_i + column + 0.5) * SQUARE_M, (plan.first_j + line + 0.5) * SQUARE_M


@lean_kernel
def _spread_from_start(frontiers: Frontiers, plan: Any, out: np.ndarray) -> None:
    kept, is_within = frontiers.found[0], 0 <= -plan.first_i < plan.width and 0 <= -plan.first_j < plan.height
    frontiers.found[0], frontiers.handicaps_m[0] = -plan.first_j * SIDE - plan.first_i, 0
    spread_costs(frontiers, plan, int(is_within), out)
    frontiers.found[0] = kept


@lean_kernel
def _beside_m(plan: Any, costs: np.ndarray, place: int) -> float:
    """A frontier is not free, so it has the least cost of its neighbours. That is 0 if none has one."""
    x, y = _centre(plan, place)
    across_m = min(cost_at_m(plan, costs, x - SQUARE_M, y), cost_at_m(plan, costs, x + SQUARE_M, y))
    least_m = min(across_m, cost_at_m(plan, costs, x, y - SQUARE_M), cost_at_m(plan, costs, x, y + SQUARE_M))
    return least_m if least_m < math.inf else 0.0


@lean_kernel
def _aim(frontiers: Frontiers, plan: Any, count: int, target_x: float, target_y: float) -> int:
    """Add the free squares around the target to the frontiers, and handicap all by their distance from it."""
    i, j = math.floor(target_x / SQUARE_M) - plan.first_i, math.floor(target_y / SQUARE_M) - plan.first_j
    for line in range(max(j - NEAR_TARGET, 1), min(j + NEAR_TARGET + 1, plan.height - 1)):
        for column in range(max(i - NEAR_TARGET, 1), min(i + NEAR_TARGET + 1, plan.width - 1)):
            if frontiers.squares[line, column] == FREE:
                frontiers.found[count] = line * SIDE + column
                count += 1
    for number in range(count):
        x, y = _centre(plan, frontiers.found[number])
        frontiers.handicaps_m[number] = DETOUR * math.hypot(x - target_x, y - target_y)
    return count
