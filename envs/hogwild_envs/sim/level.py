"""A scene made ready for an agent of one size."""

from dataclasses import dataclass

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.left_out import NOTABLE_SHARE, LeftOutWarnings
from hogwild_envs.scenes.scene import LeftOut, Scene
from hogwild_envs.sim.bundle import Bundle
from hogwild_envs.sim.delaunay import TriangulationError
from hogwild_envs.sim.freespace import blockers, free_space, outline
from hogwild_envs.sim.geodesic import Roadmap, build_roadmap
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M, NavMesh, swept_area_m2, triangulate
from hogwild_envs.sim.rays import SegmentTree, build_tree

_RETRY_PADDING_M = (0.0, 1.3e-4, 3.7e-4, 9.1e-4)
_BARE_SOURCES = ("ros", "houseexpo")  # without objects, so that all of the floor is free space
_warnings = LeftOutWarnings()


@dataclass(frozen=True, eq=False)
class Level(Bundle):
    mesh: NavMesh
    roadmap: Roadmap
    obstacles: SegmentTree


def build_level(scene: Scene, *, radius_m: float, height_m: float) -> Level:
    walls, footprints = blockers(scene, height_m)
    if not all(np.isfinite(part).all() for part in (walls, footprints, *scene.floor)):
        raise InputError(f"Scene {scene.name!r} has a coordinate that is not a finite number; mend it.")
    for padding_m in _RETRY_PADDING_M:
        space = free_space(scene.floor, walls, footprints, radius_m + padding_m)
        if space.is_empty:
            raise InputError(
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
