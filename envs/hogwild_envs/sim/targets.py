"""The exact geodesic distance to the nearest of many points.

The nearest is either in sight, or reached through a corner that is. One field serves all the points: it
spreads from each corner's distance to the nearest point that the corner sees.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Ints, Singles, lean_kernel
from hogwild_envs.sim.geodesic import Roadmap, best_corner, corners_to_goal, spread
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.navmesh import WALL, NavMesh, corner, nearest_point
from hogwild_envs.sim.visibility import ANYWHERE, Workspace, workspace_for

NO_POINT = -1


@dataclass(frozen=True, eq=False)
class TargetSet(Bundle):
    """The points in triangle t are numbers `first[t]` to `first[t + 1]`."""

    points: DoubleRows  # [K, 2]
    first: Ints
    field_m: Singles  # [V]
    nearest: Ints  # [V]: the nearest point that each corner sees, or NO_POINT


def build_targets(level: Level, points: Floats, triangles: Ints | None = None) -> TargetSet:
    """From points [K, 2]. Without their triangles, each is moved to the nearest point of the mesh."""
    mesh = level.mesh
    if triangles is None:
        found = np.reshape([nearest_point(mesh, x, y) for x, y in points.tolist()], (-1, 3))
        triangles, points = found[:, 0].astype(np.int64), found[:, 1:]
    order, vertices = np.argsort(triangles, kind="stable"), len(mesh.points)
    first = np.searchsorted(triangles[order], np.arange(len(mesh.vertices) + 1))
    field_m = np.full(vertices, np.inf, np.float32)
    targets = TargetSet(points[order], first, field_m, np.full(vertices, NO_POINT))
    _fill_field(mesh, level.roadmap, workspace_for(vertices), targets)
    return targets


@lean_kernel
def _push(work: Workspace, height: int, edge: int, right: int, left: int) -> int:
    work.queue[height], work.rights[height], work.lefts[height] = edge, right, left
    return height + (edge != WALL)


@lean_kernel
def _nearest_in_sight(
    mesh: NavMesh, work: Workspace, targets: TargetSet, triangle: int, x: float, y: float, sides: range
) -> tuple[int, float]:
    """The nearest point in a triangle or seen through some of its sides, and its distance."""
    points, best, best_m2 = targets.points, NO_POINT, math.inf
    for i in range(targets.first[triangle], targets.first[triangle + 1]):
        gap_m2 = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2
        if gap_m2 < best_m2:
            best, best_m2 = i, gap_m2
    height = np.int64(0)
    for k in sides:
        ends = mesh.vertices[triangle]
        height = _push(work, height, mesh.twins[triangle, k % 3], ends[k % 3], ends[(k + 1) % 3])
    while height:  # the windows of `visibility`, each of which is searched for points
        height -= 1
        edge, right, left = work.queue[height], np.int32(work.rights[height]), np.int32(work.lefts[height])
        right_x, right_y = mesh.points[right, 0] - x, mesh.points[right, 1] - y
        left_x, left_y = mesh.points[left, 0] - x, mesh.points[left, 1] - y
        for i in range(targets.first[edge // 3], targets.first[edge // 3 + 1]):
            dx, dy = points[i, 0] - x, points[i, 1] - y
            if dx * dx + dy * dy < best_m2 and right_x * dy >= right_y * dx and dx * left_y >= dy * left_x:
                best, best_m2 = i, dx * dx + dy * dy
        far = mesh.ahead[edge, 0]
        far_x, far_y = mesh.points[far, 0] - x, mesh.points[far, 1] - y
        opens_right, opens_left = right_x * far_y > right_y * far_x, far_x * left_y > far_y * left_x
        if opens_right:
            height = _push(work, height, mesh.ahead[edge, 1], right, far if opens_left else left)
        if opens_left or not opens_right:
            height = _push(work, height, mesh.ahead[edge, 2], far if opens_right else right, left)
    return best, math.sqrt(best_m2)


@lean_kernel
def _fill_field(mesh: NavMesh, roadmap: Roadmap, work: Workspace, targets: TargetSet) -> None:
    for triangle in range(len(mesh.vertices)):
        for k in range(3):
            vertex = mesh.vertices[triangle, k]
            if roadmap.corners.juts[vertex]:
                x, y = corner(mesh, triangle, k)
                point, gap_m = _nearest_in_sight(mesh, work, targets, triangle, x, y, range(k + 1, k + 2))
                if gap_m < targets.field_m[vertex]:
                    targets.nearest[vertex], targets.field_m[vertex] = point, gap_m
    count = np.int64(0)
    for vertex in range(len(mesh.points)):
        work.queue[count], work.queued[vertex] = vertex, targets.nearest[vertex] != NO_POINT
        count += work.queued[vertex]
    spread(roadmap, work, targets.field_m, count, math.inf)


@lean_kernel
def _ways(
    mesh: NavMesh, work: Workspace, targets: TargetSet, triangle: int, x: float, y: float
) -> tuple[int, float, int, float]:
    """The best point in sight and the best corner, each with the distance that it gives."""
    point, direct_m = _nearest_in_sight(mesh, work, targets, triangle, x, y, range(3))
    vertex, around_m = best_corner(mesh, work, targets.field_m, np.int64(ANYWHERE), triangle, x, y)
    return point, direct_m, vertex, around_m


@lean_kernel
def distance_to_targets(
    mesh: NavMesh, work: Workspace, targets: TargetSet, triangle: int, x: float, y: float
) -> float:
    """Infinite if none can be reached."""
    _, direct_m, _, around_m = _ways(mesh, work, targets, triangle, x, y)
    return min(direct_m, around_m)


def path_to_targets(
    level: Level, work: Workspace, targets: TargetSet, triangle: int, x: float, y: float
) -> Floats:
    """[K, 2] points from (x, y) to the nearest target, which must be reachable."""
    point, direct_m, vertex, around_m = _ways(level.mesh, work, targets, triangle, x, y)
    corners = []
    if around_m < direct_m:
        corners = corners_to_goal(level.roadmap, targets.field_m, vertex)
        point = targets.nearest[corners[-1]]
    return np.array([(x, y), *level.mesh.points[corners], targets.points[point]])
