"""Which cells of a ROS map are free, occupied and unknown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.importers.images import WHITE, MapImage
from hogwild_envs.scenes.importers.ros_yaml import MapSettings

Cells = NDArray[np.uint8]
Levels = NDArray[np.uint8]  # from black, 0, to white, 255
Mask = NDArray[np.bool_]
Notify = Callable[[str], None]
Losses = dict[str, int]  # how many free cells are left out for each cause

UNKNOWN, FREE, OCCUPIED = 0, 1, 2

# Scale and raw maps hold percentages. These are the thresholds that nav2's map saver applies to them.
_FREE_PERCENT = 25
_OCCUPIED_PERCENT = 65

_USUAL_UNKNOWN = range(203, 208)  # 205, give or take an editor's rounding
_GREY_STEP = 8  # levels closer than this are one shade
_MIN_SHADE_M2 = 1.0
_BAND_CELLS = 2**18


def classify(image: MapImage, settings: MapSettings, notify: Notify, losses: Losses) -> Cells:
    """[H, W] cells in the image's row order."""
    if settings.mode == "raw":
        percent = np.rint(np.arange(WHITE + 1) / 3)
        table = _table(percent <= _FREE_PERCENT, (percent >= _OCCUPIED_PERCENT) & (percent <= 100))
        return table[image.brightness]

    lightness = WHITE - image.brightness if settings.negate else image.brightness
    cells = _table_for(settings, notify)[lightness]
    if image.alpha is not None:
        # Until Jazzy, ROS averaged alpha into a trinary cell, which turns opaque unknown grey into floor.
        cells[image.alpha < (255 if settings.mode == "scale" else 128)] = UNKNOWN
    _forget_unknown_grey(cells, (lightness // 3).astype(np.uint8), settings, losses)
    return cells


def edge_share(mask: Mask) -> float:
    """The share of the image's outermost cells that are set."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def tally(labels: NDArray[np.integer], mask: Mask, length: int) -> NDArray[np.intp]:
    """How many set cells have each label. In bands, as `bincount` copies its input at 8 bytes a cell."""
    bands = np.array_split(np.arange(len(mask)), 1 + mask.size // max(_BAND_CELLS, length))
    return sum(
        (np.bincount(labels[rows][mask[rows]], minlength=length) for rows in bands), np.zeros(length, np.intp)
    )


def bounding_box(mask: Mask) -> tuple[slice, slice]:
    """The rows and columns that hold the set cells, of which there must be one."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _is_mask(settings: MapSettings) -> bool:
    """nav2's filter masks use these settings to pass every shade through as a percentage."""
    return (settings.mode, settings.free_thresh, settings.occupied_thresh) == ("scale", 0, 1)


def _table(free: Mask, occupied: Mask) -> Cells:
    return np.select([occupied, free], [OCCUPIED, FREE], UNKNOWN).astype(np.uint8)


def _table_for(settings: MapSettings, notify: Notify) -> Cells:
    """The state of a cell for each lightness."""
    occupancy = (WHITE - np.arange(WHITE + 1)) / WHITE
    low, high = settings.free_thresh, settings.occupied_thresh
    if settings.mode == "trinary" or low >= high:
        free = occupancy <= low
        return _table(free, (occupancy > high) | ((occupancy == high) & ~free) | (occupancy == 1))
    percent = 100 * (occupancy - low) / (high - low)
    if _is_mask(settings):
        notify("it looks like a speed or keep-out mask; only its dark cells are taken as obstacles")
        return _table(percent < _OCCUPIED_PERCENT, percent >= _OCCUPIED_PERCENT)
    return _table(percent <= _FREE_PERCENT, percent >= _OCCUPIED_PERCENT)


def _forget_unknown_grey(cells: Cells, levels: Levels, settings: MapSettings, losses: Losses) -> None:
    """Mark as unknown a flat grey that the thresholds call free, though the floor is lighter."""
    free = cells == FREE
    counts = tally(levels, free, 256)
    areas_m2 = counts * settings.resolution_m**2
    for grey in reversed(np.flatnonzero(counts).tolist()):
        usual = grey in _USUAL_UNKNOWN
        lighter_m2 = areas_m2[grey + _GREY_STEP :]
        if lighter_m2.sum() < _MIN_SHADE_M2 or not (usual or counts[grey] > 0.01 * counts.sum()):
            continue
        floor = grey + _GREY_STEP + int(lighter_m2.argmax())
        if usual or _lies_outside(free & (levels == grey), free & (levels == floor)):
            # Shades halfway to the floor are the grey's blur. A mask's darker ones are its zones.
            darkest = max(grey - _GREY_STEP, 0) if _is_mask(settings) else 0
            lightest = (grey + floor) // 2
            cells[free & (levels >= darkest) & (levels <= lightest)] = UNKNOWN
            commonest = darkest + int(counts[darkest : lightest + 1].argmax())
            cause = f"is taken as unknown, though the thresholds call grey {commonest} free"
            losses[cause] = int(counts[darkest : lightest + 1].sum())
            return


def _lies_outside(grey: Mask, floor: Mask) -> bool:
    """Whether the grey is a background, not the tint of a room."""
    if edge_share(grey) > max(0.1, edge_share(floor)):
        return True
    boxes = zip(bounding_box(grey), bounding_box(floor), strict=True)
    return all(outer.start < inner.start and inner.stop < outer.stop for outer, inner in boxes)
