"""What blocks a body, and where its centre can be."""

from typing import Any

import numpy as np
import shapely

from hogwild_envs.scenes.scene import Floats, Scene

STEP_OVER_M = 0.05  # rugs and thresholds up to this height do not block

_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
_ROUNDING_M = 0.002
_SIMPLIFY_M = 0.0005
# Covers the simplification, and the chords that GEOS draws inside the arcs of the rounding.
_MARGIN_M = _SIMPLIFY_M + 0.2 * _ROUNDING_M


def blockers(scene: Scene, height_m: float) -> tuple[Floats, Floats]:
    """The walls [N, 4] and the objects' footprints [M, 4, 2] that a body of this height runs into."""
    segments = np.asarray(scene.walls.segments, np.float64).reshape(-1, 4)
    bottom_m, top_m = np.reshape(scene.walls.heights_m, (-1, 2)).T
    objects = [o for o in scene.objects if o.bottom_m < height_m and o.top_m > STEP_OVER_M]
    # The same corners as `SceneObject.footprint`, for all objects at once.
    x, y, width, depth, yaw = np.reshape([(*o.centre, *o.size_m, o.yaw_rad) for o in objects], (-1, 5)).T[
        ..., None
    ]
    corners = x + 1j * y + np.exp(1j * yaw) * (width * _SQUARE.real + 1j * depth * _SQUARE.imag)
    footprints = np.stack([corners.real, corners.imag], axis=-1)
    return segments[(bottom_m < height_m) & (top_m > STEP_OVER_M)], footprints


def outline(ring: Floats) -> Floats:
    """The sides [N, 4] of a ring [K, 2] or of a stack of rings [M, K, 2]."""
    return np.concatenate([ring, np.roll(ring, -1, axis=-2)], axis=-1).reshape(-1, 4)


def free_space(rings: tuple[Floats, ...], walls: Floats, footprints: Floats, radius_m: float) -> Any:
    """The polygons on which a disc's centre keeps the disc on the floor and clear of every blocker.

    Corners are first rounded at a tiny radius, then pushed out with mitres. That draws few-sided
    corners outside the true arcs, where GEOS's own round joins would cut inside them.
    """
    rings = tuple(ring for ring in rings if len(ring) >= 3)
    if not rings:
        return shapely.Polygon()
    space = _floor(rings).buffer(-_ROUNDING_M, quad_segs=2)
    inner_walls = shapely.linestrings(_off_the_rings(walls, rings).reshape(-1, 2, 2))
    solids = shapely.geometrycollections([*inner_walls, *shapely.polygons(footprints)])
    if not solids.is_empty:
        space = space.difference(solids.buffer(_ROUNDING_M, quad_segs=2))
    space = space.buffer(_ROUNDING_M - _MARGIN_M - radius_m, join_style="mitre")
    return space.simplify(_SIMPLIFY_M)


def _floor(rings: tuple[Floats, ...]) -> Any:
    # Repair by linework applies the even-odd rule; the usual shell with holes needs none.
    shell, *holes = sorted(map(shapely.linearrings, rings), key=lambda ring: -ring.envelope.area)
    floor = shapely.Polygon(shell, holes)
    return floor if floor.is_valid else shapely.make_valid(floor, method="linework")


def _off_the_rings(walls: Floats, rings: tuple[Floats, ...]) -> Floats:
    """Drop the walls that only repeat a side of the floor, as all do in an imported map."""
    sides = np.concatenate([outline(np.asarray(ring, np.float64)) for ring in rings])
    known = set(np.concatenate([sides, np.roll(sides, 2, axis=1)]).view("V32").ravel().tolist())
    return walls[[wall not in known for wall in np.ascontiguousarray(walls).view("V32").ravel().tolist()]]
