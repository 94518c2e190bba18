"""All the ground of a mesh, at any height, and which of it steps and ramps join."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hogwild_envs.scenes.importers.mesh.survey import STANDING, STEP, Survey, roomy_tops
from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, SLICE_M, Grid, Soup, highest, span, voxelise
from hogwild_envs.scenes.importers.occupancy import Mask

_WINDOW = 62 - STANDING  # the slices of a column whose headroom it also holds
_RISER = 5  # in slices: the steep stairs of a model show a way up, even if no agent could take it


class Ground:
    """Spots with room to stand. Each is a cell of the grid and a slice of height."""

    def __init__(self, soup: Soup, grid: Grid) -> None:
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
        self._networks = _networks(spots, strides=(depth, depth * grid.shape[1]))

    def on(self, found: Survey, part: Mask) -> Mask:
        """Which spots are on a part of a survey's floor."""
        gaps_m = self.heights_m - found.level_m - SLICE_M * found.rise.ravel()[self._cells]
        return part.ravel()[self._cells] & (np.abs(gaps_m) <= (STEP + 1) * SLICE_M)

    def joined_to(self, spots: Mask) -> Mask:
        """Which spots can be walked to from these."""
        return np.isin(self._networks, self._networks[spots])


def _networks(spots: NDArray[np.int64], strides: tuple[int, int]) -> NDArray[np.int32]:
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
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(spots), len(spots)))
    labels: NDArray[np.int32] = sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels
