"""The free space as triangles: building the mesh, and finding and moving points on it.

Every vertex lies on the boundary. Edge `3 * t + k` runs from vertex k of triangle t to the next one,
anticlockwise.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, IndexRows, Indices, IntRows, lean_kernel
from hogwild_envs.sim.delaunay import TriangulationError, delaunay_triangles
from hogwild_envs.sim.random_streams import uniform

WALL = -1  # in place of an edge's twin
ARRIVED = -1  # in place of the side at which a line meets a wall
EVERYTHING = 2**32 - 1  # the length of a range that holds every triangle's number
MAX_SLIDES = 8  # walls that one step can slide along
MIN_ISLAND_RADIUS_M = 1.5  # Habitat starts no episode on a smaller island
SKIN_M = 1e-6  # points are kept this far inside their triangle, clear of rounding errors
# GEOS needs no compiling, but its time grows with the square. Episodes are drawn by the triangles' order,
# so changing this changes what a seed gives in the scenes that change sides.
MAX_GEOS_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class NavMesh(Bundle):
    points: DoubleRows  # [V, 2]
    vertices: IntRows  # [T, 3]
    twins: IntRows  # [T, 3]: the same edge in the neighbouring triangle, or WALL
    ahead: IntRows  # [3T, 3]: on entering by an edge, the far vertex and the edges entered right and left
    wall_edges: Indices  # [V]: the boundary edge that leaves each vertex
    islands: Indices  # [T]: triangles with the same number are connected
    numbers: Indices  # [T]: in depth-first order
    beyond: IndexRows  # [3T + 1, 2]: the range of those numbers that each edge leads to
    cumulative_m2: Doubles  # [T]: running total of the area on large islands


def triangulate(space: Any) -> NavMesh:
    """The constrained Delaunay triangulation of shapely polygons that are not empty."""
    parts = shapely.get_parts(space)
    if shapely.get_num_coordinates(space) > MAX_GEOS_POINTS:
        corners, islands, _ = delaunay_triangles(parts)
    else:
        corners, islands = _geos_triangles(parts)
    area_m2 = ((corners[:, 1] - corners[:, 0]).conj() * (corners[:, 2] - corners[:, 0])).imag / 2
    corners = np.where(area_m2[:, None] < 0, corners[:, ::-1], corners)
    points, starts = np.unique(corners.ravel(), return_inverse=True)
    vertices = starts.reshape(-1, 3)
    twins = _twins(starts, vertices[:, [1, 2, 0]].ravel()).reshape(-1, 3)

    walls = np.flatnonzero(twins == WALL)
    if len(walls) != len(points) or not math.isclose(abs(area_m2).sum(), space.area, rel_tol=1e-6):
        raise TriangulationError("the triangles do not tile the free space")
    ahead = np.stack([vertices[:, [2, 0, 1]], twins[:, [1, 2, 0]], twins[:, [2, 0, 1]]], axis=-1)
    wall_edges = walls[np.argsort(starts[walls])]
    is_large = _island_radii_m(points, islands[wall_edges // 3]) >= MIN_ISLAND_RADIUS_M
    numbers, beyond = _ranges_beyond(twins)
    return NavMesh(
        points=points.view(np.float64).reshape(-1, 2),
        vertices=vertices.astype(np.int32),
        twins=twins,
        ahead=ahead.reshape(-1, 3),
        wall_edges=wall_edges.astype(np.uint32),
        islands=islands,
        numbers=numbers,
        beyond=beyond,
        cumulative_m2=np.cumsum(abs(area_m2) * is_large[islands]),
    )


def _geos_triangles(parts: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        triangulated = shapely.constrained_delaunay_triangles(parts)
    except shapely.errors.GEOSException as error:
        raise TriangulationError(str(error)) from error
    rings, islands = shapely.get_coordinates(triangulated, return_index=True)
    return rings.view(np.complex128).reshape(-1, 4)[:, :3], islands[::4]


def _twins(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    keys = np.minimum(starts, ends) * len(starts) + np.maximum(starts, ends)
    order = np.argsort(keys)
    pairs = np.flatnonzero(np.diff(keys[order]) == 0)
    twins = np.full(len(starts), WALL)
    twins[order[pairs]], twins[order[pairs + 1]] = order[pairs + 1], order[pairs]
    return twins


def _island_radii_m(points: np.ndarray, islands: np.ndarray) -> np.ndarray:
    """Habitat's measure: how far an island reaches from the mean of its vertices."""
    centres = (np.bincount(islands, points.real) + 1j * np.bincount(islands, points.imag)) / np.bincount(
        islands
    )
    radii_m = np.zeros(len(centres))
    np.maximum.at(radii_m, islands, abs(points - centres[islands]))
    return radii_m


def swept_area_m2(mesh: NavMesh, radius_m: float) -> float:
    """About the floor that a disc can touch from the large islands, by Steiner's formula."""
    is_large = np.diff(mesh.cumulative_m2, prepend=0) > 0
    walls = mesh.wall_edges[is_large[mesh.wall_edges // 3]]
    points = mesh.points.view(np.complex128).ravel()
    starts, ends = (points[mesh.vertices[walls // 3, (walls + k) % 3]] for k in (0, 1))
    islands_less_holes = (len(walls) - is_large.sum()) / 2  # Euler's characteristic
    rim_m2 = radius_m * abs(ends - starts).sum() + math.pi * radius_m**2 * islands_less_holes
    return float(mesh.cumulative_m2[-1] + rim_m2)


def _ranges_beyond(twins: IntRows) -> tuple[Indices, IndexRows]:
    """Each triangle's number, and the first number and the count of those reached by entering each edge.

    This lets searches skip dead ends. Most edges cut their island in two, and a shortest path never crosses
    to the half without the goal. Numbered in depth-first order, the triangles of either half form one range
    (modulo 2³²). The ranges [3T + 1, 2] begin with an empty one, which stands for walls.
    """
    numbers = np.full(len(twins), EVERYTHING, np.uint32)
    ranges = np.tile(np.array([0, EVERYTHING], np.uint32), (twins.size + 1, 1))
    ranges[0] = 0
    _find_bridges(twins.astype(np.int32), numbers, ranges, np.zeros((4, twins.size + 1), np.int32))
    return numbers, ranges


@lean_kernel
def _find_bridges(twins: IntRows, numbers: Indices, ranges: IndexRows, scratch: IntRows) -> None:
    stack, entries, lowest, sizes = scratch[0], scratch[1], scratch[2], scratch[3]  # by number
    count = 0
    for root in range(len(twins)):
        stack[0], height = 3 * root, 1
        while height:
            height -= 1
            entry = stack[height]
            if numbers[entry // 3] == EVERYTHING:
                numbers[entry // 3], lowest[count], sizes[count] = count, count, 1
                entries[count] = -1 if entry // 3 == root else entry
                count += 1
                for k in range(3):
                    stack[height] = twins[entry // 3, k]
                    height += twins[entry // 3, k] >= 0
    for number in range(count - 1, -1, -1):
        if entries[number] < 0:
            continue
        triangle, side = entries[number] // 3, entries[number] % 3
        for k in range(3):
            if k != side and twins[triangle, k] >= 0:
                lowest[number] = min(lowest[number], numbers[twins[triangle, k] // 3])
        back = twins[triangle, side]
        parent = numbers[back // 3]
        lowest[parent] = min(lowest[parent], lowest[number])
        sizes[parent] += sizes[number]
        if lowest[number] == number:  # no other way out of this subtree
            ranges[entries[number] + 1, 0], ranges[entries[number] + 1, 1] = number, sizes[number]
            ranges[back + 1, 0], ranges[back + 1, 1] = number + sizes[number], -sizes[number]


@lean_kernel
def leads_to(ranges: IndexRows, edge: int, number: int) -> bool:
    """Whether entering an edge (or a wall) can be on the way to a triangle."""
    row = np.uint32(edge + 1)
    return bool(np.uint32(number - ranges[row, 0]) < ranges[row, 1])


@lean_kernel
def corner(mesh: NavMesh, triangle: int, k: int) -> tuple[float, float]:
    """Vertex k of a triangle, for k from 0 to 3."""
    vertex = np.uint32(mesh.vertices[np.uint32(triangle), np.uint32(k if k < 3 else 0)])
    return mesh.points[vertex, 0], mesh.points[vertex, 1]


@lean_kernel
def pull_inside(mesh: NavMesh, triangle: int, x: float, y: float) -> tuple[float, float]:
    """Move a point of a triangle a hair towards its centre."""
    dx, dy = -x, -y
    for k in range(3):
        corner_x, corner_y = corner(mesh, triangle, k)
        dx, dy = dx + corner_x / 3, dy + corner_y / 3
    share = min(1.0, SKIN_M / (math.sqrt(dx * dx + dy * dy) + 1e-300))
    return x + share * dx, y + share * dy


@lean_kernel
def nearest_point(mesh: NavMesh, x: float, y: float) -> tuple[int, float, float]:
    """The point of the mesh nearest to (x, y), with its triangle first. Looks at every triangle."""
    best, best_x, best_y, best_m2 = 0, math.inf, math.inf, math.inf
    for triangle in range(len(mesh.vertices)):
        inside = True
        for k in range(3):
            ax, ay = corner(mesh, triangle, k)
            bx, by = corner(mesh, triangle, k + 1)
            ex, ey = bx - ax, by - ay
            inside &= ex * (y - ay) >= ey * (x - ax)
            along = min(1.0, max(0.0, (ex * (x - ax) + ey * (y - ay)) / (ex * ex + ey * ey)))
            near_x, near_y = ax + along * ex, ay + along * ey
            gap_m2 = (near_x - x) ** 2 + (near_y - y) ** 2
            if gap_m2 < best_m2:
                best, best_x, best_y, best_m2 = triangle, near_x, near_y, gap_m2
        if inside:
            if best_m2 > SKIN_M**2:
                return triangle, x, y
            best, best_x, best_y = triangle, x, y
            break
    best_x, best_y = pull_inside(mesh, best, best_x, best_y)
    return best, best_x, best_y


@lean_kernel
def random_point(mesh: NavMesh, owner: Any) -> tuple[int, float, float]:
    """A uniform point of the large islands, with its triangle first, from `owner`'s stream."""
    area_m2 = uniform(owner) * mesh.cumulative_m2[-1]
    triangle, last = 0, len(mesh.cumulative_m2) - 1
    while triangle < last:
        middle = (triangle + last) // 2
        if mesh.cumulative_m2[middle] > area_m2:
            last = middle
        else:
            triangle = middle + 1
    u, v = uniform(owner), uniform(owner)
    weights = (min(u, v), abs(u - v), 1 - max(u, v))
    x, y = 0.0, 0.0
    for k in range(3):
        corner_x, corner_y = corner(mesh, triangle, k)
        x, y = x + weights[k] * corner_x, y + weights[k] * corner_y
    return triangle, x, y


@lean_kernel
def _follow_line(
    mesh: NavMesh, triangle: int, x: float, y: float, dx: float, dy: float
) -> tuple[int, int, float]:
    """Follow a straight line until it ends or meets a wall.

    Returns the last triangle, which of its sides is the wall (or ARRIVED), and the share travelled.
    """
    entry = -1
    while True:
        side, share = ARRIVED, 1.0
        for k in range(3):
            ax, ay = corner(mesh, triangle, k)
            bx, by = corner(mesh, triangle, k + 1)
            room = (bx - ax) * (y - ay) - (by - ay) * (x - ax)
            closing = (by - ay) * dx - (bx - ax) * dy
            reached = max(room, 0.0) / closing
            if (closing > 0) & (reached < share) & (3 * triangle + k != entry):
                side, share = k, reached
        if side == ARRIVED or mesh.twins[triangle, side] == WALL:
            return triangle, side, share
        entry = mesh.twins[triangle, side]
        triangle = entry // 3


@lean_kernel
def move_point(
    mesh: NavMesh, triangle: int, x: float, y: float, dx: float, dy: float, sliding: int
) -> tuple[int, float, float]:
    """Where a step of (dx, dy) ends, with its triangle first.

    The point only ever crosses into a neighbouring triangle, so it never passes through a wall.
    """
    wanted_x, wanted_y = dx, dy
    for _ in range(MAX_SLIDES):
        triangle, side, share = _follow_line(mesh, triangle, x, y, dx, dy)
        if side == ARRIVED:
            return triangle, x + dx, y + dy
        x, y = pull_inside(mesh, triangle, x + share * dx, y + share * dy)
        if not sliding:
            break
        ax, ay = corner(mesh, triangle, side)
        bx, by = corner(mesh, triangle, side + 1)
        ex, ey = bx - ax, by - ay
        along = (1 - share) * (dx * ex + dy * ey) / (ex * ex + ey * ey)
        # Leaning away from the wall by a hair keeps rounding from meeting it again.
        lean = 1e-9 / math.sqrt(ex * ex + ey * ey)
        dx, dy = along * ex - lean * ey, along * ey + lean * ex
        if dx * wanted_x + dy * wanted_y <= 0:  # wedged in a corner
            break
    return triangle, x, y
