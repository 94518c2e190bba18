"""Kinds of clutter. Each function proposes a few pieces, without asking what else stands there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from hogwild_envs.scenes.generator.untidy.draft import Outline, Piece
from hogwild_envs.scenes.generator.untidy.shapes import Spot, blob, on_legs, rectangle, speck
from hogwild_envs.scenes.generator.untidy.sites import Sites

_SLIT_M = (0.05, 0.18)  # too narrow for an agent of radius 0.1 m
_LONGEST_BARRIER_M = 7.0


@dataclass
class Clutter:
    random: Random
    sites: Sites
    passage_m: float  # the narrowest gap that must be passable
    blob_chance: float

    def propose(self, kind: Callable[[], list[Piece]], vertices: float) -> list[Piece]:
        """Pieces of one kind, until they would add so many vertices to the navigation mesh."""
        pieces: list[Piece] = []
        while vertices > 0:
            more = kind()
            vertices -= sum(piece.mesh_vertices for piece in more) or 5
            pieces += more
        return pieces

    def legs(self) -> list[Piece]:
        """A table with chairs pulled out around it, or a chair alone."""
        random = self.random
        spot = self.sites.in_the_open().moved(0, 0, random.choice((0.0, random.uniform(0, math.pi))))
        if random.random() < 0.3:
            return [on_legs(random, spot, 0.45, 0.45)]
        width_m, depth_m = random.uniform(0.7, 1.8), random.uniform(0.6, 1.0)
        legs = on_legs(random, spot, width_m, depth_m).solids
        seats = [(x, y) for x in ((-0.25, 0.25) if width_m > 1.3 else (0.0,)) for y in (-1, 1)]
        for x, y in random.sample(seats, random.randint(0, len(seats))):
            seat = spot.moved(
                x * width_m, y * (depth_m / 2 + random.uniform(0, 0.2)), random.uniform(-0.4, 0.4)
            )
            legs += on_legs(random, seat, 0.42, 0.42).solids
        return [Piece(rectangle(spot, width_m, depth_m + (0.9 if len(legs) > 4 else 0.0)), legs)]

    def specks(self) -> list[Piece]:
        """A lone stray cell, or a patch of them, as people who walk by leave in a map."""
        random = self.random
        spot = self.sites.in_the_open()
        count = random.choice((1, 1, 1, 2, 4, 8, 14))
        half_m = math.sqrt(count / random.uniform(1.0, 3.0)) / 2
        offsets = [(random.uniform(-half_m, half_m), random.uniform(-half_m, half_m)) for _ in range(count)]
        return [speck(random, spot.moved(x, y)) for x, y in offsets]

    def furniture(self) -> list[Piece]:
        """Something against a wall, a slit away from it, barely a passage away, or in the open."""
        random = self.random
        width_m, depth_m = random.triangular(0.3, 2.4, 0.7), random.triangular(0.25, 1.5, 0.45)
        if random.random() < 0.3:
            spot = self.sites.in_the_open().moved(0, 0, random.choice((0.0, random.uniform(0, math.pi))))
        else:
            gap_m = random.choice((-0.08, -0.08, -0.08, random.uniform(*_SLIT_M), self._squeeze_m()))
            spot = self.sites.by_wall().moved(0, gap_m + depth_m / 2)
        pieces = [Piece.solid(self._outline(spot, width_m, depth_m))]
        if random.random() < 0.35:
            gap_m = random.choice((random.uniform(*_SLIT_M), self._squeeze_m(), self._squeeze_m()))
            other_m = random.uniform(0.3, 1.2)
            beside = spot.moved((width_m + other_m) / 2 + gap_m, 0)
            pieces.append(Piece.solid(self._outline(beside, other_m, depth_m)))
        return pieces

    def barrier(self) -> list[Piece]:
        """Something that reaches across a room or a corridor, and leaves one narrow way past."""
        random = self.random
        spot = self.sites.by_wall()
        across_m, gap_m = self.sites.ahead_m(spot), self._squeeze_m()
        if not gap_m + 0.4 < across_m < _LONGEST_BARRIER_M:
            return []
        start_m = random.choice((-0.03, -0.03, random.uniform(*_SLIT_M)))
        opening_m = random.choice((across_m - gap_m, random.uniform(0.25, across_m - gap_m)))
        thickness_m = random.choice((0.05, 0.1, random.uniform(0.3, 0.9), random.uniform(0.3, 0.9)))
        return [
            Piece.solid(rectangle(spot.moved(0, (near_m + far_m) / 2), thickness_m, far_m - near_m))
            for near_m, far_m in ((start_m, opening_m), (opening_m + gap_m, across_m + 0.03))
            if far_m - near_m > 0.05
        ]

    def _squeeze_m(self) -> float:
        return self.passage_m + self.random.uniform(0.01, 0.15)

    def _outline(self, spot: Spot, width_m: float, depth_m: float) -> Outline:
        if self.random.random() < self.blob_chance:
            return blob(self.random, spot, width_m, depth_m)
        return rectangle(spot, width_m, depth_m)


def wall_slits(random: Random, sites: Sites, tries: int) -> list[Outline]:
    """Holes through thin walls, which show the next room but do not lead there."""
    slits = []
    for _ in range(tries):
        spot = sites.by_wall().moved(0, 0, math.pi)
        if (wall_m := sites.ahead_m(spot)) < 0.4:
            slits.append(rectangle(spot.moved(0, wall_m / 2), random.uniform(*_SLIT_M), wall_m + 0.1))
    return slits
