"""Which edges of the navmesh can lead to a goal.

Most edges cut their island in two, and a shortest path never crosses to the half without the goal.
Numbered in depth-first order, the triangles of either half form one range (modulo 2³²).
"""

import numpy as np

from hogwild_envs.sim.bundle import IndexRows, Indices, IntRows, lean_kernel

EVERYTHING = 2**32 - 1


def find_pockets(twins: IntRows) -> tuple[Indices, IndexRows]:
    """Each triangle's number, and the first number and the count of those reached by entering each edge.

    The ranges [3T + 1, 2] begin with an empty one, which stands for walls.
    """
    numbers = np.full(len(twins), EVERYTHING, np.uint32)
    ranges = np.tile(np.array([0, EVERYTHING], np.uint32), (twins.size + 1, 1))
    ranges[0] = 0
    _find_bridges(twins.astype(np.int32), numbers, ranges, np.zeros((4, twins.size + 1), np.int32))
    return numbers, ranges


@lean_kernel
def _find_bridges(twins: IntRows, numbers: Indices, ranges: IndexRows, scratch: IntRows) -> None:
    stack, entries, lowest, sizes = scratch[0], scratch[1], scratch[2], scratch[3]  # by number
    count = 0
    for root in range(len(twins)):
        stack[0], height = 3 * root, 1
        while height:
            height -= 1
            entry = stack[height]
            if numbers[entry // 3] == EVERYTHING:
                numbers[entry // 3], lowest[count], sizes[count] = count, count, 1
                entries[count] = -1 if entry // 3 == root else entry
                count += 1
                for k in range(3):
                    stack[height] = twins[entry // 3, k]
                    height += twins[entry // 3, k] >= 0
    for number in range(count - 1, -1, -1):
        if entries[number] < 0:
            continue
        triangle, side = entries[number] // 3, entries[number] % 3
        for k in range(3):
            if k != side and twins[triangle, k] >= 0:
                lowest[number] = min(lowest[number], numbers[twins[triangle, k] // 3])
        back = twins[triangle, side]
        parent = numbers[back // 3]
        lowest[parent] = min(lowest[parent], lowest[number])
        sizes[parent] += sizes[number]
        if lowest[number] == number:  # no other way out of this subtree
            ranges[entries[number] + 1, 0], ranges[entries[number] + 1, 1] = number, sizes[number]
            ranges[back + 1, 0], ranges[back + 1, 1] = number + sizes[number], -sizes[number]


@lean_kernel
def leads_to(ranges: IndexRows, edge: int, number: int) -> bool:
    """Whether entering an edge (or a wall) can be on the way to a triangle."""
    row = np.uint32(edge + 1)
    return bool(np.uint32(number - ranges[row, 0]) < ranges[row, 1])
