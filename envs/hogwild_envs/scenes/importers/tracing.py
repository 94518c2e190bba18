"""The outline of a set of grid cells, as polygons."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from hogwild_envs.errors import InputError

MAX_CELL_EDGES = 2_000_000
MAX_RINGS = 20_000  # simplifying takes time in proportion to their square

Indices = NDArray[np.intp]

# East, north, west and south as (x, y): one further is a left turn.
_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
# The corner of a cell at which the edge that runs each way around it starts.
_STARTS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def trace(mask: NDArray[np.bool_]) -> shapely.MultiPolygon:
    """A valid outline of `mask`, in which cell [row, column] is the unit square at (column, row).

    Square corners stay square. Staircases, and corners where two cells meet only diagonally, are cut
    through the middles of the cells' edges. So a diagonal line of unset cells is a wall with some
    thickness, and every cell's centre stays on its own side.
    """
    cells, headings = _boundary_edges(mask)
    if len(cells) == 0:
        return shapely.MultiPolygon()
    starts = cells + _STARTS[headings]
    ends = starts + _STEPS[headings]
    following, turns, pinched = _link(starts, ends, headings, width=mask.shape[1] + 1)
    preceding = np.argsort(following)

    is_step = turns * turns[preceding] == -1
    is_cut = (turns != 0) & (pinched | is_step | is_step[following])
    # Each edge offers its middle and its end.
    points = np.stack([(starts + ends) / 2, ends], axis=1)
    wanted = np.stack([is_cut | is_cut[preceding], (turns != 0) & ~is_cut], axis=1)

    order, ring_of_edge = _cycles(following)
    if ring_of_edge[-1] >= MAX_RINGS:
        raise InputError(
            f"its floor has more than {MAX_RINGS:,} separate obstacles. Crop the map, or clean up its noise."
        )
    rings = shapely.linearrings(
        points[order][wanted[order]], indices=np.repeat(ring_of_edge, wanted[order].sum(axis=1))
    )
    x, y = cells[order[np.flatnonzero(np.diff(ring_of_edge, prepend=-1))]].T
    island_of_ring = ndimage.label(mask)[0][y, x] - 1
    shell_first = np.lexsort((~shapely.is_ccw(rings), island_of_ring))
    return shapely.multipolygons(shapely.polygons(rings[shell_first], indices=island_of_ring[shell_first]))


def _boundary_edges(mask: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """For each edge between a set and an unset cell: the set one as (x, y), and the heading that has
    it on the left."""
    padded = np.pad(mask, 1)
    on_the_right = (padded[:-2, 1:-1], padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2])
    exposed = [mask & ~neighbour for neighbour in on_the_right]
    counts = [np.count_nonzero(side) for side in exposed]
    if sum(counts) > MAX_CELL_EDGES:
        raise InputError(
            f"the outline of its floor has {sum(counts):,} cell edges; the limit is {MAX_CELL_EDGES:,}. "
            "Crop the map, or clean up its noise."
        )
    y, x = np.divmod(np.concatenate([np.flatnonzero(side) for side in exposed]), mask.shape[1])
    return np.stack([x, y], axis=1), np.repeat(np.arange(4), counts)


def _link(
    starts: Indices, ends: Indices, headings: Indices, width: int
) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """For each edge: the next one, the turn onto it (left is 1), and whether there was a choice."""
    keys = (starts @ [1, width]) * 4 + headings
    by_key = np.argsort(keys)
    sorted_keys = keys[by_key]
    following, turns, choices = (np.zeros(len(keys), dtype=np.intp) for _ in range(3))
    for turn in (-1, 0, 1):  # left wins, which keeps cells apart that touch only at a corner
        sought = (ends @ [1, width]) * 4 + (headings + turn) % 4
        place = np.minimum(np.searchsorted(sorted_keys, sought), len(keys) - 1)
        found = sorted_keys[place] == sought
        following[found], turns[found] = by_key[place[found]], turn
        choices += found
    return following, turns, choices > 1


def _cycles(following: Indices) -> tuple[Indices, Indices]:
    """The edges ring by ring in walking order, and the ring of each."""
    successor = following.tolist()
    order: list[int] = []
    lengths = []
    for first in range(len(successor)):
        edge, before = first, len(order)
        while successor[edge] >= 0:
            order.append(edge)
            successor[edge], edge = -1, successor[edge]
        if len(order) > before:
            lengths.append(len(order) - before)
    return np.array(order), np.repeat(np.arange(len(lengths)), lengths)
