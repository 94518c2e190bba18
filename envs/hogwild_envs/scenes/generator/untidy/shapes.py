"""The footprints of things, as a map or a scan shows them."""

import math
from random import Random
from typing import NamedTuple

from hogwild_envs.scenes.generator.boxes import Point
from hogwild_envs.scenes.generator.untidy.draft import Outline, Piece

CELL_M = 0.05  # of an occupancy map

_SIGNS = ((-1, -1), (1, -1), (1, 1), (-1, 1))


class Spot(NamedTuple):
    """A place and a direction. At a wall, x runs along the wall and y into the room."""

    x: float
    y: float
    yaw_rad: float = 0.0

    def points(self, local: Outline) -> Outline:
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return [(self.x + cos * x - sin * y, self.y + sin * x + cos * y) for x, y in local]

    def moved(self, x: float, y: float, turn_rad: float = 0.0) -> "Spot":
        return Spot(*self.points([(x, y)])[0], self.yaw_rad + turn_rad)


def rectangle(spot: Spot, width_m: float, depth_m: float) -> Outline:
    return spot.points([(x * width_m / 2, y * depth_m / 2) for x, y in _SIGNS])


def disc(spot: Spot, diameter_m: float) -> Outline:
    angles = [k * math.tau / 8 for k in range(8)]
    return spot.points([(math.cos(a) * diameter_m / 2, math.sin(a) * diameter_m / 2) for a in angles])


def blob(random: Random, spot: Spot, width_m: float, depth_m: float) -> Outline:
    """A lumpy outline within the rectangle. Its points go round the centre, so it never crosses itself."""
    count = min(5 + int(1.5 * (width_m + depth_m)), 11)
    points: list[Point] = []
    for k in range(count):
        angle = (k + random.uniform(-0.3, 0.3)) * math.tau / count
        x, y = math.cos(angle), math.sin(angle)
        reach = random.uniform(0.4, 0.5) / max(abs(x), abs(y))
        points.append((x * reach * width_m, y * reach * depth_m))
    return spot.points(points)


def on_legs(random: Random, spot: Spot, width_m: float, depth_m: float) -> Piece:
    """A table or a chair, at the height of a laser that passes under it."""
    leg_m = random.uniform(0.03, 0.06)
    x, y = (width_m - leg_m) / 2, (depth_m - leg_m) / 2
    legs = [rectangle(spot.moved(i * x, j * y), leg_m, leg_m) for i, j in _SIGNS]
    return Piece(rectangle(spot, width_m, depth_m), legs)


def speck(random: Random, spot: Spot) -> Piece:
    """One occupied cell, or now and then a clump of a few."""
    if random.random() < 0.75:
        return Piece.solid(rectangle(spot, CELL_M, CELL_M))
    return Piece.solid(rectangle(spot, CELL_M * random.randint(2, 4), CELL_M * random.randint(1, 2)))
