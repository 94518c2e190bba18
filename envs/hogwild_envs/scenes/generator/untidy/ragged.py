"""Ragged walls: the square bumps and notches of an occupancy map, or the wavering outline of a scan."""

import math
from random import Random

import numpy as np
import shapely

from hogwild_envs.scenes.generator.untidy.draft import Draft, Outline, main_rings
from hogwild_envs.scenes.generator.untidy.shapes import CELL_M, Spot
from hogwild_envs.scenes.polygons import sides_of

_SHORTEST_M = 0.7  # door jambs are left alone, so that doors keep their width
_MARGIN_M = 0.15
_SHALLOW_M = 0.04  # two notches this deep do not pierce the thinnest wall
# What a metre of ragged wall adds to the navigation mesh.
_VERTICES_PER_M = 5.0


def roughen(random: Random, draft: Draft, vertices: float, *, is_scan: bool) -> None:
    """Spend about so many mesh vertices. If that is too few for all walls, only some become ragged."""
    sides = sides_of(draft.rings)
    starts, steps = sides[:, :2], sides[:, 2:] - sides[:, :2]
    lengths_m = np.hypot(*steps.T)
    affordable = vertices / (_VERTICES_PER_M * lengths_m.sum())
    chance = math.sqrt(affordable)
    spacing = 1 / min(chance, 1.0)
    behind = starts + steps / 2 + 0.4 * steps[:, ::-1] * (1, -1) / lengths_m[:, None]
    is_thin = shapely.contains_xy(draft.floor(), *behind.T)
    walls = iter(zip(sides.tolist(), lengths_m.tolist(), is_thin.tolist(), strict=True))
    rings = []
    for ring in draft.rings:
        points: Outline = []
        for _ in range(len(ring)):
            (x0, y0, x1, y1), length_m, thin = next(walls)
            points.append((x0, y0))
            if length_m > _SHORTEST_M and random.random() < chance:
                profile = _wavering if is_scan else _stepped
                local = profile(random, length_m, spacing, _SHALLOW_M if thin else 2 * CELL_M)
                points += Spot(x0, y0, math.atan2(y1 - y0, x1 - x0)).points(local)
        rings.append(np.array(points))
    draft.rings = rings
    if not (floor := draft.floor()).is_valid:
        draft.rings = main_rings(shapely.make_valid(floor, method="structure", keep_collapsed=False))


def _stepped(random: Random, length_m: float, spacing: float, deepest_m: float) -> Outline:
    points: Outline = []
    at = _MARGIN_M + spacing * random.uniform(0.0, 1.5)
    while (end := at + CELL_M * random.choice((1, 1, 2, 3, 5, 10))) < length_m - _MARGIN_M:
        height_m = max(CELL_M * random.choice((-2, -1, 1, 1, 2)), -deepest_m)
        points += [(at, 0.0), (at, height_m), (end, height_m), (end, 0.0)]
        at = end + CELL_M + spacing * random.expovariate(1 / 1.3)
    return points


def _wavering(random: Random, length_m: float, spacing: float, deepest_m: float) -> Outline:
    points: Outline = []
    at = _MARGIN_M + spacing * random.uniform(0.0, 0.3)
    while at < length_m - _MARGIN_M:
        points.append((at, random.uniform(-min(deepest_m, CELL_M), 2 * CELL_M)))
        at += 0.08 + spacing * random.expovariate(1 / 0.25)
    return points
