"""How far a robot's footprint is from a point, a segment and a whole scene."""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.profiles import BaseConfig
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Indices, lean_kernel
from hogwild_envs.sim.lanes import first_lane, lane_bits, larger, smaller
from hogwild_envs.sim.rays import SegmentTree, load

Pose = tuple[float, float, float, float]  # x, y, and the cosine and sine of the heading


@dataclass(frozen=True, eq=False)
class Footprint(Bundle):
    """A polygon, or a single point with a radius. Places are in the robot's frame."""

    corners: DoubleRows
    radius_m: float
    reach_m: float
    stack: Indices  # scratch, for one thread


def footprint_of(base: BaseConfig) -> Footprint:
    return Footprint(np.array(base.corners_m), base.radius_m, base.reach_m, np.zeros(64, np.uint32))


@lean_kernel
def to_frame(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """How far a place is ahead of a pose, and to its left."""
    dx, dy = x - pose[0], y - pose[1]
    return pose[2] * dx + pose[3] * dy, pose[2] * dy - pose[3] * dx


@lean_kernel
def from_frame(pose: Pose, ahead_m: float, left_m: float) -> tuple[float, float]:
    return pose[0] + pose[2] * ahead_m - pose[3] * left_m, pose[1] + pose[3] * ahead_m + pose[2] * left_m


@lean_kernel
def moved_pose(pose: Pose, ahead_m: float, left_m: float, turn_rad: float) -> Pose:
    """The end of an arc on which the robot covers these distances, in its own turning frame."""
    x, y, cos, sin = pose
    half_cos, half_sin = math.cos(turn_rad / 2), math.sin(turn_rad / 2)
    chord = half_sin / (turn_rad / 2) if abs(turn_rad) > 1e-9 else 1.0
    cos, sin = cos * half_cos - sin * half_sin, sin * half_cos + cos * half_sin
    x, y = x + chord * (ahead_m * cos - left_m * sin), y + chord * (ahead_m * sin + left_m * cos)
    return x, y, cos * half_cos - sin * half_sin, sin * half_cos + cos * half_sin


@lean_kernel
def _apart_m2(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> float:
    """Of a point from a segment."""
    ex, ey = bx - ax, by - ay
    along = min(max(((x - ax) * ex + (y - ay) * ey) / (ex * ex + ey * ey + 1e-30), 0.0), 1.0)
    return (ax + along * ex - x) ** 2 + (ay + along * ey - y) ** 2


@lean_kernel
def gap_to_point(footprint: Footprint, x: float, y: float) -> float:
    """0 if the point is inside."""
    corners, least_m2, is_inside = footprint.corners, math.inf, False
    ax, ay = corners[-1, 0], corners[-1, 1]
    for k in range(len(corners)):
        bx, by = corners[k, 0], corners[k, 1]
        least_m2 = min(least_m2, _apart_m2(x, y, ax, ay, bx, by))
        if (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay):
            is_inside = not is_inside
        ax, ay = bx, by
    return 0.0 if is_inside else max(math.sqrt(least_m2) - footprint.radius_m, 0.0)


@lean_kernel
def gap_to_segment(footprint: Footprint, ax: float, ay: float, bx: float, by: float) -> float:
    corners, least_m2 = footprint.corners, math.inf
    px, py = corners[-1, 0], corners[-1, 1]
    for k in range(len(corners)):
        qx, qy = corners[k, 0], corners[k, 1]
        least_m2 = min(least_m2, _apart_m2(qx, qy, ax, ay, bx, by))
        ex, ey, fx, fy = bx - ax, by - ay, qx - px, qy - py
        splits_side = (ex * (py - ay) > ey * (px - ax)) != (ex * (qy - ay) > ey * (qx - ax))
        if splits_side and (fx * (ay - py) > fy * (ax - px)) != (fx * (by - py) > fy * (bx - px)):
            return 0.0
        px, py = qx, qy
    gap_m = max(math.sqrt(least_m2) - footprint.radius_m, 0.0)
    if len(corners) == 1:
        return gap_m
    return min(gap_m, gap_to_point(footprint, ax, ay), gap_to_point(footprint, bx, by))


@lean_kernel
def clearance(tree: SegmentTree, footprint: Footprint, pose: Pose, most_m: float) -> float:
    """The gap to the nearest segment, or `most_m` if that is less."""
    x, y = pose[0] - tree.origin_x, pose[1] - tree.origin_y
    here, boxes, segments, stack = (x, y, pose[2], pose[3]), tree.boxes, tree.segments, footprint.stack
    leaves, best_m = len(boxes) // 2, most_m
    stack[0], height = 1, 1
    while height:
        height -= 1
        node, within_m2 = np.int64(stack[height]), (best_m + footprint.reach_m + 1e-4) ** 2
        out_x = max(boxes[node, 0] - x, x - boxes[node, 2], 0.0)
        out_y = max(boxes[node, 1] - y, y - boxes[node, 3], 0.0)
        if out_x * out_x + out_y * out_y > within_m2:
            continue
        if node < leaves:
            stack[height], stack[height + 1] = 2 * node, 2 * node + 1
            height += 2
            continue
        row = 4 * (node - leaves)
        ax, ay = load(segments, row) - x, load(segments, row + 1) - y
        ex, ey = load(segments, row + 2) - x - ax, load(segments, row + 3) - y - ay
        along = smaller(larger((0 - ax * ex - ay * ey) / (ex * ex + ey * ey), 0), 1)
        near_x, near_y = ax + along * ex, ay + along * ey
        candidates = lane_bits(near_x * near_x + near_y * near_y < within_m2)
        while candidates:
            lane = np.int64(first_lane(candidates))
            candidates &= candidates - 1
            start_x, start_y = to_frame(
                here, np.float64(segments[row, lane]), np.float64(segments[row + 1, lane])
            )
            end_x, end_y = to_frame(
                here, np.float64(segments[row + 2, lane]), np.float64(segments[row + 3, lane])
            )
            if _apart_m2(0.0, 0.0, start_x, start_y, end_x, end_y) < (best_m + footprint.reach_m) ** 2:
                best_m = min(best_m, gap_to_segment(footprint, start_x, start_y, end_x, end_y))
    return best_m
