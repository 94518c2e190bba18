"""A fan of rays against line segments.

The whole fan descends a tree of boxes together, nearer box first, and skips a box that no ray reaches.
The inner loops run over rays in float32 without a division or a branch, so LLVM vectorises them.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Bundle, Ints, SingleRows, Singles

LEAF_SEGMENTS = 16
OVERLAP_M = 1e-4  # segments are lengthened, so that no ray slips through a joint by rounding
EDGE_ON_M2 = 1e-6  # a segment in line with the eye has no width

_ray_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, fastmath=FAST_MATH)


@dataclass(frozen=True, eq=False)
class SegmentTree(Bundle):
    """A complete binary tree: node n has children 2n and 2n + 1, and its second half is leaves."""

    origin_x: float  # coordinates are relative to this, which keeps float32 precise
    origin_y: float
    leaf_size: int
    boxes: SingleRows  # [2 * leaves, 4]: low x, low y, high x, high y
    segments: SingleRows  # [leaves * leaf_size, 4]


@dataclass(frozen=True, eq=False)
class Fan(Bundle):
    """Ray directions in the agent's frame. A reading is a multiple of its ray's length."""

    forward: Singles
    left: Singles
    max_depth_m: float
    scratch: SingleRows  # [5, rays]
    stack: Ints


def scan_fan(rays: int, hfov_deg: float, max_depth_m: float) -> Fan:
    """The pixel centres of a pinhole camera, left to right; readings are depths along its axis."""
    left = math.tan(math.radians(hfov_deg) / 2) * (1 - (2 * np.arange(rays) + 1) / max(rays, 1))
    return _fan(np.ones(rays), left, max_depth_m)


def lidar_fan(rays: int, max_depth_m: float) -> Fan:
    """A full turn, anticlockwise from straight ahead; readings are ranges."""
    angles = np.linspace(0, 2 * math.pi, rays, endpoint=False)
    return _fan(np.cos(angles), np.sin(angles), max_depth_m)


def _fan(forward: np.ndarray, left: np.ndarray, max_depth_m: float) -> Fan:
    return Fan(forward, left, max_depth_m, np.zeros((5, len(left)), np.float32), np.zeros(64, np.int64))


def build_tree(segments: Floats) -> SegmentTree:
    """Halve the segments [N, 4] along their wider axis until each leaf is small."""
    ends = segments.reshape(-1, 2, 2)
    ends = ends[(ends[:, 0] != ends[:, 1]).any(axis=1)]
    if not len(ends):
        return SegmentTree(0, 0, 0, np.zeros((2, 4), np.float32), np.zeros((0, 4), np.float32))
    origin = ends.mean(axis=(0, 1))
    along = ends[:, 1] - ends[:, 0]
    along *= OVERLAP_M / np.linalg.norm(along, axis=1, keepdims=True)
    ends = ends - origin + np.stack([-along, along], axis=1)

    depth = max(0, math.ceil(math.log2(len(ends) / LEAF_SEGMENTS)))
    leaf_size = math.ceil(len(ends) / 2**depth)
    order = np.arange(leaf_size << depth) % len(ends)  # repeats fill the last places
    middle_x, middle_y = ends.mean(axis=1).T
    for level in range(depth):
        nodes = order.reshape(1 << level, -1)
        x, y = middle_x[nodes], middle_y[nodes]
        keys = np.where((np.ptp(x, axis=1) > np.ptp(y, axis=1))[:, None], x, y)
        order = np.take_along_axis(nodes, np.argsort(keys, axis=1), axis=1).ravel()
    ends = ends[order]

    leaves = ends.reshape(1 << depth, -1, 2)
    low, high = leaves.min(axis=1) - OVERLAP_M, leaves.max(axis=1) + OVERLAP_M
    boxes = np.zeros((2 << depth, 4), np.float32)
    for level in range(depth, -1, -1):
        boxes[1 << level : 2 << level, :2], boxes[1 << level : 2 << level, 2:] = low, high
        low, high = np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])
    return SegmentTree(origin[0], origin[1], leaf_size, boxes, ends.reshape(-1, 4))


@_ray_kernel
def cast(tree: SegmentTree, fan: Fan, x: float, y: float, cos: float, sin: float, out: Singles) -> None:
    """Write each ray's reading from (x, y), facing (cos, sin), into `out`."""
    one, zero = np.float32(1), np.float32(0)
    eye_x, eye_y = np.float32(x - tree.origin_x), np.float32(y - tree.origin_y)
    ray_x, ray_y, per_x, per_y = fan.scratch[0], fan.scratch[1], fan.scratch[2], fan.scratch[3]
    nearness = fan.scratch[4]  # one over the reading, which is linear in a ray's direction
    rays = len(out)
    for i in range(rays):
        ray_x[i] = np.float32(cos) * fan.forward[i] - np.float32(sin) * fan.left[i]
        ray_y[i] = np.float32(sin) * fan.forward[i] + np.float32(cos) * fan.left[i]
    for i in range(rays):
        per_x[i], per_y[i] = one / ray_x[i], one / ray_y[i]
    for i in range(rays):
        nearness[i] = 1 / fan.max_depth_m

    boxes, segments, stack = tree.boxes, tree.segments, fan.stack
    leaves = len(boxes) // 2
    stack[0], height = 1, 1
    while height:
        height -= 1
        node = np.uint32(stack[height])
        low_x, low_y = boxes[node, 0] - eye_x, boxes[node, 1] - eye_y
        high_x, high_y = boxes[node, 2] - eye_x, boxes[node, 3] - eye_y
        reached = False
        for i in range(rays):
            x0, x1, y0, y1 = low_x * per_x[i], high_x * per_x[i], low_y * per_y[i], high_y * per_y[i]
            enters, exits = max(min(x0, x1), min(y0, y1)), min(max(x0, x1), max(y0, y1))
            reached |= (max(enters, zero) <= exits) & (enters * nearness[i] < one)
        if not reached:
            continue
        if node < leaves:
            first, second = np.uint32(2 * node), np.uint32(2 * node + 1)
            lead = zero
            for axis in range(2):
                a, b = (
                    boxes[first, axis] + boxes[first, axis + 2],
                    boxes[second, axis] + boxes[second, axis + 2],
                )
                lead += (b - a) * (np.float32(4) * (eye_y if axis else eye_x) - a - b)
            stack[height], stack[height + 1] = second - (lead > 0), first + (lead > 0)
            height += 2
            continue
        for number in range(tree.leaf_size):
            segment = np.uint32((node - leaves) * tree.leaf_size + number)
            ax, ay = segments[segment, 0] - eye_x, segments[segment, 1] - eye_y
            bx, by = segments[segment, 2] - eye_x, segments[segment, 3] - eye_y
            area = ax * by - ay * bx
            if abs(area) < EDGE_ON_M2:
                continue
            # A ray is u·a + v·b. It meets the segment if neither is negative, at nearness u + v.
            scale = one / area
            ax, ay, bx, by = ax * scale, ay * scale, bx * scale, by * scale
            for i in range(rays):
                u, v = ray_x[i] * by - ray_y[i] * bx, ax * ray_y[i] - ay * ray_x[i]
                nearness[i] = max(nearness[i], u + v if min(u, v) >= zero else zero)
    for i in range(rays):
        out[i] = min(one / nearness[i], np.float32(fan.max_depth_m))
