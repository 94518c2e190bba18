"""A scene made ready for an agent of one size."""

from dataclasses import dataclass

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.bundle import Bundle
from hogwild_envs.sim.freespace import blockers, free_space, outline
from hogwild_envs.sim.geodesic import Roadmap, build_roadmap
from hogwild_envs.sim.navmesh import NavMesh, TriangulationError, triangulate
from hogwild_envs.sim.rays import SegmentTree, build_tree

_RETRY_PADDING_M = (0.0, 1.3e-4, 3.7e-4, 9.1e-4)


@dataclass(frozen=True, eq=False)
class Level(Bundle):
    mesh: NavMesh
    roadmap: Roadmap
    obstacles: SegmentTree


def prepare(scene: Scene, *, radius_m: float, height_m: float) -> Level:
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
            return Level(mesh, build_roadmap(mesh), build_tree(np.concatenate([walls, outline(footprints)])))
    raise InputError(f"The floor of scene {scene.name!r} cannot be triangulated ({failure}); simplify it.")
