"""Meshes, scanned or drawn: a scene for each storey, in the mesh's own coordinates."""

import logging
from pathlib import Path

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about
from hogwild_envs.scenes.import_options import ImportOptions
from hogwild_envs.scenes.importers.mesh.formats import read_mesh
from hogwild_envs.scenes.importers.mesh.missing_floor import missing_floor_m, with_floor
from hogwild_envs.scenes.importers.mesh.obstacles import storey_scene
from hogwild_envs.scenes.importers.mesh.orientation import (
    aligned_with_axes,
    configured_directions,
    nearest_axis,
    upright_turn,
)
from hogwild_envs.scenes.importers.mesh.storeys import find_storeys, on_fine_grid
from hogwild_envs.scenes.importers.mesh.voxels import TriangleSoup, VoxelGrid
from hogwild_envs.scenes.importers.outline import FAR_FROM_ORIGIN_M, MAX_COORDINATE_M, MIN_FLOOR_M2
from hogwild_envs.scenes.scene import LeftOut, Scene
from hogwild_envs.scenes.scene_names import storey_name

logger = logging.getLogger("hogwild_envs")

MAX_EXTENT_M = 500.0
MAX_SHORTEST_SIDE_M = 75.0  # a room in inches or centimetres is more, and hardly any building

_SCALE_CURE = "If it is not in metres, import it with `hogwild scenes import --scale`: 0.01 for centimetres."


def mesh_scenes(path: Path, name: str, options: ImportOptions) -> list[Scene]:
    """A scene for each storey, from the lowest up."""
    mesh, configured = read_mesh(path), configured_directions(path)
    triangles = mesh.triangles * options.scale
    with errors_about(path):
        low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
        size = " x ".join(f"{side_m:,.1f}" for side_m in high - low)
        if (high - low).max() > MAX_EXTENT_M or np.abs(low).max() > MAX_COORDINATE_M:
            raise InputError(f"it is {size} m; the limit is {MAX_EXTENT_M:g} m across. {_SCALE_CURE}")
        if (high - low).min() > MAX_SHORTEST_SIDE_M:
            raise InputError(f"it is {size} m, too large in every direction for a building. {_SCALE_CURE}")
        shift = np.floor(low) if np.abs(low).max() > FAR_FROM_ORIGIN_M else np.zeros(3)
        soup = TriangleSoup.of(triangles - shift)
        turn = upright_turn(soup, options.up or mesh.stated_up, configured)
        up = nearest_axis(turn[2])
        soup, yaw_rad = aligned_with_axes(soup.turned(turn))
        if (level_m := missing_floor_m(soup)) is not None:
            soup = with_floor(soup, VoxelGrid.fine(*soup.bounds()), level_m)
        floor_maps = [found for rough in find_storeys(soup) if (found := on_fine_grid(soup, rough))]
        if not floor_maps:
            raise InputError(
                f"it has no floor to walk on with {up} up: a level area of {MIN_FLOOR_M2:g} m² with room "
                f"to stand. It is {size} m. {_SCALE_CURE} Its --up chooses another axis."
            )
        scenes = []
        for storey, floor_map in enumerate(sorted(floor_maps, key=lambda floor_map: floor_map.level_m)):
            to_source = np.eye(4)
            to_source[:3, :3] = turn.T / options.scale
            to_source[:3, 3] = (shift + floor_map.level_m * turn[2]) / options.scale
            labels = {
                "name": storey_name(name, storey) if len(floor_maps) > 1 else name,
                "storey": storey,
                "source": "mesh",
                "to_source": to_source,
                "mesh": str(path.absolute()),
                "left_out": tuple(
                    LeftOut(area_m2=float(m2), cause=cause) for cause, m2 in floor_map.left_out.items() if m2
                ),
            }
            scenes.append(storey_scene(floor_map, yaw_rad, **labels))
    heights = ", ".join(f"{round(scene.origin[2], 2) + 0.0:g}" for scene in scenes)
    logger.info("Imported %s, with %s up and floors at %s m", path, up, heights)
    return scenes
