"""Whether a piece of level ground is a floor, or the top of furniture, of a wall or of a building."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from hogwild_envs.scenes.importers.mesh.survey import (
    CRAWLING,
    REACH,
    STANDING,
    STEP,
    TALL,
    Survey,
    walls_around,
)
from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, span
from hogwild_envs.scenes.importers.occupancy import Mask

_ROOM_M2 = 6.0  # more than any bed
_LANDING_M2 = 8.0
_HALL_M2 = 12.0  # more than the top of a cupboard
_TERRACE_M2 = 40.0  # more than any table
_TALLEST_BED_M = 1.7
_WALKWAY_M = 0.9  # wider than the top of a wall
_ROOM_WIDTH_M = 1.5  # wider than a counter or a shelf
_HALL_WIDTH_M = 2.7  # wider than a bed or a rack
_PARTITION_M = 0.5  # thicker than any


class Island:
    """A connected `part` of the floor of one of the `surveys`, which share a grid."""

    def __init__(self, found: Survey, part: Mask, surveys: Sequence[Survey]) -> None:
        self.found, self.part = found, part
        self.level_m2 = found.area_m2(part & (np.abs(found.rise) <= 1))
        self._surveys = surveys
        self._lower = [other for other in surveys if other.level_m < found.level_m]

    def is_floor(self) -> bool:
        """Whether it is one even if nothing leads to it."""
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
        """Whether it is one when steps or a ramp lead to it from another."""
        if self._is_ceiling or self._is_landing:
            return False
        return self._could_be_room if self._is_low else self._is_wide(_WALKWAY_M)

    def is_loft(self) -> bool:
        """Whether its owner might miss it, as they would not a roof or the top of furniture."""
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
        """A roof has a floor under it."""
        is_largest = all(
            other.area_m2(other.floor) <= self.found.area_m2(self.found.floor) for other in self._lower
        )
        if is_largest and self._share_over(self._lower, self.part) < 0.1:
            return True  # on however thick a base
        return bool(self.found.beneath[self.part].mean() < 0.5)

    @cached_property
    def _is_ceiling(self) -> bool:
        bottom = min(self._surveys, key=lambda other: other.level_m)  # shows which way floors face
        agreement = self.found.facing[self.part].mean() * bottom.facing[bottom.floor].mean()
        return bool(agreement < -0.5 and self._walled_share <= 0.6)

    @property
    def _is_landing(self) -> bool:
        rises = self.found.rise[self.part]
        return bool(self.level_m2 < _LANDING_M2 and min(rises.max(), -rises.min()) >= REACH - 2)

    @cached_property
    def _is_low(self) -> bool:
        """Whether it stands on another floor as furniture does. The floor around a pit does not."""
        around = ndimage.maximum_filter(self.part, self.found.grid.cells(2.0))
        return self.level_m2 < _TERRACE_M2 and any(
            self.found.level_m - other.level_m < _TALLEST_BED_M
            and other.floor[around].any()
            and (self.level_m2 < _ROOM_M2 or self.level_m2 < other.area_m2(other.floor))
            for other in self._lower
        )

    @property
    def _is_top_of_block(self) -> bool:
        """Its edge drops to a larger floor that does not go on under it."""
        if self.level_m2 >= _TERRACE_M2 and self._is_wide(_HALL_WIDTH_M):
            return False
        size = self.found.grid.cells(_PARTITION_M)
        return any(
            not self._has_room_below or ndimage.maximum_filter(~below.floor, size)[drop].mean() > 0.7
            for below, drop in self._drops(0.25)
        )

    @property
    def _fills_niche(self) -> bool:
        """It is of the size of furniture, and lies open to a larger floor by more than a door."""
        is_small = self.level_m2 < _HALL_M2 or (self._is_low and not self._is_wide(_HALL_WIDTH_M))
        return is_small and bool(self._drops(0.12))

    @property
    def _is_shed_on_roof(self) -> bool:
        sheltered_m2 = self.found.area_m2(self.found.floor & self._shelter)
        is_slight = sheltered_m2 < min(_HALL_M2, self.found.area_m2(self.found.floor) / 4)
        return is_slight and self.level_m2 < _HALL_M2

    @property
    def _is_under_eaves(self) -> bool:
        edge = self.part & ~ndimage.binary_erosion(self.part)
        return bool(self._solid(CRAWLING + 1, STANDING - 1)[edge].mean() > 0.4)

    @cached_property
    def _is_sheltered(self) -> bool:
        return bool(self._shelter[self.part].mean() > 0.5) or self._is_cutaway

    @cached_property
    def _shelter(self) -> Mask:
        """Under a ceiling, or among walls that are higher than a parapet."""
        walls = self._solid(STEP + 1, STANDING) & self._solid(TALL, TALL + STEP)
        return self.found.covered | (walls_around(walls) >= 3)

    @property
    def _is_cutaway(self) -> bool:
        """Partitions show rooms. One as low as a parapet needs a door, or it may divide two roofs."""
        open_floor = self.found.floor & self.found.roomy & ~self.found.covered
        return self._walled_share > 0.6 and (
            self._has_partition(self.part, CRAWLING) or self._has_partition(open_floor, STANDING + 1)
        )

    def _has_partition(self, floor: Mask, height: int) -> bool:
        """Whether a thin wall of at least that height, yet cut short, has the `floor` on both sides."""
        grid = self.found.grid
        floor = ndimage.binary_opening(floor, np.ones((grid.cells(_WALKWAY_M),) * 2))
        between = ndimage.binary_closing(floor, np.ones((grid.cells(_PARTITION_M),) * 2))
        face = span(LEVEL + STEP + 1, LEVEL + height)
        is_wall = (self.found.solid & face == face) & ~self._solid(TALL + STEP, TALL + STEP)
        walls, _ = ndimage.label(between & is_wall & self._rim, np.ones((3, 3)))
        lengths = (side.stop - side.start for sides in ndimage.find_objects(walls) for side in sides)
        return max(lengths, default=0) >= grid.cells(_ROOM_WIDTH_M)

    @property
    def _has_room_below(self) -> bool:
        below = [other for other in self._lower if self.found.level_m - other.level_m >= _TALLEST_BED_M]
        return self._share_over(below, self.part) > 0.3

    @cached_property
    def _walled_share(self) -> float:
        return float(self._solid(STEP + 1, CRAWLING)[self._rim].mean())

    @cached_property
    def _rim(self) -> Mask:
        return ndimage.binary_dilation(self.part) & ~self.part

    def _drops(self, share: float) -> list[tuple[Survey, Mask]]:
        """The larger floors to which more than that share of its rim drops, and where it does."""
        larger = (other for other in self._lower if other.area_m2(other.floor) > self.level_m2)
        is_open = self._rim & ~self._solid(STEP + 1, CRAWLING)
        drops = ((other, ndimage.maximum_filter(other.floor, 3) & is_open) for other in larger)
        return [(other, drop) for other, drop in drops if drop[self._rim].mean() > share]

    def _is_wide(self, width_m: float) -> bool:
        """Whether squares of that width cover much of it."""
        size = self.found.grid.cells(width_m)
        return bool(
            ndimage.maximum_filter(ndimage.minimum_filter(self.part, size), size)[self.part].mean() > 0.3
        )

    def _solid(self, first: int, last: int) -> Mask:
        return self.found.solid & span(LEVEL + first, LEVEL + last) != 0

    @staticmethod
    def _share_over(surveys: Sequence[Survey], cells: Mask) -> float:
        return max((float((other.floor & other.roomy)[cells].mean()) for other in surveys), default=0.0)
