"""A floor for a building that was drawn as walls alone."""

import numpy as np
import scipy
import shapely

from hogwild_envs.scenes.importers.mesh.voxels import (
    LEVEL,
    SLICE_M,
    Columns,
    TriangleSoup,
    VoxelGrid,
    span,
    voxelise,
)
from hogwild_envs.scenes.importers.mesh.walkable import CRAWLING, REACH, STEP, TALL, walls_around
from hogwild_envs.scenes.importers.outline import Mask, simplified, trace
from hogwild_envs.scenes.scene import Floats

_DOORWAY_M = 2.0  # the widest gap in an outer wall that still counts as closed
_WALL_M = 0.6  # the thickest outer wall
_HALF_LEVEL = 33  # in slices: a deck this low is the next floor of a split level, and no ceiling


def missing_floor_m(soup: TriangleSoup) -> float | None:
    """The height at which the walls stand, if there is no floor between them."""
    foot_m = _foot_m(soup)
    if foot_m is None:
        return None
    grid = VoxelGrid.rough(*soup.bounds())
    columns, upward, downward = voxelise(soup, grid, foot_m)
    upright = columns & ~(upward | downward)
    inside = _enclosed(upright, grid)
    is_clear = inside & ~_low_walls(upright)
    rooms, _ = scipy.ndimage.label(is_clear)
    rooms[~scipy.ndimage.minimum_filter(is_clear, grid.cells(_WALL_M))] = (
        0  # which leaves nothing inside walls
    )
    cells = np.maximum(np.bincount(rooms.ravel())[1:], 1)
    if not len(cells):
        return None

    def shares(mask: Mask) -> Floats:
        return np.bincount(rooms.ravel(), mask.ravel())[1:] / cells

    largest, floored = cells.argmax(), shares(upward & span(LEVEL - REACH, LEVEL + STEP) != 0)
    edge = (rooms == largest + 1) & ~scipy.ndimage.binary_erosion(rooms == largest + 1)
    flat = upward | downward
    flat_share = shares(flat & span(0, LEVEL + TALL) != 0)[largest]  # a floor may lie above foundations
    reaches_walls = (flat[edge] & span(0, LEVEL + _HALF_LEVEL) != 0).mean() > 0.6  # as a rug does not
    is_courtyard = (
        scipy.ndimage.minimum_filter(inside, grid.cells(4 * _WALL_M), mode="constant")[edge].mean() > 0.4
    )
    has_floor = flat_share > (0.25 if reaches_walls else 0.9) or (
        is_courtyard and cells[floored > 0.8].sum() > 0.15 * cells[largest]
    )
    # A plinth that is open below is empty, and things stand on top of it.
    middle = upright[scipy.ndimage.minimum_filter(inside, grid.cells(2 * _WALL_M))]
    is_plinth = middle.any() and not (middle & span(LEVEL, LEVEL + TALL)).any()
    return None if has_floor or is_plinth else foot_m


def with_floor(soup: TriangleSoup, grid: VoxelGrid, level_m: float) -> TriangleSoup:
    """The mesh, and a floor that faces up under all that its walls enclose."""
    columns, upward, downward = voxelise(soup, grid, level_m)
    outline = simplified(trace(_enclosed(columns & ~(upward | downward), grid)), 1.01)
    pieces = shapely.constrained_delaunay_triangles(outline.buffer(-0.5, join_style="mitre"))
    cells = shapely.get_coordinates(shapely.orient_polygons(shapely.get_parts(pieces))).reshape(-1, 4, 2)
    floor = np.insert(grid.to_metres(cells[:, :3]), 2, level_m, axis=2)
    return TriangleSoup.of(np.concatenate([soup.corners, floor]))


def _foot_m(soup: TriangleSoup) -> float | None:
    """The lowest height that cuts through a quarter as much wall as any other does."""
    heights_m = soup.corners[:, :, 2]
    bottoms_m, tops_m = heights_m.min(axis=1), heights_m.max(axis=1)
    is_wall = (np.abs(soup.normals[:, 2]) < 0.5) & (tops_m > bottoms_m)
    if not is_wall.any():
        return None
    bottoms_m, tops_m = bottoms_m[is_wall], tops_m[is_wall]
    lengths_m = soup.areas_m2[is_wall] / (tops_m - bottoms_m)
    firsts, lasts = (
        np.ceil((ends_m - bottoms_m.min()) / SLICE_M).astype(int) for ends_m in (bottoms_m, tops_m)
    )
    cut_m = np.cumsum(np.bincount(firsts, lengths_m, lasts.max() + 1) - np.bincount(lasts, lengths_m))
    is_first = firsts == np.argmax(cut_m >= cut_m.max() / 4)
    return float(np.average(bottoms_m[is_first], weights=lengths_m[is_first]))


def _enclosed(upright: Columns, grid: VoxelGrid) -> Mask:
    """The walls and what lies within them."""
    walls, size = upright & span(LEVEL + STEP + 1, 62) != 0, grid.cells(_DOORWAY_M)
    closed = scipy.ndimage.binary_fill_holes(scipy.ndimage.maximum_filter(np.pad(walls, size), size))
    inside: Mask = scipy.ndimage.minimum_filter(closed, size)[size:-size, size:-size]
    three_sided = walls_around(walls) >= 3
    is_open = np.count_nonzero(three_sided & ~inside) > np.count_nonzero(inside)  # as a film set is
    return inside | three_sided if is_open else inside & ~_recesses(inside, _low_walls(upright), size)


def _recesses(inside: Mask, walls: Mask, doorway: int) -> Mask:
    """Spaces that open only outwards, and are no wider than a `doorway` of so many cells."""
    spaces, count = scipy.ndimage.label(inside & ~walls)
    is_recess = np.bincount(spaces[scipy.ndimage.binary_dilation(~inside)], minlength=count + 1) > 0
    is_recess[spaces[scipy.ndimage.minimum_filter(spaces > 0, doorway)]] = False
    is_recess[0] = is_recess[np.bincount(spaces[spaces > 0], minlength=1).argmax()] = False
    return is_recess[spaces]


def _low_walls(upright: Columns) -> Mask:
    return upright & span(LEVEL + STEP + 1, LEVEL + CRAWLING) != 0
