"""A scene made ready for an agent of one size: what blocks its body, and where its centre can be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.left_out import NOTABLE_SHARE, LeftOutWarnings
from hogwild_envs.scenes.polygons import erode, sides_of, simplify
from hogwild_envs.scenes.scene import Floats, LeftOut, Scene
from hogwild_envs.sim.bundle import Bundle
from hogwild_envs.sim.delaunay import TriangulationError
from hogwild_envs.sim.geodesic import Roadmap, build_roadmap
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M, NavMesh, swept_area_m2, triangulate
from hogwild_envs.sim.rays import SegmentTree, build_tree

STEP_OVER_M = 0.05  # rugs and thresholds up to this height do not block

_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
_ROUNDING_M = 0.002
_SIMPLIFY_M = 0.0005
# Covers the simplification, and the chords that GEOS draws inside the arcs of the rounding.
_MARGIN_M = _SIMPLIFY_M + 0.2 * _ROUNDING_M
_RETRY_PADDING_M = (0.0, 1.3e-4, 3.7e-4, 9.1e-4)  # added to the radius, until the triangulation succeeds
_BARE_SOURCES = ("ros", "houseexpo")  # without objects, so that all of the floor is free space
_warnings = LeftOutWarnings()


class NoRoom(InputError):
    """A scene is sound, but too small or too narrow for the agent."""


@dataclass(frozen=True, eq=False)
class Level(Bundle):
    mesh: NavMesh  # for moving
    roadmap: Roadmap  # for geodesic distances
    obstacles: SegmentTree  # for casting rays


def build_level(scene: Scene, *, radius_m: float, height_m: float, fenced: bool = False) -> Level:
    """If it is `fenced`, the floor's edge is among the obstacles even where it has no wall."""
    walls, footprints = blockers(scene, height_m)
    if not all(np.isfinite(part).all() for part in (walls, footprints, *scene.floor)):
        raise InputError(f"Scene {scene.name!r} has a coordinate that is not a finite number; mend it.")
    for padding_m in _RETRY_PADDING_M:
        space = free_space(scene.floor, walls, footprints, radius_m + padding_m)
        if space.is_empty:
            raise NoRoom(
                f"Scene {scene.name!r} has no room for an agent of radius {radius_m} m; "
                "check its scale, or lower radius_m."
            )
        try:
            mesh = triangulate(space)
        except TriangulationError as error:
            failure = error
        else:
            if scene.source in _BARE_SOURCES:
                _check_floor_in_reach(scene, mesh, radius_m)
            if fenced:
                fence = sides_of([ring for ring in scene.floor if len(ring)])
                walls = np.concatenate([_off_the_rings(walls, fence), fence])
            return Level(mesh, build_roadmap(mesh), build_tree(np.concatenate([walls, outline(footprints)])))
    raise InputError(f"The floor of scene {scene.name!r} cannot be triangulated ({failure}); simplify it.")


def _check_floor_in_reach(scene: Scene, mesh: NavMesh, radius_m: float) -> None:
    """Warn of floor that no episode has, unless it adds little to what the file's reader has warned of."""
    floor_m2, swept_m2 = scene.floor_area_m2(), swept_area_m2(mesh, radius_m)
    lost_m2 = sum(part.area_m2 for part in scene.left_out)
    has_warned = lost_m2 >= NOTABLE_SHARE * (lost_m2 + floor_m2)
    if 0 < swept_m2 < floor_m2 * (1 - NOTABLE_SHARE * has_warned):
        cause = (
            f"is too narrow for an agent of radius {radius_m:g} m, or in closed spaces "
            f"under {2 * MIN_ISLAND_RADIUS_M:g} m across, where no episode is drawn"
        )
        parts = [*scene.left_out, LeftOut(area_m2=floor_m2 - swept_m2, cause=cause)]
        _warnings.check_parts(f"Scene {scene.name}", parts, swept_m2)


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
    points = np.concatenate(rings, dtype=np.float64)
    ring_of = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    space = erode(_floor(points, ring_of), _ROUNDING_M, quad_segs=2)
    inner_walls = shapely.linestrings(_off_the_rings(walls, sides_of(rings)).reshape(-1, 2, 2))
    solids = shapely.geometrycollections(np.append(inner_walls, shapely.polygons(footprints)))
    if not solids.is_empty:
        space = space.difference(solids.buffer(_ROUNDING_M, quad_segs=2))
    space = erode(space, radius_m - (_ROUNDING_M - _MARGIN_M), join_style="mitre")
    return simplify(space, _SIMPLIFY_M)


def _floor(points: Floats, ring_of: np.ndarray) -> Any:
    # Repair by linework applies the even-odd rule; the usual shell with holes needs none.
    rings = shapely.linearrings(points, indices=ring_of)
    if len(rings) > 1:
        rings = rings[np.argsort(-shapely.area(shapely.envelope(rings)), kind="stable")]
    (floor,) = shapely.polygons(rings, indices=np.zeros(len(rings), np.intp))
    return floor if floor.is_valid else shapely.make_valid(floor, method="linework")


def _off_the_rings(walls: Floats, sides: Floats) -> Floats:
    """Drop the walls that only repeat a side of the floor, as all do in an imported map."""
    sides = np.concatenate([sides, np.roll(sides, 2, axis=1)])
    known = set(np.ascontiguousarray(sides).view("V32").ravel().tolist())
    return walls[[wall not in known for wall in np.ascontiguousarray(walls).view("V32").ravel().tolist()]]
