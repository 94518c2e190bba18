"""The constrained Delaunay triangulation of large polygons, for which GEOS needs quadratic time.

Points are inserted in rounds of doubling size, each in spatial order (Amenta, Choi and Rote, 2003), and
then the polygons' sides by flipping the edges that cross them (Sloan, 1993). Decisions are made on a
fine grid of integers, where they are exact. Half-edges 2e and 2e + 1 are the two directions of edge e.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from hogwild_envs.sim.bundle import Bundle, Flags, Ints, lean_kernel

GRID = 2**28  # products of two differences fit 64 bits, even for the triangle around all points
FAILED = -1


class TriangulationError(Exception):
    """The polygons touch themselves or defeat GEOS; a slightly different radius mends that."""


@dataclass(frozen=True, eq=False)
class Subdivision(Bundle):
    x: Ints  # [V]; the last three enclose the rest
    y: Ints
    leaving: Ints  # [V]: a half-edge from each vertex
    origin: Ints  # [2E]
    following: Ints  # [2E]: the next half-edge, anticlockwise around the triangle on the left
    is_fixed: Flags  # [E]
    is_pending: Flags  # [E]: whether it is in `pending`
    pending: Ints  # a stack of the edges that may not be Delaunay
    crossing: Ints  # a circular queue of the edges that cross a side
    work: Ints  # [1]: triangles visited and edges tested so far


def delaunay_triangles(polygons: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Anticlockwise complex corners [T, 3], each triangle's polygon, and the steps that it took."""
    rings, polygon_of_ring = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    closed, ring_of = shapely.get_coordinates(rings, return_index=True)
    is_open = np.append(ring_of[1:] == ring_of[:-1], False)
    points, ring_of = closed[is_open], ring_of[is_open]
    successors = np.arange(1, len(points) + 1)
    firsts = np.flatnonzero(np.diff(ring_of, prepend=-1))
    successors[np.append(firsts[1:], len(points)) - 1] = firsts

    x, y = np.rint((points - points.min(axis=0)) * (GRID / np.ptp(points, axis=0).max())).astype(np.int64).T
    graph, sides = _enclosing(x, y), np.zeros(len(points), np.int64)
    if not (_insert_points(graph, _insertion_order(x, y)) and _insert_sides(graph, successors, sides)):
        raise TriangulationError("the outline touches itself")
    vertices, seeds = np.zeros((2, len(graph.origin)), np.int64)
    count = _collect_inside(graph, sides, np.zeros(len(graph.origin), np.bool_), vertices, seeds)
    corners = points.view(np.complex128).ravel().take(vertices[: 3 * count].reshape(-1, 3), mode="clip")
    return corners, polygon_of_ring[ring_of[seeds[:count]]], int(graph.work[0])


def _enclosing(x: Ints, y: Ints) -> Subdivision:
    """One triangle around the points, with room for the edges to come."""
    count, edges = len(x), 3 * len(x) + 3
    origin, following = np.zeros((2, 2 * edges), np.int64)
    origin[:6], following[:6] = count + np.array([0, 1, 1, 2, 2, 0]), (2, 5, 4, 1, 0, 3)
    return Subdivision(
        x=np.append(x, [-GRID, 4 * GRID, -GRID]),
        y=np.append(y, [-GRID, -GRID, 4 * GRID]),
        leaving=np.zeros(count + 3, np.int64),
        origin=origin,
        following=following,
        is_fixed=np.arange(edges) < 3,
        is_pending=np.zeros(edges, np.bool_),
        pending=np.zeros(edges, np.int64),
        crossing=np.zeros(edges, np.int64),
        work=np.zeros(1, np.int64),
    )


def _insertion_order(x: Ints, y: Ints) -> Ints:
    z_order = np.zeros_like(x)
    for bit in range(12, 29):
        z_order |= (((x >> bit) & 1) + 2 * ((y >> bit) & 1)) << 2 * bit
    return np.lexsort((z_order, -np.random.default_rng(0).geometric(0.5, len(x))))


@lean_kernel
def _turn(graph: Subdivision, a: int, b: int, c: int) -> int:
    """Twice the signed area of a triangle: positive if c is to the left of the line from a to b."""
    x, y = graph.x, graph.y
    return (x[b] - x[a]) * (y[c] - y[a]) - (y[b] - y[a]) * (x[c] - x[a])


@lean_kernel
def _apex(graph: Subdivision, half: int) -> int:
    return graph.origin[graph.following[half] ^ 1]


@lean_kernel
def _is_in_circle(graph: Subdivision, a: int, b: int, c: int, d: int) -> bool:
    """Whether d is inside the circle through a, b and c, beyond all rounding error."""
    total, size = 0.0, 0.0
    for p, q, r in ((a, b, c), (b, c, a), (c, a, b)):
        gap = (graph.x[p] - graph.x[d]) ** 2 + (graph.y[p] - graph.y[d]) ** 2
        term = float(gap) * _turn(graph, d, q, r)
        total, size = total + term, size + abs(term)
    return total > 1e-14 * size


@lean_kernel
def _join(graph: Subdivision, first: int, second: int, third: int) -> None:
    graph.following[first], graph.following[second], graph.following[third] = second, third, first


@lean_kernel
def _push_pending(graph: Subdivision, half: int, height: int) -> int:
    """Put an edge on the pending stack, and return the stack's new height."""
    edge = half >> 1
    if graph.is_pending[edge] or graph.is_fixed[edge]:
        return height
    graph.pending[height], graph.is_pending[edge] = edge, True
    return height + 1


@lean_kernel
def _flip(graph: Subdivision, ab: int, height: int) -> int:
    """Turn the edge between triangles abc and bad into dc, and doubt the four edges around it."""
    bc, ad = graph.following[ab], graph.following[ab ^ 1]
    ca, db = graph.following[bc], graph.following[ad]
    graph.origin[ab], graph.origin[ab ^ 1] = graph.origin[db], graph.origin[ca]
    graph.leaving[graph.origin[ad]], graph.leaving[graph.origin[bc]] = ad, bc
    _join(graph, ab, ca, ad)
    _join(graph, ab ^ 1, db, bc)
    for half in (bc, ca, ad, db):
        height = _push_pending(graph, half, height)
    return height


@lean_kernel
def _make_delaunay(graph: Subdivision, height: int) -> None:
    while height:
        height -= 1
        edge = graph.pending[height]
        graph.is_pending[edge] = False
        graph.work[0] += 1
        a, b = graph.origin[2 * edge], graph.origin[2 * edge + 1]
        c, d = _apex(graph, 2 * edge), _apex(graph, 2 * edge + 1)
        if not graph.is_fixed[edge] and _is_in_circle(graph, a, b, c, d):
            height = _flip(graph, 2 * edge, height)


@lean_kernel
def _locate(graph: Subdivision, half: int, point: int) -> int:
    """Walk to a half-edge of the triangle that holds a point. FAILED if a vertex is there already."""
    for _ in range(len(graph.origin)):
        graph.work[0] += 1
        touched = 0
        for _ in range(3):
            half = graph.following[half]
            turn = _turn(graph, graph.origin[half], graph.origin[half ^ 1], point)
            if turn < 0:
                break
            touched += turn == 0
        else:
            return half if touched < 2 else FAILED
        half ^= 1
    return FAILED


@lean_kernel
def _insert_points(graph: Subdivision, order: Ints) -> bool:
    spoke = int(np.int64(0))
    for rank, point in enumerate(order):
        half = _locate(graph, spoke, point)
        if half == FAILED:
            return False
        # A point on an edge makes a flat triangle, which the first flips remove.
        spoke, height = 6 * (rank + 1), np.int64(0)
        for k in range(3):
            onward = graph.following[half]
            graph.origin[spoke + 2 * k], graph.origin[spoke + 2 * k + 1] = point, graph.origin[half]
            _join(graph, spoke + 2 * k, half, spoke + 2 * ((k + 1) % 3) + 1)
            half, height = onward, _push_pending(graph, half, height)
        graph.leaving[point] = spoke
        _make_delaunay(graph, height)
    return True


@lean_kernel
def _toward(graph: Subdivision, a: int, b: int) -> int:
    """The half-edge from a that points at b, or else the nearest one to the right of b."""
    half = graph.leaving[a]
    while _turn(graph, a, graph.origin[half ^ 1], b) < 0 or _turn(graph, a, _apex(graph, half), b) >= 0:
        half = graph.following[half ^ 1]
        graph.work[0] += 1
    return half


@lean_kernel
def _find_crossing(graph: Subdivision, a: int, b: int) -> int:
    """Queue the edges that cross the line from a to b, and count them. FAILED if it meets the outline."""
    half, count = _toward(graph, a, b), 0
    vertex = graph.origin[half ^ 1]
    half = graph.following[half]
    while vertex != b:
        if _turn(graph, a, b, vertex) == 0 or graph.is_fixed[half >> 1]:
            return FAILED
        graph.crossing[count] = half
        count += 1
        vertex, half = _apex(graph, half ^ 1), graph.following[half ^ 1]
        if _turn(graph, a, b, vertex) < 0:
            half = graph.following[half]
    return count


@lean_kernel
def _insert_sides(graph: Subdivision, successors: Ints, sides: Ints) -> bool:
    """Fill `sides` with the half-edge from each vertex to its successor."""
    queue = graph.crossing
    for a, b in enumerate(successors):
        head, tail, height = 0, _find_crossing(graph, a, b), np.int64(0)
        if tail == FAILED:
            return False
        while head < tail:
            half = queue[head % len(queue)]
            head += 1
            graph.work[0] += 1
            c, d = _apex(graph, half), _apex(graph, half ^ 1)
            if _turn(graph, d, c, graph.origin[half]) > 0 > _turn(graph, d, c, graph.origin[half ^ 1]):
                height = _push_pending(graph, half, _flip(graph, half, height))
                if np.sign(_turn(graph, a, b, c)) * np.sign(_turn(graph, a, b, d)) >= 0:
                    continue
            queue[tail % len(queue)] = half
            tail += 1
        sides[a] = _toward(graph, a, b)
        graph.is_fixed[sides[a] >> 1] = True
        _make_delaunay(graph, height)
    return True


@lean_kernel
def _collect_inside(graph: Subdivision, sides: Ints, is_taken: Flags, vertices: Ints, seeds: Ints) -> int:
    """Flood the left of the sides. Lists each triangle's vertices, and the side it was reached from."""
    stack, count = graph.pending, 0
    for seed, side in enumerate(sides):
        stack[0], height = side, 1
        while height:
            height -= 1
            half = stack[height]
            if is_taken[half]:
                continue
            for k in range(3):
                is_taken[half], vertices[3 * count + k] = True, graph.origin[half]
                if not (graph.is_fixed[half >> 1] or is_taken[half ^ 1]):
                    stack[height] = half ^ 1
                    height += 1
                half = graph.following[half]
            seeds[count] = seed
            count += 1
    return count
