"""Take a building off the square: turn it, slant its walls, or bend it along an arc."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from hogwild_envs.scenes.generator.boxes import HouseFrame
from hogwild_envs.scenes.generator.untidy.draft import Draft, Outline, Piece
from hogwild_envs.scenes.polygons import sides_of
from hogwild_envs.scenes.scene import Floats

_CHORD_ERROR_M = 0.03  # well under the thinnest wall, so that its two faces cannot cross


def turn(draft: Draft, yaw_rad: float) -> None:
    frame = HouseFrame(yaw_rad)
    _move(draft, frame.points)
    draft.objects = [
        replace(
            item, centre=frame.point(*item.centre), yaw_rad=math.remainder(item.yaw_rad + yaw_rad, math.tau)
        )
        for item in draft.objects
    ]


def slant(random: Random, draft: Draft) -> None:
    """A shear and a perspective, which keep walls straight but neither square nor parallel."""
    centre, half_m = _extent(draft)
    shear = random.uniform(-0.45, 0.45)
    taper_x, taper_y = (random.uniform(-0.1, 0.1) / reach_m for reach_m in half_m)

    def mapping(points: Floats) -> Floats:
        x, y = (points - centre).T
        distance = 0.92 + taper_x * x + taper_y * y  # under 1 on average, so that doors hardly narrow
        return np.stack([(x + shear * y) / distance, y / distance], axis=1)

    _move(draft, mapping)


def bend(random: Random, draft: Draft) -> None:
    """Walls along x become arcs, and walls along y their radii."""
    centre, (half_x, half_y) = _extent(draft)
    radius_m = max(2 * half_x / random.uniform(0.6, 2.2), 4 * half_y)
    chord_m = math.sqrt(8 * radius_m * _CHORD_ERROR_M / 1.25)

    def mapping(points: Floats) -> Floats:
        x, y = (points - centre).T
        return np.stack([np.sin(x / radius_m), np.cos(x / radius_m)], axis=1) * (radius_m + y)[:, None]

    def divided(piece: Piece) -> Piece:
        outline = _as_outline(_divide(np.array(piece.outline), chord_m))
        return Piece.solid(outline) if len(piece.solids) == 1 else piece

    draft.rings = [_divide(ring, chord_m) for ring in draft.rings]
    draft.rooms = [replace(room, outline=_divide(room.outline, chord_m)) for room in draft.rooms]
    draft.proposed = [divided(piece) for piece in draft.proposed]
    _move(draft, lambda points: mapping(points) - (0.0, radius_m))


def _extent(draft: Draft) -> tuple[Floats, list[float]]:
    low, high = draft.rings[0].min(axis=0), draft.rings[0].max(axis=0)
    return (low + high) / 2, ((high - low) / 2).tolist()


def _divide(ring: Floats, chord_m: float) -> Floats:
    points = []
    for x0, y0, x1, y1 in sides_of([ring]).tolist():
        count = 1 + int(abs(x1 - x0) / chord_m)
        points += [(x0 + (x1 - x0) * k / count, y0 + (y1 - y0) * k / count) for k in range(count)]
    return np.array(points)


def _as_outline(points: Floats) -> Outline:
    return [(x, y) for x, y in points.tolist()]


def _move(draft: Draft, mapping: Callable[[Floats], Floats]) -> None:
    """Move all but the objects, which are boxes and can only be turned."""
    draft.rings = [mapping(ring) for ring in draft.rings]
    draft.rooms = [replace(room, outline=mapping(room.outline)) for room in draft.rooms]
    ends = mapping(np.reshape([door.segment for door in draft.doors], (-1, 2))).reshape(-1, 4).tolist()
    draft.doors = [
        replace(door, segment=(x0, y0, x1, y1))
        for door, (x0, y0, x1, y1) in zip(draft.doors, ends, strict=True)
    ]
    for pieces in draft.placed, draft.proposed:
        points = [point for piece in pieces for part in (piece.outline, *piece.solids) for point in part]
        moved = iter(_as_outline(mapping(np.reshape(points, (-1, 2)))))
        pieces[:] = [
            Piece([next(moved) for _ in outline], [[next(moved) for _ in solid] for solid in solids])
            for outline, solids in pieces
        ]
