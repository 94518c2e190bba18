"""Exact shortest paths on the navmesh, to one goal or to the nearest of many.

A shortest path is straight except where it wraps around a corner that juts into the free space, so it
follows lines that graze corners at both ends. A goal's *field* holds the distance from each vertex
along such lines; the distance from any other point goes through the best vertex that it sees.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import (
    Bundle,
    DoubleRows,
    Doubles,
    Flags,
    IndexRows,
    Indices,
    Ints,
    Singles,
    lean_kernel,
)
from hogwild_envs.sim.navmesh import WALL, NavMesh, corner, nearest_point
from hogwild_envs.sim.visibility import ANYWHERE, Workspace, look_from_point, look_from_vertex, workspace_for

NO_VERTEX = NO_POINT = -1
TOLERANCE = 1e-7  # on sines: a line along a wall grazes it
BAND_M = 4.0  # distances spread in bands this wide, which is cheaper than keeping a heap in order
# In a hall most corners see each other, so a large level finds only the lines that a field asks for.
MAX_LINKED_AT_ONCE = 4096  # vertices
MAX_LINES_KEPT = 512  # for each vertex, on average
_SAMPLED_VERTICES = 256
_NO_WORK = workspace_for(0)


@dataclass(frozen=True, eq=False)
class Corners(Bundle):
    is_reflex: Flags  # [V]: whether the vertex juts into the free space
    sides: DoubleRows  # [V, 4]: unit vectors along the two walls that meet at each vertex


@dataclass(frozen=True, eq=False)
class Roadmap(Bundle):
    """The grazing lines from vertex v are numbers `spans[v, 0]` to `spans[v, 1]`."""

    mesh: NavMesh
    corners: Corners
    spans: IndexRows
    targets: Indices
    lengths_m: Singles
    ranges_m: Doubles  # [V]: only lines longer than this can be missing
    whole_m: float  # a range from which on none is missing
    used: Indices  # [1]: how many lines are stored
    work: Workspace  # for linking

    @property
    def nbytes(self) -> int:
        return super().nbytes - self.mesh.nbytes  # which its level counts


def build_roadmap(mesh: NavMesh) -> Roadmap:
    points = mesh.points.view(np.complex128).ravel()
    following = mesh.vertices[mesh.wall_edges // 3, (mesh.wall_edges + 1) % 3]
    sides = np.stack([points[following], points[np.argsort(following)]], axis=1) - points[:, None]
    sides /= abs(sides)
    corners = Corners((sides[:, 0].conj() * sides[:, 1]).imag < TOLERANCE, sides.view(np.float64))

    spans, work = np.zeros((len(points), 2), np.uint32), workspace_for(len(points))
    if len(points) > MAX_LINKED_AT_ONCE:
        return _unlinked_roadmap(mesh, corners, spans, work)
    targets = np.zeros(16 * len(points), np.uint32)
    while (count := _link_corners(mesh, corners, work, spans, targets)) > len(targets):
        targets = np.zeros(count, np.uint32)
    targets = targets[:count].copy()
    lengths_m = np.abs(points[targets] - np.repeat(points, spans[:, 1] - spans[:, 0])).astype(np.float32)
    ranges_m, used = np.full(len(points), math.inf), np.array([count], np.uint32)
    return Roadmap(mesh, corners, spans, targets, lengths_m, ranges_m, 0.0, used, _NO_WORK)


def _unlinked_roadmap(mesh: NavMesh, corners: Corners, spans: IndexRows, work: Workspace) -> Roadmap:
    """With room for as many lines as a sample of the vertices suggests."""
    sample = np.random.default_rng(0).integers(len(spans), size=_SAMPLED_VERTICES)
    nowhere, ranges_m, used = np.zeros(0, np.uint32), np.zeros(len(spans)), np.zeros(1, np.uint32)
    mean_lines = np.mean(
        [_find_lines(mesh, corners, work, vertex, math.inf, nowhere, 0) for vertex in sample]
    )
    room = int(len(spans) * min(1.5 * mean_lines, MAX_LINES_KEPT)) + len(work.seen)
    targets, lengths_m = np.zeros(room, np.uint32), np.zeros(room, np.float32)
    extent_m = np.ptp(mesh.points, axis=0).max()
    return Roadmap(mesh, corners, spans, targets, lengths_m, ranges_m, extent_m, used, work)


@lean_kernel
def _grazes(corners: Corners, vertex: int, dx: float, dy: float) -> bool:
    sides = corners.sides
    one, other = dx * sides[vertex, 1] - dy * sides[vertex, 0], dx * sides[vertex, 3] - dy * sides[vertex, 2]
    return corners.is_reflex[vertex] & (one * other >= -TOLERANCE * (dx * dx + dy * dy))


@lean_kernel
def _find_lines(
    mesh: NavMesh,
    corners: Corners,
    work: Workspace,
    vertex: int,
    range_m: float,
    targets: Indices,
    count: int,
) -> int:
    """Store a vertex's lines after the first `count`, as far as they fit, and return the new count."""
    for i in range(look_from_vertex(mesh, work, vertex, range_m) if corners.is_reflex[vertex] else 0):
        other = np.int64(work.seen[i])
        dx, dy = (
            mesh.points[other, 0] - mesh.points[vertex, 0],
            mesh.points[other, 1] - mesh.points[vertex, 1],
        )
        if _grazes(corners, vertex, dx, dy) & _grazes(corners, other, dx, dy):
            if count < len(targets):
                targets[count] = other
            count += 1
    return count


@lean_kernel
def _link_corners(
    mesh: NavMesh, corners: Corners, work: Workspace, spans: IndexRows, targets: Indices
) -> int:
    """Returns the number of lines, which is more than were stored if `targets` is too short."""
    count = np.int64(0)
    for vertex in range(len(mesh.points)):
        spans[vertex, 0] = count
        count = _find_lines(mesh, corners, work, vertex, math.inf, targets, count)
        spans[vertex, 1] = count
    return int(count)


@lean_kernel
def link(roadmap: Roadmap, vertex: int, range_m: float) -> None:
    """Find a vertex's lines of up to this length. A full roadmap forgets all others first."""
    if roadmap.used[0] + len(roadmap.work.seen) > len(roadmap.targets):
        roadmap.used[0] = 0
        roadmap.ranges_m.fill(0)
    mesh, first = roadmap.mesh, np.int64(roadmap.used[0])
    last = _find_lines(mesh, roadmap.corners, roadmap.work, vertex, range_m, roadmap.targets, first)
    x, y = mesh.points[vertex, 0], mesh.points[vertex, 1]
    for line in range(first, last):
        other = roadmap.targets[line]
        roadmap.lengths_m[line] = math.hypot(mesh.points[other, 0] - x, mesh.points[other, 1] - y)
    roadmap.spans[vertex, 0], roadmap.spans[vertex, 1], roadmap.used[0] = first, last, last
    roadmap.ranges_m[vertex] = range_m


@lean_kernel
def fill_field(
    mesh: NavMesh,
    roadmap: Roadmap,
    work: Workspace,
    field_m: Singles,
    triangle: int,
    x: float,
    y: float,
    reach_m: float,
) -> float:
    """Compute the field of the goal (x, y) to at least `reach_m`, and return how far it is exact."""
    for i in range(len(mesh.points)):
        field_m[i], work.queued[i] = math.inf, False
    count = np.int64(0)
    for i in range(look_from_point(mesh, work, triangle, x, y, np.int64(ANYWHERE))):
        vertex = np.int64(work.seen[i])
        dx, dy = mesh.points[vertex, 0] - x, mesh.points[vertex, 1] - y
        if _grazes(roadmap.corners, vertex, dx, dy):
            field_m[vertex], work.queued[vertex] = math.sqrt(dx * dx + dy * dy), True
            work.queue[count] = vertex
            count += 1
    return spread(roadmap, work, field_m, count, reach_m)


@lean_kernel
def spread(roadmap: Roadmap, work: Workspace, field_m: Singles, tail: int, reach_m: float) -> float:
    """Extend a field from the first `tail` vertices of `work.queue`. Returns how far it is exact."""
    queue, queued, later, mask = work.queue, work.queued, work.seen, np.uint32(len(work.queue) - 1)
    exact_m, range_m = 0.0, reach_m if reach_m < roadmap.whole_m else math.inf
    while exact_m < reach_m:
        head, waiting, band_m = 0, 0, exact_m + BAND_M
        while head != tail:
            vertex = queue[np.uint32(head & mask)]
            head += 1
            here_m = field_m[vertex]
            is_later = here_m > band_m
            later[np.uint32(waiting)] = vertex
            waiting += is_later
            queued[vertex] = is_later
            if roadmap.ranges_m[vertex] < range_m and not is_later:
                link(roadmap, np.int64(vertex), range_m)
            for line in range(roadmap.spans[vertex, 0], roadmap.spans[vertex, np.uint32(1 - is_later)]):
                target = roadmap.targets[np.uint32(line)]
                known_m, offered_m = field_m[target], here_m + roadmap.lengths_m[np.uint32(line)]
                field_m[target] = min(known_m, offered_m)
                queue[np.uint32(tail & mask)] = target
                joins = (offered_m < known_m) & (not queued[target])
                queued[target] |= joins
                tail += joins
        # A vertex may have come nearer while it waited, so the band itself is not yet certain.
        exact_m, tail = math.inf, waiting
        for i in range(waiting):
            queue[i] = later[i]
            exact_m = min(exact_m, field_m[later[i]])
    return min(exact_m, range_m)


@lean_kernel
def best_corner(
    mesh: NavMesh, work: Workspace, field_m: Singles, goal_triangle: int, triangle: int, x: float, y: float
) -> tuple[int, float]:
    """The first corner of the shortest path to a goal that is out of sight, and the path's length."""
    best, best_m = NO_VERTEX, math.inf
    for i in range(look_from_point(mesh, work, triangle, x, y, goal_triangle)):
        vertex = work.seen[i]
        dx, dy = mesh.points[vertex, 0] - x, mesh.points[vertex, 1] - y
        length_m = field_m[vertex] + math.sqrt(dx * dx + dy * dy)
        best = vertex if length_m < best_m else best
        best_m = min(best_m, length_m)
    return best, best_m


def corners_to_goal(roadmap: Roadmap, field_m: Singles, vertex: int) -> list[int]:
    """The corners of the shortest path from `vertex`, itself included."""
    path = [vertex]
    while True:
        if roadmap.ranges_m[vertex] < field_m[vertex]:
            link(roadmap, vertex, float(field_m[vertex]))
        lines = slice(*roadmap.spans[vertex])
        targets = roadmap.targets[lines]
        onward_m = np.where(np.isin(targets, path), np.inf, field_m[targets] + roadmap.lengths_m[lines])
        if onward_m.min(initial=np.inf) > field_m[vertex] * (1 + 1e-6):  # its distance is the goal's own
            return path
        vertex = int(targets[np.argmin(onward_m)])
        path.append(vertex)


@dataclass(frozen=True, eq=False)
class TargetSet(Bundle):
    """Many goals with one field, which spreads from each corner's distance to the nearest goal that it sees.

    The points in triangle t are numbers `first[t]` to `first[t + 1]`.
    """

    points: DoubleRows  # [K, 2]
    first: Ints
    field_m: Singles  # [V]
    nearest: Ints  # [V]: the nearest point that each corner sees, or NO_POINT


def build_targets(roadmap: Roadmap, points: Floats, triangles: Ints | None = None) -> TargetSet:
    """From points [K, 2]. Without their triangles, each is moved to the nearest point of the mesh."""
    mesh = roadmap.mesh
    if triangles is None:
        found = np.reshape([nearest_point(mesh, x, y) for x, y in points.tolist()], (-1, 3))
        triangles, points = found[:, 0].astype(np.int64), found[:, 1:]
    order, vertices = np.argsort(triangles, kind="stable"), len(mesh.points)
    first = np.searchsorted(triangles[order], np.arange(len(mesh.vertices) + 1))
    field_m = np.full(vertices, np.inf, np.float32)
    targets = TargetSet(points[order], first, field_m, np.full(vertices, NO_POINT))
    _fill_target_field(mesh, roadmap, workspace_for(vertices), targets)
    return targets


@lean_kernel
def _push_window(work: Workspace, height: int, edge: int, right: int, left: int) -> int:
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
        height = _push_window(work, height, mesh.twins[triangle, k % 3], ends[k % 3], ends[(k + 1) % 3])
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
            height = _push_window(work, height, mesh.ahead[edge, 1], right, far if opens_left else left)
        if opens_left or not opens_right:
            height = _push_window(work, height, mesh.ahead[edge, 2], far if opens_right else right, left)
    return best, math.sqrt(best_m2)


@lean_kernel
def _fill_target_field(mesh: NavMesh, roadmap: Roadmap, work: Workspace, targets: TargetSet) -> None:
    for triangle in range(len(mesh.vertices)):
        for k in range(3):
            vertex = mesh.vertices[triangle, k]
            if roadmap.corners.is_reflex[vertex]:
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
def _direct_and_around(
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
    _, direct_m, _, around_m = _direct_and_around(mesh, work, targets, triangle, x, y)
    return min(direct_m, around_m)


def path_to_targets(
    roadmap: Roadmap, work: Workspace, targets: TargetSet, triangle: int, x: float, y: float
) -> Floats:
    """[K, 2] points from (x, y) to the nearest target, which must be reachable."""
    point, direct_m, vertex, around_m = _direct_and_around(roadmap.mesh, work, targets, triangle, x, y)
    corners = []
    if around_m < direct_m:
        corners = corners_to_goal(roadmap, targets.field_m, vertex)
        point = targets.nearest[corners[-1]]
    return np.array([(x, y), *roadmap.mesh.points[corners], targets.points[point]])
