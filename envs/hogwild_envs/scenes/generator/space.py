"""Where things may stand in a cell without cutting any of its doors off.

Only things against the same wall may touch; all others keep a passage between them, and to the
walls that they face. No chain of obstacles can then cross the cell, so no path search is needed.
"""

from random import Random

from hogwild_envs.scenes.generator.boxes import EAST, NORTH, SOUTH, Box
from hogwild_envs.scenes.generator.layout import Layout, Partition

PASSAGE_M = 0.6
DOOR_CLEARANCE_M = 0.7
_TRIES = 8


class Space:
    def __init__(self, floor: Box) -> None:
        self.floor = floor
        self.keep_clear: list[Box] = []
        self._taken: list[tuple[Box, tuple[int, ...]]] = []

    def claim(self, box: Box, against: tuple[int, ...] = ()) -> bool:
        """Take `box`, which stands against these sides, if it is in nothing's way."""
        x0, y0, x1, y1 = box
        for other in self.keep_clear:
            if x0 < other[2] and other[0] < x1 and y0 < other[3] and other[1] < y1:
                return False
        for (left, bottom, right, top), sides in self._taken:
            gap_m = max(left - x1, x0 - right, bottom - y1, y0 - top)
            if gap_m < 0 or (gap_m < PASSAGE_M and not any(side in sides for side in against)):
                return False
        self._taken.append((box, against))
        return True

    def claim_by_wall(
        self,
        random: Random,
        width_m: float,
        depth_m: float,
        preferred_side: int | None = None,
        from_corner_m: float = 0.0,
    ) -> tuple[Box, int] | None:
        """Find a place against a wall; the box, and the side that it stands against."""
        x0, y0, x1, y1 = self.floor
        for attempt in range(_TRIES):
            side = int(random.random() * 4) if preferred_side is None or attempt > 3 else preferred_side
            start, length_m, across_m = (y0, y1 - y0, x1 - x0) if side % 2 else (x0, x1 - x0, y1 - y0)
            spare_m = length_m - width_m - 2 * from_corner_m
            if spare_m < 0 or across_m < depth_m + PASSAGE_M:
                continue
            share = 1.5 * random.random() - 0.25  # overshooting puts a third of things in corners
            start += from_corner_m + (0.0 if share < 0 else spare_m if share > 1 else spare_m * share)
            if side == SOUTH:
                box = Box(start, y0, start + width_m, y0 + depth_m)
            elif side == EAST:
                box = Box(x1 - depth_m, start, x1, start + width_m)
            elif side == NORTH:
                box = Box(start, y1 - depth_m, start + width_m, y1)
            else:
                box = Box(x0, start, x0 + depth_m, start + width_m)
            if self.claim(box, (side,)):
                return box, side
        return None

    def claim_in_the_open(self, random: Random, width_m: float, depth_m: float) -> tuple[Box, int] | None:
        """Find a place with a passage all round; the box, and its quarter turns."""
        x0, y0, x1, y1 = self.floor.grown(-PASSAGE_M)
        for _ in range(_TRIES):
            turns = int(random.random() * 4)
            size_x, size_y = (depth_m, width_m) if turns % 2 else (width_m, depth_m)
            if size_x <= x1 - x0 and size_y <= y1 - y0:
                x, y = random.uniform(x0, x1 - size_x), random.uniform(y0, y1 - size_y)
                if self.claim(box := Box(x, y, x + size_x, y + size_y)):
                    return box, turns
        return None


def make_spaces(layout: Layout, gaps: list[Partition]) -> list[Space]:
    """A space for each cell, kept clear in front of every gap in its walls."""
    spaces = [Space(cell) for cell in layout.cells]
    for cells, box, axis in gaps:
        across = 1 - axis
        approach = box.between(across, box[across] - DOOR_CLEARANCE_M, box[across + 2] + DOOR_CLEARANCE_M)
        for cell in cells:
            spaces[cell].keep_clear.append(approach)
    return spaces
