"""Which of a mesh's level surfaces are floors, and not ceilings, roofs, tables or ramps."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from hogwild_envs.scenes.importers.mesh.survey import CRAWLING, REACH, STANDING, STEP, Survey, survey
from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, SLICE_M, Grid, Soup, span
from hogwild_envs.scenes.importers.occupancy import Mask
from hogwild_envs.scenes.importers.outline import MIN_FLOOR_M2

MAX_LEVELS = 200  # heights that are examined

_ROUGH_CELL_M, _ROUGH_CELLS = 0.1, 250_000
_FINE_CELL_M, _FINE_CELLS = 0.02, 1_000_000
_FLAT = np.cos(np.radians(25))  # generous, because the triangles of a scanned floor wobble
_BIN_M = 0.025
_PEAK_BINS = 5
_APART_M = 0.14  # the faces of a slab this thick are separate levels
_MIN_STOREY_M2 = 4.0  # beside a larger one
_MAX_FURNITURE_M2 = 12.0
_TALLEST_BED_M = 1.7
_SURROUNDINGS_M = 3.0  # kept around a floor, to be seen


def find_storeys(soup: Soup, most_levels: int = MAX_LEVELS) -> list[Survey]:
    """A rough survey of each storey of an upright mesh, the largest first."""
    levels = _levels(soup)[:most_levels]
    if not levels:
        return []
    plan = soup.corners.reshape(-1, 3)
    low, high = (np.array([bound(plan[:, 0]), bound(plan[:, 1])]) for bound in (np.min, np.max))
    grid = Grid.around(low, high, finest_m=_ROUGH_CELL_M, most_cells=_ROUGH_CELLS)
    surveys = [found for level_m in levels if (found := survey(soup, grid, level_m))]
    surveys = [
        _keeping(found, [part for part in _islands(found) if _is_level(found, part)]) for found in surveys
    ]
    surveys = [found for found in surveys if found.floor.any()]
    if not surveys:
        return []
    bottom = min(surveys, key=lambda found: found.level_m)

    storeys: list[Survey] = []
    for found in sorted(surveys, key=lambda found: -np.count_nonzero(found.floor & (found.rise == 0))):
        kept = [
            part
            for part in _islands(found)
            if not any(_is_part_of(found, part, storey) for storey in storeys)
            if found is bottom or _is_lived_on(found, part, surveys, storeys)
        ]
        if max(map(found.area_m2, kept), default=0) >= (_MIN_STOREY_M2 if storeys else MIN_FLOOR_M2):
            storeys.append(_keeping(found, kept))
    return storeys


def in_detail(soup: Soup, rough: Survey) -> Survey | None:
    """The same storey on a fine grid."""
    rows, columns = np.nonzero(rough.floor)
    cells = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]])
    low, high = rough.grid.to_metres(cells)
    first, last = rough.grid.to_metres(np.array([(0, 0), rough.grid.shape[::-1]]))
    low, high = np.maximum(low - _SURROUNDINGS_M, first), np.minimum(high + _SURROUNDINGS_M, last)
    fine = survey(soup, Grid.around(low, high, finest_m=_FINE_CELL_M, most_cells=_FINE_CELLS), rough.level_m)
    if fine is None:
        return None
    middles = rough.grid.to_metres(np.column_stack([columns, rows]).astype(np.float64) + 0.5)
    x, y = ((middles - (fine.grid.x, fine.grid.y)) / fine.grid.cell_m).astype(int).T
    parts, count = ndimage.label(fine.floor)
    shared_m2 = np.bincount(parts[y, x], minlength=count + 1) * rough.grid.cell_m**2
    shared_m2[0] = 0
    largest = shared_m2.argmax()
    # The floor runs on under solids, whose own bottoms face the other way.
    facing = np.abs(
        np.bincount(parts.ravel(), fine.facing.ravel()) / np.maximum(np.bincount(parts.ravel()), 1)
    )
    is_kept = (shared_m2 >= _MIN_STOREY_M2) & (facing >= facing[largest] - 0.7)
    is_kept[largest] = True
    return dataclasses.replace(fine, floor=is_kept[parts]) if largest else None


def _levels(soup: Soup) -> list[float]:
    """The heights at which level surface gathers, from the most to the least."""
    is_flat = np.abs(soup.normals[:, 2]) > _FLAT
    if not is_flat.any():
        return []
    heights_m, areas_m2 = soup.corners[is_flat, :, 2].sum(axis=1) / 3, soup.areas_m2[is_flat]
    bins = ((heights_m - heights_m.min()) / _BIN_M).astype(int)
    totals_m2 = np.bincount(bins, areas_m2)
    near_m2 = ndimage.convolve1d(totals_m2, np.ones(_PEAK_BINS), mode="constant")
    # A ramp spreads its area evenly, so a floor has to stand out from the heights around it.
    usual_m2 = _PEAK_BINS * ndimage.percentile_filter(totals_m2, 30, 8 * _PEAK_BINS, mode="constant")
    levels: list[float] = []
    for peak in np.lexsort((-totals_m2, -near_m2.round(3))):
        if near_m2[peak] < MIN_FLOOR_M2 or len(levels) == MAX_LEVELS:
            break
        middle_m = heights_m.min() + (peak + 0.5) * _BIN_M
        if near_m2[peak] > 2 * usual_m2[peak] and all(abs(middle_m - other) > _APART_M for other in levels):
            is_near = np.abs(bins - peak) <= _PEAK_BINS // 2
            order = np.argsort(heights_m[is_near])
            cumulative = np.cumsum(areas_m2[is_near][order])
            levels.append(float(heights_m[is_near][order][np.searchsorted(cumulative, cumulative[-1] / 2)]))
    return levels


def _islands(found: Survey) -> Iterator[Mask]:
    parts, _ = ndimage.label(found.floor)
    areas_m2 = np.bincount(parts.ravel())[1:] * found.grid.cell_m**2
    return (parts == label for label in np.flatnonzero(areas_m2 >= MIN_FLOOR_M2) + 1)


def _keeping(found: Survey, parts: list[Mask]) -> Survey:
    return dataclasses.replace(found, floor=np.logical_or.reduce([np.zeros_like(found.floor), *parts]))


def _is_level(found: Survey, part: Mask) -> bool:
    level_m2 = found.area_m2(part & found.roomy & (np.abs(found.rise) <= 1))
    return level_m2 >= max(MIN_FLOOR_M2 / 2, 0.25 * found.area_m2(part & found.roomy))


def _is_part_of(found: Survey, part: Mask, storey: Survey) -> bool:
    gaps_m = found.level_m - storey.level_m + SLICE_M * (found.rise[part] - storey.rise[part])
    return bool(np.mean(storey.floor[part] & (np.abs(gaps_m) <= (STEP + 1) * SLICE_M)) > 0.7)


def _is_lived_on(found: Survey, part: Mask, surveys: list[Survey], larger: list[Survey]) -> bool:
    """Tells a floor from the top of furniture or of a roof."""
    bottom = min(surveys, key=lambda other: other.level_m)  # shows which way floors face
    rim = ndimage.binary_dilation(part) & ~part
    is_walled = np.mean(found.solid[rim] & span(LEVEL + STEP + 1, LEVEL + CRAWLING) != 0) > 0.6
    if not is_walled and found.facing[part].mean() * bottom.facing[bottom.floor].mean() < -0.5:
        return False  # a ceiling
    if (found.rise[part & found.roomy] <= 2 - REACH).any():
        return True  # steps or a ramp lead up to it
    if found.area_m2(part) < _MAX_FURNITURE_M2:
        return bool(is_walled) and not any(
            0 < found.level_m - other.level_m < _TALLEST_BED_M for other in larger
        )
    lower = (other for other in surveys if other.level_m < found.level_m - STANDING * SLICE_M)
    if not larger and all(other.floor[part].mean() < 0.1 for other in lower):
        return True  # open ground on a thick base: a roof has a floor under it
    return bool(is_walled or found.beneath[part].mean() < 0.5 or found.covered[part].mean() > 0.5)
