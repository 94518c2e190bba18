"""A point walking the navmesh. It only ever crosses into a neighbouring triangle, so never a wall."""

import math

from hogwild_envs.sim.bundle import lean_kernel
from hogwild_envs.sim.navmesh import WALL, NavMesh, corner, pull_inside

ARRIVED = -1
MAX_SLIDES = 8  # walls that one step can slide along


@lean_kernel
def walk(mesh: NavMesh, triangle: int, x: float, y: float, dx: float, dy: float) -> tuple[int, int, float]:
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
def move(
    mesh: NavMesh, triangle: int, x: float, y: float, dx: float, dy: float, sliding: int
) -> tuple[int, float, float]:
    """Where a step of (dx, dy) ends, with its triangle first."""
    wanted_x, wanted_y = dx, dy
    for _ in range(MAX_SLIDES):
        triangle, side, share = walk(mesh, triangle, x, y, dx, dy)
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
