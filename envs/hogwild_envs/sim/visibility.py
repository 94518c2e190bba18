"""Which vertices of the navmesh a point sees, by triangular expansion.

A window is a wedge of directions entering a triangle through one edge. The triangle's far vertex
splits it in two or sends it to one side, and walls end it.
"""

from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, DoubleRows, Flags, Indices, Ints, lean_kernel
from hogwild_envs.sim.navmesh import WALL, NavMesh, corner


@dataclass(frozen=True, eq=False)
class Workspace(Bundle):
    """Scratch memory for one thread. Its length is a power of two, so that queues wrap with a mask."""

    queue: Ints  # edges while looking, vertices while spreading distances
    wedges: DoubleRows  # [.., 4]: the right and left directions of each queued window
    seen: Indices
    queued: Flags


def workspace_for(vertex_count: int) -> Workspace:
    # Each window beyond the first three is split off by a different vertex.
    size = 1 << (vertex_count + 4).bit_length()
    return Workspace(
        np.zeros(size, np.int64), np.zeros((size, 4)), np.zeros(size, np.uint32), np.zeros(size, np.bool_)
    )


@lean_kernel
def _open_window(
    mesh: NavMesh, work: Workspace, count: int, triangle: int, k: int, x: float, y: float
) -> int:
    right_x, right_y = corner(mesh, triangle, k)
    left_x, left_y = corner(mesh, triangle, k + 1)
    work.queue[count] = mesh.twins[triangle, k]
    work.wedges[count, 0], work.wedges[count, 1] = right_x - x, right_y - y
    work.wedges[count, 2], work.wedges[count, 3] = left_x - x, left_y - y
    return count + (mesh.twins[triangle, k] != WALL)


@lean_kernel
def _expand(mesh: NavMesh, work: Workspace, x: float, y: float, tail: int, seen: int) -> int:
    # Both halves are always written and the counters say which stay: no branch here can be predicted.
    queue, wedges, mask = work.queue, work.wedges, np.uint32(len(work.queue) - 1)
    head = 0
    while head != tail:
        at = np.uint32(head & mask)
        head += 1
        edge = np.uint32(queue[at])
        right_x, right_y, left_x, left_y = wedges[at, 0], wedges[at, 1], wedges[at, 2], wedges[at, 3]
        vertex, right_edge, left_edge = (
            np.uint32(mesh.ahead[edge, 0]),
            mesh.ahead[edge, 1],
            mesh.ahead[edge, 2],
        )
        far_x, far_y = mesh.points[vertex, 0] - x, mesh.points[vertex, 1] - y
        opens_right = right_x * far_y > right_y * far_x
        opens_left = far_x * left_y > far_y * left_x
        work.seen[np.uint32(seen & mask)] = vertex
        seen += opens_right & opens_left

        at = np.uint32(tail & mask)
        queue[at], wedges[at, 0], wedges[at, 1] = right_edge, right_x, right_y
        wedges[at, 2] = far_x if opens_left else left_x
        wedges[at, 3] = far_y if opens_left else left_y
        tail += opens_right & (right_edge != WALL)

        at = np.uint32(tail & mask)
        queue[at], wedges[at, 2], wedges[at, 3] = left_edge, left_x, left_y
        wedges[at, 0] = far_x if opens_right else right_x
        wedges[at, 1] = far_y if opens_right else right_y
        tail += opens_left & (left_edge != WALL)
    return seen


@lean_kernel
def look_from_point(mesh: NavMesh, work: Workspace, triangle: int, x: float, y: float) -> int:
    """Fill `work.seen` and return its length. Of vertices exactly in line, only the nearest counts."""
    windows, seen = np.int64(0), np.int64(0)
    for k in range(3):
        work.seen[seen] = mesh.vertices[triangle, k]
        seen += 1
        windows = _open_window(mesh, work, windows, triangle, k, x, y)
    return _expand(mesh, work, x, y, windows, seen)


@lean_kernel
def look_from_vertex(mesh: NavMesh, work: Workspace, vertex: int) -> int:
    """Like `look_from_point`, through the fan of triangles around a vertex."""
    x, y = mesh.points[vertex, 0], mesh.points[vertex, 1]
    windows, seen = np.int64(0), np.int64(0)
    edge = np.int64(mesh.wall_edges[vertex])
    while edge != WALL:
        triangle, k = edge // 3, edge % 3
        work.seen[seen] = mesh.vertices[triangle, (k + 1) % 3]
        work.seen[seen + 1] = mesh.vertices[triangle, (k + 2) % 3]
        seen += 1
        windows = _open_window(mesh, work, windows, triangle, (k + 1) % 3, x, y)
        edge = mesh.twins[triangle, (k + 2) % 3]
    return _expand(mesh, work, x, y, windows, seen + 1)
