"""Which cells of a ROS map are free, occupied and unknown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.importers.images import WHITE, MapImage
from hogwild_envs.scenes.importers.ros_yaml import MapSettings

Cells = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Notify = Callable[[str], None]

UNKNOWN, FREE, OCCUPIED = 0, 1, 2

# Scale and raw maps hold percentages. These are the thresholds that nav2's map saver applies to them.
_FREE_PERCENT = 25
_OCCUPIED_PERCENT = 65

_USUAL_UNKNOWN = range(203, 208)  # 205, give or take an editor's rounding
_GREY_STEP = 8  # levels closer than this are one shade
_MIN_LIGHTER_M2 = 1.0


def classify(image: MapImage, settings: MapSettings, notify: Notify) -> Cells:
    """[H, W] cells in the image's row order."""
    if settings.mode == "raw":
        percent = np.rint(np.arange(WHITE + 1) / 3)
        table = _table(percent <= _FREE_PERCENT, (percent >= _OCCUPIED_PERCENT) & (percent <= 100))
        return table[image.brightness]

    lightness = WHITE - image.brightness if settings.negate else image.brightness
    cells = _table_for(settings, notify)[lightness]
    if image.alpha is not None:
        # ROS averages alpha into a trinary cell, which turns opaque unknown grey into floor.
        cells[image.alpha < (255 if settings.mode == "scale" else 128)] = UNKNOWN
    _forget_unknown_grey(cells, (lightness // 3).astype(np.uint8), settings.resolution_m, notify)
    return cells


def edge_share(mask: Mask) -> float:
    """The share of the image's outermost cells that are set."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def bounding_box(mask: Mask) -> tuple[slice, slice]:
    """The rows and columns that hold the set cells, of which there must be one."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _table(free: Mask, occupied: Mask) -> Cells:
    return np.select([occupied, free], [OCCUPIED, FREE], UNKNOWN).astype(np.uint8)


def _table_for(settings: MapSettings, notify: Notify) -> Cells:
    """The state of a cell for each lightness."""
    occupancy = (WHITE - np.arange(WHITE + 1)) / WHITE
    low, high = settings.free_thresh, settings.occupied_thresh
    if settings.mode == "trinary" or low >= high:
        return _table(occupancy < low, (occupancy > high) | (occupancy == 1))
    percent = 100 * (occupancy - low) / (high - low)
    if (low, high) == (0, 1):
        notify("it looks like a speed or keep-out mask; only its dark cells are taken as obstacles")
        return _table(percent < _OCCUPIED_PERCENT, percent >= _OCCUPIED_PERCENT)
    return _table(percent <= _FREE_PERCENT, percent >= _OCCUPIED_PERCENT)


def _forget_unknown_grey(cells: Cells, levels: NDArray[np.uint8], cell_m: float, notify: Notify) -> None:
    """Mark as unknown a flat grey that the thresholds call free, though the floor is lighter."""
    free = cells == FREE
    counts = np.bincount(levels[free], minlength=256)
    for grey in map(int, np.argsort(-counts, kind="stable")):
        usual = grey in _USUAL_UNKNOWN
        if counts[grey] <= (0 if usual else 0.01 * counts.sum()):
            continue
        lighter = counts[grey + _GREY_STEP :]
        if lighter.sum() * cell_m**2 < _MIN_LIGHTER_M2:
            continue
        floor = grey + _GREY_STEP + int(lighter.argmax())
        halfway = (grey + floor) // 2
        if not usual and not _lies_outside(free & (levels == grey), free & (levels == floor)):
            continue
        # Darker flat shades, such as a mask's speed zones, are not the unknown grey or its blur.
        doomed = np.arange(256) <= halfway
        doomed[: max(grey - 2 * _GREY_STEP + 3, 0)] = False
        cells[free & doomed[levels]] = UNKNOWN
        if counts[grey] * cell_m**2 >= _MIN_LIGHTER_M2:
            notify(f"its thresholds call grey {grey} free, but it is taken as unknown; the floor is {floor}")
        return


def _lies_outside(grey: Mask, floor: Mask) -> bool:
    """Whether the grey is a background, not the tint of a room."""
    if edge_share(grey) > max(0.1, edge_share(floor)):
        return True
    boxes = zip(bounding_box(grey), bounding_box(floor), strict=True)
    return all(outer.start < inner.start and inner.stop < outer.stop for outer, inner in boxes)
