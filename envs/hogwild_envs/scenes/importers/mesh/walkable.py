"""Where an agent can walk in a mesh: at about one height, and from one height to another."""

from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import NDArray

from hogwild_envs.scenes.importers.mesh.voxels import (
    BENEATH,
    LEVEL,
    OVERHEAD,
    SLICE_M,
    Columns,
    Slices,
    TriangleSoup,
    VoxelGrid,
    highest,
    span,
    voxelise,
)
from hogwild_envs.scenes.importers.outline import Mask

# In slices of 6.25 cm.
STEP = 3  # what an agent climbs: about 0.2 m, as in Habitat
REACH = 8  # how far a storey's floor strays from its level
STANDING = 24  # the headroom that makes a surface a floor
CRAWLING = 14  # the headroom under which a floor goes on, for short agents
TALL = 30  # higher than a parapet, and lower than a ceiling

_LEDGE_M = 0.15  # rising by more than a step within this distance is too steep
_PATCH_M2 = 0.5  # the least level ground from which a floor is followed
_HOLE_M2 = 0.25  # smaller gaps in a floor are faults of the scan

_WINDOW = 62 - STANDING  # the slices of a column whose headroom it also holds
_RISER = 5  # in slices: the steep stairs of a model show a way up, even if no agent could take it


@dataclass(frozen=True, eq=False)
class FloorMap:
    """The floor of a mesh at about one height, and the voxels around it, on a grid.

    Steps and ramps are flattened: in `solid`, the ground under every cell is slice LEVEL.
    """

    grid: VoxelGrid
    level_m: float
    floor: Mask
    solid: Columns
    rise: Slices  # of the nearest ground above the level
    roomy: Mask  # ground with room to stand
    facing: Slices  # 1 where the ground's triangles face up, -1 down, and 0 both ways
    beneath: Mask  # whether anything lies far below the level
    covered: Mask
    left_out: dict[str, float] = field(default_factory=dict)  # m², by cause

    def area_m2(self, mask: Mask) -> float:
        return np.count_nonzero(mask) * self.grid.cell_m**2


def map_floor(soup: TriangleSoup, grid: VoxelGrid, level_m: float) -> FloorMap | None:
    """The floor at about `level_m`, whichever way its triangles face, or None if there is none."""
    columns, upward, downward = voxelise(soup, grid, level_m)
    solid = columns & ~(BENEATH | OVERHEAD)
    tops = highest(roomy_tops(columns) & span(LEVEL - REACH, LEVEL + REACH))
    roomy = _connected_to_level(tops, grid)
    if not roomy.any():
        return None
    nearest = scipy.ndimage.distance_transform_edt(~roomy, return_distances=False, return_indices=True)
    rise = tops[tuple(nearest)] - np.int8(LEVEL)
    solid = _lowered(solid, rise)

    is_clear = solid & span(LEVEL + STEP + 1, LEVEL + CRAWLING) == 0
    is_supported = solid & span(LEVEL - STEP, LEVEL + STEP) != 0
    gaps, _ = scipy.ndimage.label(is_clear & ~is_supported)
    is_supported |= (np.bincount(gaps.ravel()) * grid.cell_m**2 < _HOLE_M2)[gaps] & (gaps != gaps[0, 0])
    is_ledge = _relief(rise, rise, 3) > STEP + 1  # where ground at two heights meets without steps
    at_ground = span(LEVEL - 1, LEVEL)
    return FloorMap(
        grid=grid,
        level_m=level_m,
        floor=is_clear & is_supported & ~is_ledge,
        solid=solid,
        rise=rise,
        roomy=roomy,
        facing=(_lowered(upward, rise) & at_ground != 0).astype(np.int8)
        - (_lowered(downward, rise) & at_ground != 0),
        beneath=columns & BENEATH != 0,
        covered=columns & span(LEVEL + STANDING, 63) != 0,
    )


def walls_around(walls: Mask) -> NDArray[np.int8]:
    """In how many of the four directions along the grid there is a wall."""
    count = np.zeros(walls.shape, np.int8)
    for turns in range(4):
        count += np.rot90(np.logical_or.accumulate(np.rot90(walls, turns)), -turns)
    return count


def roomy_tops(columns: Columns) -> Columns:
    """The solid voxels that have none within STANDING slices above them."""
    solid = columns & ~(BENEATH | OVERHEAD)
    under, reached = solid >> np.uint64(1), 1
    while reached < STANDING:
        further = min(reached, STANDING - reached)
        under |= under >> np.uint64(further)
        reached += further
    return solid & ~under


def _connected_to_level(tops: Slices, grid: VoxelGrid) -> Mask:
    """The tops that can be walked to from a patch at the level itself, which leaves out beds and seats."""
    exists = tops >= 0
    is_gentle = exists & (
        _relief(tops, np.where(exists, tops, np.int8(63)), grid.cells(_LEDGE_M)) <= STEP + 1
    )
    parts, count = scipy.ndimage.label(is_gentle)
    level_cells = np.bincount(parts[is_gentle & (np.abs(tops - LEVEL) <= 1)], minlength=count + 1)
    return (level_cells * grid.cell_m**2 >= _PATCH_M2)[parts]


def _relief(highs: Slices, lows: Slices, cells: int) -> NDArray[np.int8]:
    return scipy.ndimage.maximum_filter(highs, cells) - scipy.ndimage.minimum_filter(lows, cells)


def _lowered(columns: Columns, rise: Slices) -> Columns:
    return (columns >> np.maximum(rise, 0).astype(np.uint64)) << np.maximum(-rise, 0).astype(np.uint64)


class StandingSpots:
    """Spots with room to stand. Each is a cell of the grid and a slice of height."""

    def __init__(self, soup: TriangleSoup, grid: VoxelGrid) -> None:
        low_m, high_m = soup.corners[..., 2].min(), soup.corners[..., 2].max()
        firsts = range(0, int((high_m - low_m) / SLICE_M) + 2, _WINDOW)
        depth = firsts[-1] + 2 * _WINDOW  # so that no step leads from one column's top to the next one's foot
        found = []
        for first in firsts:
            columns, upward, downward = voxelise(soup, grid, low_m + (first + LEVEL - 1) * SLICE_M)
            flat = upward | downward  # the bumps of a scanned wall are no footholds
            tops = (roomy_tops(columns) & (flat | flat << np.uint64(1)) & span(1, _WINDOW)).ravel()
            while len(cells := np.flatnonzero(tops)):
                slices = highest(tops[cells])
                tops[cells] ^= np.uint64(1) << slices.astype(np.uint64)
                found.append(cells * depth + first + slices.astype(int) - 1)
        spots = np.sort(np.concatenate([np.zeros(0, int), *found]))
        self._cells = spots // depth
        self.heights_m = low_m + spots % depth * SLICE_M
        self._connected_components = _connected_components(spots, strides=(depth, depth * grid.shape[1]))

    def on(self, found: FloorMap, part: Mask) -> Mask:
        """Which spots are on a part of a map's floor."""
        gaps_m = self.heights_m - found.level_m - SLICE_M * found.rise.ravel()[self._cells]
        return part.ravel()[self._cells] & (np.abs(gaps_m) <= (STEP + 1) * SLICE_M)

    def joined_to(self, spots: Mask) -> Mask:
        """Which spots can be walked to from these."""
        return np.isin(self._connected_components, self._connected_components[spots])


def _connected_components(spots: NDArray[np.int64], strides: tuple[int, int]) -> NDArray[np.int32]:
    """A label for each of the sorted spots. A way climbs at most one riser in two cells."""

    def near(offset: int) -> tuple[Mask, NDArray[np.intp]]:
        places = np.minimum(np.searchsorted(spots, spots + offset - _RISER), len(spots) - 1)
        return np.abs(spots[places] - spots - offset) <= _RISER, places

    links = []
    for stride in strides:
        has_next, nexts = near(stride)
        (starts,) = np.nonzero(has_next & (near(2 * stride)[0] | near(-2 * stride)[0][nexts]))
        links.append([starts, nexts[starts]])
    ends = np.hstack(links)
    graph = scipy.sparse.coo_array(
        (np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(spots), len(spots))
    )
    labels: NDArray[np.int32] = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels
