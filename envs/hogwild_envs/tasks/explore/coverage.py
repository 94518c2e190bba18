"""What each agent has really seen and where it has really been, for exploration's rewards and metrics.

The counts come from true poses and noiseless depths. The agent's own map would grow as its odometry drifts.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.sim.bundle import DoubleRows, Doubles, Flags, Ints, SingleRows, lean_kernel
from hogwild_envs.sim.grid import (
    CELL_M,
    FieldOfView,
    TiledGrids,
    cells_in_view,
    check_views,
    erase,
    new_field_of_view,
    new_grids,
    tile_at,
    with_room,
    within_tile,
)
from hogwild_envs.sim.mapping import RANGE_M
from hogwild_envs.sim.rays import Fan, scan_fan
from hogwild_envs.tasks.core.rules import Rules

REWARD_TERMS = ("area", "coverage", "novelty")
RAYS = 64  # cast for the counts alone, so that no score depends on the agent's sensors
LIMIT_M = RANGE_M + 0.01  # of their depths: just beyond the range, where nothing is a hit
NOVELTY_CELL_M = 0.5
GRIDS_PER_ROW = 2  # for each row: the cells seen, and the places visited
MAX_VIEWS = 4095  # of one cell; later ones are not counted
VIEW_REWARDS = np.append(0, np.arange(1, MAX_VIEWS + 1) ** -0.5)  # 1/√n for the nth view of a cell
_VIEW_BITS = 12  # above them, a cell holds the last frame that showed it


class CoverageGrid:
    """Counts how often each agent has seen each cell, and how often it has stood in each square.

    `terms` holds each row's rewards for its latest view, and `area_m2` the total seen.
    """

    def __init__(self, rows: int, *, hfov_deg: float) -> None:
        self._hfov_deg = hfov_deg
        self._grids, self._fov = new_grids(GRIDS_PER_ROW * rows), new_field_of_view(1, hfov_deg, RANGE_M)
        self._frames, self._cells = np.zeros((2, rows), np.int64)
        self._terms = np.zeros((len(REWARD_TERMS), rows))

    @property
    def terms(self) -> dict[str, Doubles]:
        return dict(zip(REWARD_TERMS, self._terms, strict=True))

    @property
    def area_m2(self) -> Doubles:
        return self._cells / round(CELL_M**-2)

    def clear(self, rows: ArrayLike) -> None:
        chosen = np.ascontiguousarray(rows, np.bool_).reshape(len(self._frames))
        erase(self._grids, chosen)
        self._frames[chosen] = self._cells[chosen] = 0

    def update(self, depths_m: ArrayLike, poses: ArrayLike, rows: ArrayLike) -> None:
        """Count a view for the flagged `rows`. The arguments are those of `Mapper.update`."""
        depths, where = np.ascontiguousarray(depths_m, np.float32), np.ascontiguousarray(poses, np.float64)
        chosen = np.ascontiguousarray(rows, np.bool_)
        check_views(depths, where, chosen, len(self._frames))
        if depths.shape[1] != len(self._fov.slopes):
            self._fov = new_field_of_view(depths.shape[1], self._hfov_deg, RANGE_M)
        row, tallies = 0, (self._frames, self._cells, self._terms, VIEW_REWARDS)
        while row < len(chosen):
            self._grids = with_room(self._grids, self._fov.tiles + 1)
            row = _update(self._grids, self._fov, depths, where, chosen, row, *tallies)


@lean_kernel
def count_view(
    grids: TiledGrids, fov: FieldOfView, grid: int, spans: int, hits: int, frame: int, view_rewards: Doubles
) -> tuple[int, float]:
    """Count the cells that `cells_in_view` has listed. Returns how many are new, and their mean reward."""
    tiles, stamp = grids.tiles, (frame << _VIEW_BITS) & 0xFFFFFFFF
    visible, new, total = 0, 0, 0.0
    for span in range(spans):
        j, first = np.int64(fov.spans[span, 0]), np.int64(fov.spans[span, 1])
        tile, start = tile_at(grids, grid, first, j), within_tile(first, j)
        visible += fov.spans[span, 2] - first
        for k in range(fov.spans[span, 2] - first):
            views = min((tiles[tile, start + np.uint64(k)] & MAX_VIEWS) + 1, MAX_VIEWS)
            tiles[tile, start + np.uint64(k)] = stamp | views
            new, total = new + (views == 1), total + view_rewards[np.uint64(views)]
    for hit in range(hits):
        i, j = np.int64(fov.hits[hit, 0]), np.int64(fov.hits[hit, 1])
        tile, cell = tile_at(grids, grid, i, j), within_tile(i, j)
        views = tiles[tile, cell] & MAX_VIEWS
        if not views or tiles[tile, cell] != stamp | views:
            views = min(views + 1, MAX_VIEWS)
            tiles[tile, cell] = stamp | views
            visible, new, total = visible + 1, new + (views == 1), total + view_rewards[np.uint64(views)]
    return new, total / max(visible, 1)


@lean_kernel
def _update(
    grids: TiledGrids,
    fov: FieldOfView,
    depths_m: SingleRows,
    poses: DoubleRows,
    rows: Flags,
    first_row: int,
    frames: Ints,
    cells: Ints,
    terms: DoubleRows,
    view_rewards: Doubles,
) -> int:
    """Returns the row at which the grids ran out of room, or else the number of rows."""
    for row in range(first_row, len(rows)):
        if not rows[row]:
            continue
        if grids.spare[0] <= fov.tiles:
            return row
        spans, hits = cells_in_view(fov, depths_m[row], poses[row])
        new, coverage = count_view(grids, fov, GRIDS_PER_ROW * row, spans, hits, frames[row], view_rewards)
        i, j = math.floor(poses[row, 0] / NOVELTY_CELL_M), math.floor(poses[row, 1] / NOVELTY_CELL_M)
        tile, place = tile_at(grids, GRIDS_PER_ROW * row + 1, i, j), within_tile(i, j)
        grids.tiles[tile, place] += 1
        terms[0, row], terms[1, row] = new * CELL_M**2, coverage
        terms[2, row] = 1 / math.sqrt(grids.tiles[tile, place])
        frames[row] += 1
        cells[row] += new
    return len(rows)


def coverage_fan(hfov_deg: float) -> Fan:
    return scan_fan(RAYS, hfov_deg, LIMIT_M)


class CoverageTracker:
    """An `Observer` that keeps a `CoverageGrid` for the agents of any navigation task.

    `terms` holds the rewards of the latest step, and a restart leaves them as they are.
    """

    def __init__(self, task: Rules) -> None:
        size = len(task.batch.done)
        self._depths_m, self._poses = np.zeros((size, RAYS), np.float32), np.zeros((size, 3))
        self._read = task.depth_rows(RAYS, LIMIT_M)
        self.grid = CoverageGrid(size, hfov_deg=task.config.hfov_deg)
        self.terms = {name: np.zeros(size) for name in REWARD_TERMS}

    def began(self, rows: Flags) -> None:
        self.grid.clear(rows)
        self._look(rows)

    def stepped(self, rows: Flags) -> None:
        self._look(rows)
        for name, values in self.grid.terms.items():
            np.multiply(values, rows, out=self.terms[name])

    def _look(self, rows: Flags) -> None:
        self._read(rows, self._depths_m, self._poses)
        self.grid.update(self._depths_m, self._poses, rows)
