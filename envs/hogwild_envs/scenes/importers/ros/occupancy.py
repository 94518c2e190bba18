"""Which cells of a ROS map are free, occupied and unknown, and which free ones are the building's floor."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from hogwild_envs.scenes.importers.outline import MIN_FLOOR_M2, Mask
from hogwild_envs.scenes.importers.ros.images import WHITE, MapImage
from hogwild_envs.scenes.importers.ros.map_yaml import MapSettings

Cells = NDArray[np.uint8]
Levels = NDArray[np.uint8]  # from black, 0, to white, 255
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

_SPECK_M2 = 0.025
_CRACK_M = 0.15  # narrower than any agent
_RAY_M = 0.75
_ENTRANCES_M = (1.5, 3.0)  # gaps in the outer wall to seal
_MIN_BUILDING_M2 = 6.0
_MIN_COURTYARD_M2 = 25.0
_MIN_ISLAND_SHARE = 0.02  # of the largest

_EIGHT_NEIGHBOURS = np.ones((3, 3), dtype=bool)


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


def without_white_outside(cells: Cells, cell_m: float, losses: Losses) -> Cells:
    """Mark as unknown the free space around a building that was drawn on a blank page."""
    free = cells == FREE
    if edge_share(free) < 0.15 or edge_share(cells == UNKNOWN) > 0.1:
        return cells
    result, kept_cells = cells, 0
    for entrance_m in _ENTRANCES_M:
        outside = _open_to_the_edge(free, _odd_cells(entrance_m, cell_m, at_least=3))
        if outside.sum() * cell_m**2 < MIN_FLOOR_M2:
            break
        # Sealing wider gaps also takes in recesses of the facade, so it has to win back whole rooms.
        inside_cells = int((free & ~outside).sum())
        if inside_cells > 1.25 * kept_cells and _surrounds_buildings(outside, free, cell_m):
            result, kept_cells = np.where(outside, np.uint8(UNKNOWN), cells), inside_cells
    if kept_cells:
        losses["is taken to lie outside the building"] = int(free.sum()) - kept_cells
    return result


def indoor_floor(cells: Cells, cell_m: float, losses: Losses) -> Mask:
    """The free cells without speckle, cracks, stray laser rays and small islands."""
    cells = np.pad(cells, 1, constant_values=UNKNOWN)
    occupied = cells == OCCUPIED
    free = (cells == FREE) | _unknown_specks(cells, cell_m)
    frontier = _frontier(free, occupied, cell_m)
    # Where walls are drawn in grey, every edge is a frontier and says nothing about rays.
    if (occupied & _grown(free, 5)).sum() >= 0.2 * frontier.sum():
        cause = "looks like stray laser rays, being narrow and bounded by unknown cells"
        free = _kept(free, _opened(~frontier, _odd_cells(_RAY_M, cell_m)), cause, losses)
    cause = f"is in gaps under {_CRACK_M:g} m wide"
    floor = _kept(free, _opened(free, _odd_cells(_CRACK_M, cell_m)), cause, losses)
    return _large_islands(floor, occupied, cell_m, losses)[1:-1, 1:-1]


def edge_share(mask: Mask) -> float:
    """The share of the image's outermost cells that are set."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def count_by_label(labels: NDArray[np.integer], mask: Mask, length: int) -> NDArray[np.intp]:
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
    counts = count_by_label(levels, free, 256)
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


def _kept(floor: Mask, keep: Mask, cause: str, losses: Losses) -> Mask:
    losses[cause] = int(np.count_nonzero(floor & ~keep))
    return floor & keep


def _odd_cells(length_m: float, cell_m: float, at_least: int = 1) -> int:
    """The largest odd number of cells within `length_m`; filters of odd size have a centre."""
    return max(2 * int((1.02 * length_m / cell_m - 1) // 2) + 1, at_least)


def _grown(mask: Mask, side: int) -> Mask:
    """`maximum_filter` with an odd side, in a tenth of the time."""
    grown, reach = mask.copy(), 0
    while step := min(reach + 1, side // 2 - reach):
        for lines in (grown, grown.T):
            lines[step:] |= lines[:-step]
            lines[:-step] |= lines[step:]
        reach += step
    return grown


def _opened(mask: Mask, side: int) -> Mask:
    """The cells of `mask` that a square lying wholly inside it can cover."""
    return _grown(~_grown(~mask, side), side)


def _open_to_the_edge(free: Mask, side: int) -> Mask:
    """Wide spaces that lie along the image's edge, as opposed to rooms that it cuts on one side."""
    centres = ~_grown(np.pad(~free, side), side)
    regions, _ = scipy.ndimage.label(centres)
    reached = _grown(regions == regions[0, 0], side)[side:-side, side:-side]
    spaces, count = scipy.ndimage.label(reached)
    edge = np.concatenate([spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]])
    contact = np.bincount(edge, minlength=count + 1)[1:]
    girth = [2 * sum(axis.stop - axis.start for axis in box) for box in scipy.ndimage.find_objects(spaces)]
    return np.append(False, contact >= 0.4 * np.array(girth))[spaces]


def _surrounds_buildings(outside: Mask, free: Mask, cell_m: float) -> bool:
    """Whether walled, mostly hollow shapes make up most of the rest, unlike an open arena's obstacles."""
    shapes, count = scipy.ndimage.label(~outside, _EIGHT_NEIGHBOURS)
    sizes = count_by_label(shapes, ~outside, count + 1)
    # Nooks in a rough or slanted facade are free too, but they are not rooms.
    spaces, space_count = scipy.ndimage.label(free & ~outside)
    is_room = count_by_label(spaces, spaces > 0, space_count + 1) * cell_m**2 >= MIN_FLOOR_M2
    rooms = is_room[spaces]
    hollows = count_by_label(shapes, rooms, count + 1)
    is_building = hollows >= np.maximum(0.5 * sizes, _MIN_BUILDING_M2 / cell_m**2)
    if sizes[is_building].sum() <= 0.5 * sizes.sum():
        return False
    rim = is_building[shapes] & _grown(outside, 3)
    return bool((rim & rooms).sum() <= 0.3 * rim.sum())  # rows of shelves have a more open rim


def _unknown_specks(cells: Cells, cell_m: float) -> Mask:
    """Small unknown patches with free cells all around: gaps between laser rays, not obstacles."""
    blocked = cells != FREE
    patches, count = scipy.ndimage.label(blocked, _EIGHT_NEIGHBOURS)
    is_speck = count_by_label(patches, blocked, count + 1) * cell_m**2 <= _SPECK_M2
    is_speck[patches[cells == OCCUPIED]] = False
    is_speck[0] = False
    return is_speck[patches]


def _frontier(free: Mask, occupied: Mask, cell_m: float) -> Mask:
    """Cells of the outside or a courtyard, both unknown, that meet free space with no wall near."""
    unknown = ~free & ~occupied
    regions, count = scipy.ndimage.label(unknown, _EIGHT_NEIGHBOURS)
    is_outdoors = count_by_label(regions, unknown, count + 1) * cell_m**2 >= _MIN_COURTYARD_M2
    is_outdoors[regions[0, 0]] = True  # the padding
    return is_outdoors[regions] & _grown(free, 3) & ~_grown(occupied, 5)


def _large_islands(floor: Mask, occupied: Mask, cell_m: float, losses: Losses) -> Mask:
    """The largest island, and any other that is a fair size and has walls."""
    islands, count = scipy.ndimage.label(floor)
    if count == 0:
        return floor
    sizes = count_by_label(islands, floor, count + 1)
    shore = floor & _grown(~floor, 3)
    shore_cells = np.bincount(islands[shore], minlength=count + 1)
    walled_cells = np.bincount(islands[shore & _grown(occupied, 7)], minlength=count + 1)
    walled_share = walled_cells / np.maximum(shore_cells, 1)
    largest = sizes.argmax()
    is_large = sizes >= max(MIN_FLOOR_M2 / cell_m**2, _MIN_ISLAND_SHARE * sizes[largest])
    is_large[largest] = True
    keep = is_large & (walled_share >= 0.7 * walled_share[largest])
    losses["is in small pieces that are cut off from the main floor"] = int(sizes[~is_large].sum())
    losses["is cut off from the main floor and has few walls"] = int(sizes[is_large & ~keep].sum())
    return keep[islands]
