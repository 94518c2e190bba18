"""Which vertices of the navmesh a point sees, by triangular expansion.

A window is a wedge of directions entering a triangle through one edge. The triangle's far vertex
splits it in two or sends it to one side, and walls end it.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, Flags, Indices, lean_kernel
from hogwild_envs.sim.navmesh import WALL, NavMesh, corner, leads_to

ANYWHERE = -1


@dataclass(frozen=True, eq=False)
class Workspace(Bundle):
    """Scratch memory for one thread. Its length is a power of two, so that queues wrap with a mask."""

    queue: Indices  # the edge of each window; or vertices, while distances spread
    rights: Indices  # the vertices that bound each window
    lefts: Indices
    seen: Indices
    queued: Flags


def workspace_for(vertex_count: int) -> Workspace:
    # Each window beyond the first three is split off by a different vertex.
    size = 1 << (vertex_count + 4).bit_length()
    queue, rights, lefts, seen = np.zeros((4, size), np.uint32)
    return Workspace(queue, rights, lefts, seen, np.zeros(size, np.bool_))


@lean_kernel
def is_in_sight(mesh: NavMesh, triangle: int, x: float, y: float, goal: int, dx: float, dy: float) -> bool:
    """Whether the line from (x, y) reaches a point (dx, dy) away, in the triangle `goal`."""
    if triangle == goal:
        return True
    edge = WALL
    for k in range(3):
        right_x, right_y = corner(mesh, triangle, k)
        left_x, left_y = corner(mesh, triangle, k + 1)
        if (dx * (right_y - y) <= dy * (right_x - x)) & (dx * (left_y - y) > dy * (left_x - x)):
            edge = mesh.twins[triangle, k]
    while leads_to(mesh.beyond, edge, mesh.numbers[goal]):
        row = np.uint32(edge)
        if row // 3 == goal:
            return True
        far = np.uint32(mesh.ahead[row, 0])
        is_left = dx * (mesh.points[far, 1] - y) > dy * (mesh.points[far, 0] - x)
        edge = mesh.ahead[row, np.uint32(2 - is_left)]
    return False


@lean_kernel
def _is_worth_entering(mesh: NavMesh, edge: int, goal: int) -> bool:
    return edge != WALL if goal == ANYWHERE else leads_to(mesh.beyond, edge, mesh.numbers[np.uint32(goal)])


@lean_kernel
def _open_window(mesh: NavMesh, work: Workspace, count: int, triangle: int, k: int, goal: int) -> int:
    work.queue[count] = mesh.twins[triangle, k]
    work.rights[count], work.lefts[count] = mesh.vertices[triangle, k], mesh.vertices[triangle, (k + 1) % 3]
    return count + _is_worth_entering(mesh, mesh.twins[triangle, k], goal)


@lean_kernel
def _is_beyond(mesh: NavMesh, edge: int, x: float, y: float, range_m: float) -> bool:
    """Whether an edge lies wholly to one side of the square that reaches so far from (x, y)."""
    ax, ay = corner(mesh, edge // 3, edge % 3)
    bx, by = corner(mesh, edge // 3, edge % 3 + 1)
    return max(min(ax, bx) - x, x - max(ax, bx), min(ay, by) - y, y - max(ay, by)) > range_m


@lean_kernel
def _expand(
    mesh: NavMesh, work: Workspace, x: float, y: float, waiting: int, seen: int, goal: int, range_m: float
) -> int:
    """Follow the `waiting` windows on the stack, and return the new length of `work.seen`."""
    points = mesh.points
    while waiting:
        waiting -= 1
        top = np.uint32(waiting)
        edge, right, left = np.int32(work.queue[top]), work.rights[top], work.lefts[top]
        right_x, right_y = points[right, 0] - x, points[right, 1] - y
        left_x, left_y = points[left, 0] - x, points[left, 1] - y
        while range_m == math.inf or not _is_beyond(mesh, np.int64(edge), x, y, range_m):
            row = np.uint32(edge)
            far, right_edge, left_edge = np.uint32(mesh.ahead[row, 0]), mesh.ahead[row, 1], mesh.ahead[row, 2]
            far_x, far_y = points[far, 0] - x, points[far, 1] - y
            if right_x * far_y <= right_y * far_x:
                edge = left_edge
            elif far_x * left_y <= far_y * left_x:
                edge = right_edge
            else:  # go on to the right, and leave the left half for later
                work.seen[np.uint32(seen)] = far
                seen += 1
                top = np.uint32(waiting)
                work.queue[top], work.rights[top], work.lefts[top] = left_edge, far, left
                waiting += _is_worth_entering(mesh, left_edge, goal)
                edge, left, left_x, left_y = right_edge, far, far_x, far_y
            if not _is_worth_entering(mesh, edge, goal):
                break
    return seen


@lean_kernel
def look_from_point(mesh: NavMesh, work: Workspace, triangle: int, x: float, y: float, goal: int) -> int:
    """Fill `work.seen` and return its length. Of vertices exactly in line, only the nearest counts.

    Dead ends without the triangle `goal` are skipped, unless that is ANYWHERE.
    """
    windows, seen = np.int64(0), np.int64(0)
    for k in range(3):
        work.seen[seen] = mesh.vertices[triangle, k]
        seen += 1
        windows = _open_window(mesh, work, windows, triangle, k, goal)
    return _expand(mesh, work, x, y, windows, seen, goal, math.inf)


@lean_kernel
def look_from_vertex(mesh: NavMesh, work: Workspace, vertex: int, range_m: float) -> int:
    """Like `look_from_point`, through the fan of triangles around a vertex. Exact to `range_m`."""
    x, y = mesh.points[vertex, 0], mesh.points[vertex, 1]
    windows, seen, goal = np.int64(0), np.int64(0), np.int64(ANYWHERE)
    edge = np.int64(mesh.wall_edges[vertex])
    while edge != WALL:
        triangle, k = edge // 3, edge % 3
        work.seen[seen] = mesh.vertices[triangle, (k + 1) % 3]
        work.seen[seen + 1] = mesh.vertices[triangle, (k + 2) % 3]
        seen += 1
        windows = _open_window(mesh, work, windows, triangle, (k + 1) % 3, goal)
        edge = mesh.twins[triangle, (k + 2) % 3]
    return _expand(mesh, work, x, y, windows, seen + 1, goal, range_m)
