"""Choose among proposed pieces those that leave the floor connected.

Two solids are in contact if the gap between them is under a passage. Floor is cut off only by a loop of
contacts, so a piece may stand wherever it closes none, and no path search is needed.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from hogwild_envs.scenes.generator.floor_plan import DisjointSets
from hogwild_envs.scenes.generator.untidy.draft import Draft, Piece, polygons_of
from hogwild_envs.scenes.generator.untidy.homes import footprint_of
from hogwild_envs.scenes.polygons import sides_of
from hogwild_envs.scenes.scene import NO_INDEX, Floats

# Two contacts with less wall than this between them have only a notch there, and count as one.
# It is no whole number of cells, so that rounding never decides.
_NOTCH_M = 0.72


def choose_pieces(draft: Draft, floor: Any, passage_m: float) -> list[Piece]:
    """Those of `draft.proposed` that may stand. Earlier ones have the first choice."""
    if not draft.proposed:
        return []
    boxes = [footprint_of(item) for item in draft.objects if item.support == NO_INDEX]
    fixed = boxes + draft.placed
    pieces = fixed + draft.proposed
    shapes = polygons_of([piece.outline for piece in pieces])
    tree = shapely.STRtree(shapes)
    is_free = shapely.contains_xy(floor, shapely.get_coordinates(shapely.centroid(shapes)))
    is_free[tree.query(shapes[: len(boxes)], "intersects")[1]] = False  # or a post would stick out of a bed
    walls = _wall_contacts(draft.rings, shapes, passage_m)
    neighbours = defaultdict(list)
    for number, other in tree.query(shapes, "dwithin", passage_m).T.tolist():
        if other < number:
            neighbours[number].append(other)

    solids = DisjointSets(len(pieces) + len(draft.rings))
    standing: dict[int, Piece] = {}
    for number, piece in enumerate(pieces):
        contacts = [other for other in neighbours[number] if other in standing]
        contacts += [len(pieces) + ring for ring in walls[number]]
        closes_loop = len({solids.group_of[other] for other in contacts}) < len(contacts)
        if number < len(fixed) or (is_free[number] and not closes_loop):
            standing[number] = piece
            for other in contacts:
                solids.unite(number, other)
    return list(standing.values())[len(fixed) :]


def _wall_contacts(rings: list[Floats], shapes: Any, passage_m: float) -> dict[int, list[int]]:
    """For each shape, the number of a ring for each separate stretch of it that is in contact."""
    sides = sides_of(rings)
    ring_of = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    lengths_m = np.hypot(*(sides[:, 2:] - sides[:, :2]).T)
    ends_m = np.cumsum(lengths_m)
    starts_m, ends_m = (ends_m - lengths_m).tolist(), ends_m.tolist()
    around_m = np.bincount(ring_of, lengths_m).tolist()
    shape, side = shapely.STRtree(shapely.linestrings(sides.reshape(-1, 2, 2))).query(
        shapes, "dwithin", passage_m
    )
    near = defaultdict(list)
    for number, ring, index in sorted(
        zip(shape.tolist(), ring_of[side].tolist(), side.tolist(), strict=True)
    ):
        near[number, ring].append(index)
    contacts: dict[int, list[int]] = defaultdict(list)
    for (number, ring), indices in near.items():
        between_m = [starts_m[after] - ends_m[before] for before, after in pairwise(indices)]
        between_m.append(around_m[ring] + starts_m[indices[0]] - ends_m[indices[-1]])
        contacts[number] += [ring] * max(sum(gap_m > _NOTCH_M for gap_m in between_m), 1)
    return contacts
