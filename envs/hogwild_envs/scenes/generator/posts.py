"""Seeded fields of upright posts: scattered, in clumps, and in rows that leave a few gaps."""

import math
from random import Random

import numpy as np
import shapely

from hogwild_envs.scenes.generator.untidy.draft import Draft, main_rings
from hogwild_envs.scenes.scene import Scene, Surface

Post = tuple[float, float, float]  # x, y and radius

_SIDES = 8
_WALL = Surface(colour=(170, 176, 188))


def build_post_field(random: Random, name: str) -> Scene:
    """A walled yard. A third of them stand in the middle of open ground."""
    width_m, length_m = random.uniform(3.5, 8), random.uniform(7, 13)
    yard = Yard(random, width_m, length_m)
    around_m = random.choice((0.0, 0.0, random.uniform(1, 4)))
    if around_m:
        yard.fence((0, 0), (0, length_m))
        yard.fence((width_m, 0), (width_m, length_m))
    ground = shapely.box(-around_m, -around_m, width_m + around_m, length_m + around_m)
    floor = ground.difference(shapely.union_all(_outlines(yard.posts)))
    return Draft(rings=main_rings(floor), rooms=[], doors=[], surfaces=(_WALL,), ceiling_m=2.5).scene(name)


class Yard:
    """A rectangle from (0, 0), with a random mix of the three kinds."""

    def __init__(self, random: Random, width_m: float, length_m: float) -> None:
        self._random, self._size_m, self._radius_m = random, (width_m, length_m), random.uniform(0.04, 0.14)
        self.posts: list[Post] = []
        density, shares = random.uniform(0.3, 1.0), [random.random() ** 2 for _ in range(3)]
        kinds = (
            (self._scattered, 1.3),
            (self._clump, 0.75),
            (self._row, 0.3),
        )  # and the most to a square metre
        for share, (kind, most) in zip(shares, kinds, strict=True):
            for _ in range(round(width_m * length_m * density * most * share / sum(shares))):
                kind()

    def fence(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        radius_m = max(self._radius_m, 0.08)
        places = np.linspace(start, end, math.ceil(math.dist(start, end) / (1.8 * radius_m)) + 1)
        self.posts += [(x, y, radius_m) for x, y in places.tolist()]

    def _scattered(self) -> None:
        self.posts.append((*self._anywhere(), self._radius_m * self._random.uniform(0.6, 1.6)))

    def _clump(self) -> None:
        """Each post stands against an earlier one."""
        random, clump = self._random, [self._anywhere()]
        for _ in range(random.randint(1, 7)):
            (x, y), angle_rad = random.choice(clump), random.uniform(0, math.tau)
            apart_m = 1.9 * self._radius_m
            clump.append((x + apart_m * math.cos(angle_rad), y + apart_m * math.sin(angle_rad)))
        self.posts += [(x, y, self._radius_m) for x, y in clump]

    def _row(self) -> None:
        """Straight or bent, so that some make pockets."""
        random, (x, y) = self._random, self._anywhere()
        angle_rad, apart_m = random.uniform(0, math.tau), self._radius_m * random.choice((1.9, 1.9, 3.5))
        for _ in range(min(round(random.uniform(0.6, 2.5) / apart_m), 16)):
            self.posts.append((x, y, self._radius_m))
            angle_rad += random.choice((-1.4, 1.4)) if random.random() < 0.4 * apart_m else 0.0
            x, y = x + apart_m * math.cos(angle_rad), y + apart_m * math.sin(angle_rad)

    def _anywhere(self) -> tuple[float, float]:
        return self._random.uniform(0, self._size_m[0]), self._random.uniform(0, self._size_m[1])


def _outlines(posts: list[Post]) -> np.ndarray:
    x, y, radius_m = np.reshape(posts, (-1, 3)).T[..., None]
    angles_rad = (np.arange(_SIDES) + 0.5) * math.tau / _SIDES
    return shapely.polygons(
        np.stack([x + radius_m * np.cos(angles_rad), y + radius_m * np.sin(angles_rad)], -1)
    )
