"""A mesh's storeys: the heights at which it has level ground, and the floor at each."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy

from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, SLICE_M, TriangleSoup, VoxelGrid, span
from hogwild_envs.scenes.importers.mesh.walkable import (
    CRAWLING,
    REACH,
    STANDING,
    STEP,
    TALL,
    FloorMap,
    StandingSpots,
    map_floor,
    walls_around,
)
from hogwild_envs.scenes.importers.outline import MIN_FLOOR_M2, Mask

MAX_LEVELS = 200  # heights that are examined

_FLAT = np.cos(np.radians(25))  # generous, because the triangles of a scanned floor wobble
_BIN_M = 0.025
_PEAK_BINS = 5
_APART_M = 0.14  # the faces of a slab this thick are separate levels
_MIN_STOREY_M2 = 4.0  # beside a larger one
_PASSAGE_M = 0.5  # anything narrower is the inside of a wall
_SURROUNDINGS_M = 3.0  # kept around a floor, to be seen

_SMALL = f"is in separate pieces of under {_MIN_STOREY_M2:g} m²"
_LOFT = "is a loft or platform that no steps lead to"
_SLOPING = "is stairs, ramps or other ground over 0.5 m above or below the floor"

_ROOM_M2 = 6.0  # more than any bed
_LANDING_M2 = 8.0
_HALL_M2 = 12.0  # more than the top of a cupboard
_TERRACE_M2 = 40.0  # more than any table
_TALLEST_BED_M = 1.7
_WALKWAY_M = 0.9  # wider than the top of a wall
_ROOM_WIDTH_M = 1.5  # wider than a counter or a shelf
_HALL_WIDTH_M = 2.7  # wider than a bed or a rack
_PARTITION_M = 0.5  # thicker than any


def find_storeys(soup: TriangleSoup) -> list[FloorMap]:
    """A rough floor map of each storey of an upright mesh, the largest first."""
    patches = _level_patches(soup, MAX_LEVELS)
    if not patches:
        return []
    ground = StandingSpots(soup, patches[0].floor_map.grid)
    floors = [patch for patch in patches if patch.is_floor()]
    is_reached = ground.joined_to(
        np.logical_or.reduce([ground.on(one.floor_map, one.part) for one in floors])
    )
    unreached = []
    for patch in (patch for patch in patches if patch not in floors):
        if 2 * np.count_nonzero(is_reached[spots := ground.on(patch.floor_map, patch.part)]) <= spots.sum():
            unreached.append(patch)
        elif patch.is_floor_if_reached():
            floors.append(patch)
    storeys = _as_storeys(floors)

    is_kept = np.logical_or.reduce([ground.on(storey, storey.floor) for storey in storeys])
    causes = [(_SLOPING, ground.joined_to(is_kept))]
    causes += [(_SMALL, ground.on(one.floor_map, one.part)) for one in floors]
    causes += [(_LOFT, ground.on(one.floor_map, one.part)) for one in unreached if one.is_loft()]
    return _with_left_out(storeys, ground, is_kept, causes)


def obvious_storeys(soup: TriangleSoup, most_levels: int) -> list[FloorMap]:
    """Quicker than `find_storeys`: only the storeys that count as such whether or not steps lead to them."""
    return _as_storeys([patch for patch in _level_patches(soup, most_levels) if patch.is_floor()])


def on_fine_grid(soup: TriangleSoup, rough: FloorMap) -> FloorMap | None:
    """The same storey on a fine grid."""
    rows, columns = np.nonzero(rough.floor)
    cells = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]])
    low, high = rough.grid.to_metres(cells)
    first, last = rough.grid.to_metres(np.array([(0, 0), rough.grid.shape[::-1]]))
    low, high = np.maximum(low - _SURROUNDINGS_M, first), np.minimum(high + _SURROUNDINGS_M, last)
    fine = map_floor(soup, VoxelGrid.fine(low, high), rough.level_m)
    if fine is None:
        return None
    middles = rough.grid.to_metres(np.column_stack([columns, rows]).astype(np.float64) + 0.5)
    x, y = ((middles - (fine.grid.x, fine.grid.y)) / fine.grid.cell_m).astype(int).T
    parts, count = scipy.ndimage.label(fine.floor)
    shared_m2 = np.bincount(parts[y, x], minlength=count + 1) * rough.grid.cell_m**2
    shared_m2[0] = 0
    largest = shared_m2.argmax()
    if not largest:
        return None
    # The floor runs on under solids, whose own bottoms face the other way.
    cells = np.maximum(np.bincount(parts.ravel()), 1)
    facing = np.abs(np.bincount(parts.ravel(), fine.facing.ravel()) / cells)
    passable = parts[scipy.ndimage.minimum_filter(fine.floor, fine.grid.cells(_PASSAGE_M)) & fine.roomy]
    is_free = (facing >= facing[largest] - 0.7) & (np.bincount(passable, minlength=count + 1) > 0)
    areas_m2 = cells * fine.grid.cell_m**2
    is_kept = is_free & (shared_m2 > areas_m2 / 4) & (areas_m2 >= _MIN_STOREY_M2)
    is_kept[largest] = True
    left_out = defaultdict(float, rough.left_out)
    left_out[_SMALL] += areas_m2[is_free & ~is_kept & (areas_m2 < _MIN_STOREY_M2)].sum()
    return dataclasses.replace(fine, floor=is_kept[parts], left_out=left_out)


class FloorPatch:
    """A connected `part` of the floor of one of the `floor_maps`, which share a grid.

    It decides whether that level ground is a floor, or the top of furniture, of a wall or of a building.
    """

    def __init__(self, floor_map: FloorMap, part: Mask, floor_maps: Sequence[FloorMap]) -> None:
        self.floor_map, self.part = floor_map, part
        self.level_m2 = floor_map.area_m2(part & (np.abs(floor_map.rise) <= 1))
        self._floor_maps = floor_maps
        self._lower = [other for other in floor_maps if other.level_m < floor_map.level_m]

    def is_floor(self) -> bool:
        """Whether it counts as a floor even if nothing leads to it."""
        if not self._lower:
            return True
        if not self._is_wide(_WALKWAY_M) or self._is_ceiling or self._is_landing or self._fills_niche:
            return False
        if self._is_low:
            return self._could_be_room and bool(self._solid(CRAWLING, STANDING)[self._rim].mean() > 0.6)
        if self._is_under_eaves or self._is_top_of_block or self._is_shed_on_roof:
            return False
        return self._is_room or (self.level_m2 >= _HALL_M2 and (self._is_open_ground or self._is_gallery))

    def is_floor_if_reached(self) -> bool:
        """Whether it counts as a floor when steps or a ramp lead to it from another."""
        if self._is_ceiling or self._is_landing:
            return False
        return self._could_be_room if self._is_low else self._is_wide(_WALKWAY_M)

    def is_loft(self) -> bool:
        """Whether it is a loft, which is worth a warning if left out, unlike a roof or a table top."""
        is_free = self._could_be_room and self._is_sheltered and self._has_room_below
        return is_free and not (self._is_ceiling or self._is_top_of_block)

    @property
    def _could_be_room(self) -> bool:
        return self.level_m2 >= _ROOM_M2 and self._is_wide(_ROOM_WIDTH_M)

    @property
    def _is_room(self) -> bool:
        return self._walled_share > 0.6 and self._is_sheltered

    @property
    def _is_gallery(self) -> bool:
        """A mezzanine joins a wall, and a deck covers much of the one below. A hut in a hall does neither."""
        below = (other for other in self._lower if other.floor[self.part].mean() > 0.3)
        is_deck = any(other.area_m2(other.floor) < 2 * self.level_m2 for other in below)
        is_free = self._could_be_room and self._is_sheltered and self._has_room_below
        return is_free and (self._walled_share > 0.25 or is_deck)

    @property
    def _is_open_ground(self) -> bool:
        """Whether it is ground and not a roof, which would have a floor under it."""
        is_largest = all(
            other.area_m2(other.floor) <= self.floor_map.area_m2(self.floor_map.floor)
            for other in self._lower
        )
        if is_largest and self._share_over(self._lower, self.part) < 0.1:
            return True  # however thick its base is
        return bool(self.floor_map.beneath[self.part].mean() < 0.5)

    @cached_property
    def _is_ceiling(self) -> bool:
        bottom = min(self._floor_maps, key=lambda other: other.level_m)  # shows which way floors face
        agreement = self.floor_map.facing[self.part].mean() * bottom.facing[bottom.floor].mean()
        return bool(agreement < -0.5 and self._walled_share <= 0.6)

    @property
    def _is_landing(self) -> bool:
        rises = self.floor_map.rise[self.part]
        return bool(self.level_m2 < _LANDING_M2 and min(rises.max(), -rises.min()) >= REACH - 2)

    @cached_property
    def _is_low(self) -> bool:
        """Whether it stands on another floor as furniture does. The floor around a pit does not."""
        around = scipy.ndimage.maximum_filter(self.part, self.floor_map.grid.cells(2.0))
        return self.level_m2 < _TERRACE_M2 and any(
            self.floor_map.level_m - other.level_m < _TALLEST_BED_M
            and other.floor[around].any()
            and (self.level_m2 < _ROOM_M2 or self.level_m2 < other.area_m2(other.floor))
            for other in self._lower
        )

    @property
    def _is_top_of_block(self) -> bool:
        """Its edge drops to a larger floor that does not go on under it."""
        if self.level_m2 >= _TERRACE_M2 and self._is_wide(_HALL_WIDTH_M):
            return False
        size = self.floor_map.grid.cells(_PARTITION_M)
        return any(
            not self._has_room_below or scipy.ndimage.maximum_filter(~below.floor, size)[drop].mean() > 0.7
            for below, drop in self._drops(0.25)
        )

    @property
    def _fills_niche(self) -> bool:
        """It is of the size of furniture, and lies open to a larger floor by more than a door."""
        is_small = self.level_m2 < _HALL_M2 or (self._is_low and not self._is_wide(_HALL_WIDTH_M))
        return is_small and bool(self._drops(0.12))

    @property
    def _is_shed_on_roof(self) -> bool:
        sheltered_m2 = self.floor_map.area_m2(self.floor_map.floor & self._shelter)
        is_slight = sheltered_m2 < min(_HALL_M2, self.floor_map.area_m2(self.floor_map.floor) / 4)
        return is_slight and self.level_m2 < _HALL_M2

    @property
    def _is_under_eaves(self) -> bool:
        edge = self.part & ~scipy.ndimage.binary_erosion(self.part)
        return bool(self._solid(CRAWLING + 1, STANDING - 1)[edge].mean() > 0.4)

    @cached_property
    def _is_sheltered(self) -> bool:
        return bool(self._shelter[self.part].mean() > 0.5) or self._is_cutaway

    @cached_property
    def _shelter(self) -> Mask:
        """Under a ceiling, or among walls that are higher than a parapet."""
        walls = self._solid(STEP + 1, STANDING) & self._solid(TALL, TALL + STEP)
        return self.floor_map.covered | (walls_around(walls) >= 3)

    @property
    def _is_cutaway(self) -> bool:
        """Partitions show rooms. One as low as a parapet needs a door, or it may divide two roofs."""
        open_floor = self.floor_map.floor & self.floor_map.roomy & ~self.floor_map.covered
        return self._walled_share > 0.6 and (
            self._has_partition(self.part, CRAWLING) or self._has_partition(open_floor, STANDING + 1)
        )

    def _has_partition(self, floor: Mask, height: int) -> bool:
        """Whether a thin wall of at least that height, yet cut short, has the `floor` on both sides."""
        grid = self.floor_map.grid
        floor = scipy.ndimage.binary_opening(floor, np.ones((grid.cells(_WALKWAY_M),) * 2))
        between = scipy.ndimage.binary_closing(floor, np.ones((grid.cells(_PARTITION_M),) * 2))
        face = span(LEVEL + STEP + 1, LEVEL + height)
        is_wall = (self.floor_map.solid & face == face) & ~self._solid(TALL + STEP, TALL + STEP)
        walls, _ = scipy.ndimage.label(between & is_wall & self._rim, np.ones((3, 3)))
        lengths = (side.stop - side.start for sides in scipy.ndimage.find_objects(walls) for side in sides)
        return max(lengths, default=0) >= grid.cells(_ROOM_WIDTH_M)

    @property
    def _has_room_below(self) -> bool:
        below = [other for other in self._lower if self.floor_map.level_m - other.level_m >= _TALLEST_BED_M]
        return self._share_over(below, self.part) > 0.3

    @cached_property
    def _walled_share(self) -> float:
        return float(self._solid(STEP + 1, CRAWLING)[self._rim].mean())

    @cached_property
    def _rim(self) -> Mask:
        return scipy.ndimage.binary_dilation(self.part) & ~self.part

    def _drops(self, share: float) -> list[tuple[FloorMap, Mask]]:
        """The larger floors to which more than that share of its rim drops, and where it does."""
        larger = (other for other in self._lower if other.area_m2(other.floor) > self.level_m2)
        is_open = self._rim & ~self._solid(STEP + 1, CRAWLING)
        drops = ((other, scipy.ndimage.maximum_filter(other.floor, 3) & is_open) for other in larger)
        return [(other, drop) for other, drop in drops if drop[self._rim].mean() > share]

    def _is_wide(self, width_m: float) -> bool:
        """Whether squares of that width cover much of it."""
        size = self.floor_map.grid.cells(width_m)
        return bool(
            scipy.ndimage.maximum_filter(scipy.ndimage.minimum_filter(self.part, size), size)[
                self.part
            ].mean()
            > 0.3
        )

    def _solid(self, first: int, last: int) -> Mask:
        return self.floor_map.solid & span(LEVEL + first, LEVEL + last) != 0

    @staticmethod
    def _share_over(floor_maps: Sequence[FloorMap], cells: Mask) -> float:
        return max((float((other.floor & other.roomy)[cells].mean()) for other in floor_maps), default=0.0)


def _level_patches(soup: TriangleSoup, most_levels: int) -> list[FloorPatch]:
    levels = _levels(soup)[:most_levels]
    if not levels:
        return []
    grid = VoxelGrid.rough(*soup.bounds())
    floor_maps = [floor_map for level_m in levels if (floor_map := map_floor(soup, grid, level_m))]
    floor_maps = [
        _keeping(floor_map, [part for part in _parts(floor_map) if _is_level(floor_map, part)])
        for floor_map in floor_maps
    ]
    floor_maps = [floor_map for floor_map in floor_maps if floor_map.floor.any()]
    return [FloorPatch(floor_map, part, floor_maps) for floor_map in floor_maps for part in _parts(floor_map)]


def _as_storeys(floors: Sequence[FloorPatch]) -> list[FloorMap]:
    """Gather the patches of each level into a storey, but for those that a larger storey already has."""
    storeys: list[FloorMap] = []
    floor_maps = dict.fromkeys(patch.floor_map for patch in floors)
    for floor_map in sorted(
        floor_maps, key=lambda floor_map: -np.count_nonzero(floor_map.floor & (floor_map.rise == 0))
    ):
        parts = (patch.part for patch in floors if patch.floor_map is floor_map)
        kept = [part for part in parts if not any(_is_part_of(floor_map, part, storey) for storey in storeys)]
        if max(map(floor_map.area_m2, kept), default=0) >= (_MIN_STOREY_M2 if storeys else MIN_FLOOR_M2):
            storeys.append(_keeping(floor_map, kept))
    return storeys


def _with_left_out(
    storeys: list[FloorMap], ground: StandingSpots, is_kept: Mask, causes: list[tuple[str, Mask]]
) -> list[FloorMap]:
    """Each spot that is not kept counts once, under its first cause, against the nearest storey."""
    levels_m, is_counted = np.array([storey.level_m for storey in storeys]), is_kept.copy()
    losses: list[dict[str, float]] = [defaultdict(float) for _ in storeys]
    for cause, spots in causes:
        heights_m, counts = np.unique(ground.heights_m[spots & ~is_counted], return_counts=True)
        for height_m, count in zip(heights_m, counts.tolist(), strict=True):
            losses[np.abs(levels_m - height_m).argmin()][cause] += count * storeys[0].grid.cell_m ** 2
        is_counted |= spots
    return [dataclasses.replace(one, left_out=lost) for one, lost in zip(storeys, losses, strict=True)]


def _levels(soup: TriangleSoup) -> list[float]:
    """The heights at which level surface gathers, from the most to the least."""
    is_flat = np.abs(soup.normals[:, 2]) > _FLAT
    if not is_flat.any():
        return []
    heights_m, areas_m2 = soup.corners[is_flat, :, 2].sum(axis=1) / 3, soup.areas_m2[is_flat]
    bins = ((heights_m - heights_m.min()) / _BIN_M).astype(int)
    totals_m2 = np.bincount(bins, areas_m2)
    near_m2 = scipy.ndimage.convolve1d(totals_m2, np.ones(_PEAK_BINS), mode="constant")
    # A ramp spreads its area evenly, so a floor has to stand out from the heights around it.
    usual_m2 = _PEAK_BINS * scipy.ndimage.percentile_filter(totals_m2, 30, 8 * _PEAK_BINS, mode="constant")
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


def _parts(floor_map: FloorMap) -> Iterator[Mask]:
    parts, _ = scipy.ndimage.label(floor_map.floor)
    areas_m2 = np.bincount(parts.ravel())[1:] * floor_map.grid.cell_m**2
    return (parts == label for label in np.flatnonzero(areas_m2 >= MIN_FLOOR_M2) + 1)


def _keeping(floor_map: FloorMap, parts: list[Mask]) -> FloorMap:
    return dataclasses.replace(
        floor_map, floor=np.logical_or.reduce([np.zeros_like(floor_map.floor), *parts])
    )


def _is_level(floor_map: FloorMap, part: Mask) -> bool:
    level_m2 = floor_map.area_m2(part & floor_map.roomy & (np.abs(floor_map.rise) <= 1))
    return level_m2 >= max(MIN_FLOOR_M2 / 2, 0.25 * floor_map.area_m2(part & floor_map.roomy))


def _is_part_of(floor_map: FloorMap, part: Mask, storey: FloorMap) -> bool:
    gaps_m = floor_map.level_m - storey.level_m + SLICE_M * (floor_map.rise[part] - storey.rise[part])
    return bool(np.mean(storey.floor[part] & (np.abs(gaps_m) <= (STEP + 1) * SLICE_M)) > 0.7)
