"""How much can be seen from a connected piece of floor: what `coverage` is a share of."""

import math

import numpy as np

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import DoubleRows, Doubles, Singles, lean_kernel
from hogwild_envs.sim.grid import (
    CELL_M,
    FieldOfView,
    TiledGrids,
    cells_in_view,
    new_field_of_view,
    new_grids,
    with_room,
)
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.mapping import RANGE_M
from hogwild_envs.sim.navmesh import NavMesh
from hogwild_envs.sim.rays import Fan, cast
from hogwild_envs.tasks.explore.survey import WORTH, count_view
from hogwild_envs.tasks.explore.surveyor import RAYS, survey_fan

SPACING_M = 0.7


def seeable_m2(level: Level, island: int, hfov_deg: float) -> float:
    """The area that a survey finds by looking all round from places about SPACING_M apart, edges included."""
    rng = np.random.default_rng(0)
    points, turns = _viewpoints(level.mesh, island, rng), math.ceil(360 / hfov_deg)
    headings_rad = 2 * math.pi * (rng.random((len(points), 1)) + np.arange(turns)) / turns
    poses = np.column_stack([points.repeat(turns, axis=0), headings_rad.ravel()])
    sheets, sight, fan = new_grids(1), new_field_of_view(RAYS, hfov_deg, RANGE_M), survey_fan(hfov_deg)
    depths_m, view = np.zeros(RAYS, np.float32), 0
    while view < len(poses):
        sheets = with_room(sheets, 4 * sight.tiles)
        view = _look_from(level, fan, sight, sheets, poses, view, depths_m, WORTH)
    return int(np.count_nonzero(sheets.tiles)) / round(CELL_M**-2)


def _viewpoints(mesh: NavMesh, island: int, rng: np.random.Generator) -> Floats:
    corners = mesh.points[mesh.vertices[mesh.islands == island]]
    one, other = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    areas_m2 = abs(one[0] * other[1] - one[1] * other[0]) / 2
    chosen = corners.repeat(np.ceil(4 * areas_m2 / SPACING_M**2).astype(int), axis=0)
    inside = (rng.dirichlet((1, 1, 1), len(chosen))[..., None] * chosen).sum(axis=1)
    thinned = [
        points[np.unique(np.floor(points / SPACING_M) @ (1, 1j), return_index=True)[1]]
        for points in (inside, corners.reshape(-1, 2))
    ]
    return np.concatenate(thinned)


@lean_kernel
def _look_from(
    level: Level,
    fan: Fan,
    sight: FieldOfView,
    sheets: TiledGrids,
    poses: DoubleRows,
    first: int,
    depths_m: Singles,
    worth: Doubles,
) -> int:
    """Returns the pose at which the sheets ran out of room, or else the number of poses."""
    for view in range(first, len(poses)):
        if sheets.spare[0] < sight.tiles:
            return view
        pose = poses[view]
        cast(level.obstacles, fan, pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]), depths_m)
        spans, hits = cells_in_view(sight, depths_m, pose)
        count_view(sheets, sight, np.int64(0), spans, hits, view, worth)
    return len(poses)
