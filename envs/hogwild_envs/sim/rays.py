"""A fan of rays against line segments.

Rays travel in packets, one to a SIMD lane. A packet descends a tree of boxes, nearer box first, and
skips a box that none of its rays reaches. Under a box that is small enough, it sets aside the segments
outside its wedge, a group at a time, and tries all the others. That has no branch to mispredict, so a small
house is quicker tried than searched.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Bundle, Indices, IntRows, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.lanes import (
    aligned_zeros,
    fabs,
    lane_bits,
    larger,
    matrix_access,
    row_access,
    smaller,
    where,
)

LANES = 32
load, store, _ = row_access(LANES)
GROUP = 8
load_group, store_group, element = matrix_access(GROUP)
load_half, store_half, _ = matrix_access(LANES // 2)
WHOLE_LEAVES, BOX_LEAVES = 8, 4  # a tree with no more is tried whole; in a larger one, a box of so many is
# For each set of a group's lanes, as bits: their numbers, and at the end how many they are.
_LISTED = np.array(
    [
        [*sorted(range(GROUP), key=lambda lane: ~bits >> lane & 1), bits.bit_count()]
        for bits in range(2**GROUP)
    ],
    np.int32,
)

OVERLAP_M = 1e-4  # segments are lengthened, so that no ray slips through a joint by rounding
EDGE_ON_M2 = 1e-6  # a segment in line with the eye has no width


@dataclass(frozen=True, eq=False)
class SegmentTree(Bundle):
    """A complete binary tree: node n has children 2n and 2n + 1, and its second half is leaves."""

    origin_x: float  # coordinates are relative to this, which keeps float32 precise
    origin_y: float
    leaf_size: int
    boxes: SingleRows  # [2 * leaves, 4]: low x, low y, high x, high y
    segments: SingleRows  # [4 * leaves, LANES]: rows of x0, y0, x1, y1; spare lanes are NaN


@dataclass(frozen=True, eq=False)
class Fan(Bundle):
    """Ray directions in the agent's frame. A reading is a multiple of its ray's length."""

    rays: int
    max_depth_m: float
    is_narrow: int  # whether each packet spans less than half a turn
    forward: SingleRows  # [packets, LANES]; spare lanes repeat the last ray
    left: SingleRows
    scratch: SingleRows  # [5, LANES]: a packet's x and y, and one over each of its readings, x and y
    sides: SingleRows  # [4, segments]: scratch for those that are being tried
    chosen: IntRows  # [1, segments]: and for the numbers of those within the wedge
    stack: Indices

    @property
    def directions(self) -> np.ndarray:
        """Each ray as a complex number: ahead is real, and left is imaginary."""
        return (self.forward + 1j * self.left).ravel()[: self.rays].astype(complex)


def scan_fan(rays: int, hfov_deg: float, max_depth_m: float) -> Fan:
    """The pixel centres of a pinhole camera, left to right; readings are depths along its axis."""
    left = math.tan(math.radians(hfov_deg) / 2) * (1 - (2 * np.arange(rays) + 1) / max(rays, 1))
    return _fan(1 + 1j * left, max_depth_m, is_narrow=True)


def lidar_fan(rays: int, max_depth_m: float) -> Fan:
    """A full turn, anticlockwise from straight ahead; readings are ranges."""
    angles = np.linspace(0, 2 * math.pi, rays, endpoint=False)
    return _fan(np.exp(1j * angles), max_depth_m, is_narrow=rays >= 2 * LANES)


def ray_fan(angles_rad: ArrayLike, max_depth_m: float) -> Fan:
    """Rays at any angles, anticlockwise from straight ahead; readings are ranges."""
    return _fan(np.exp(1j * np.ravel(angles_rad)), max_depth_m, is_narrow=False)


def sweep_fan(angles_rad: np.ndarray, max_depth_m: float) -> Fan:
    """A `ray_fan` whose angles rise in equal steps."""
    return _fan(np.exp(1j * angles_rad), max_depth_m, is_narrow=LANES * np.diff(angles_rad).max() < math.pi)


def _fan(directions: np.ndarray, max_depth_m: float, *, is_narrow: bool) -> Fan:
    rays = len(directions)
    packets = np.append(directions, directions[-1:].repeat(-rays % LANES)).reshape(-1, LANES)
    scratch, stack = aligned_zeros(5, LANES), np.zeros(64, np.uint32)
    room = WHOLE_LEAVES * LANES + 2 * GROUP  # spare, so that the rows fall in different cache sets
    sides, chosen = aligned_zeros(4, room), np.zeros((1, room), np.int32)
    return Fan(rays, max_depth_m, is_narrow, packets.real, packets.imag, scratch, sides, chosen, stack)


def build_tree(segments: Floats) -> SegmentTree:
    """Halve the segments [N, 4] along their wider axis until each leaf fits the lanes."""
    a, b = np.ascontiguousarray(segments, np.float64).view(np.complex128).T
    a, b = a[a != b], b[a != b]
    if not len(a):
        return SegmentTree(0, 0, 0, np.zeros((2, 4), np.float32), np.full((4, LANES), np.nan, np.float32))
    origin, overlap = a.mean(), OVERLAP_M * (b - a) / abs(b - a)
    a, b = a - origin - overlap, b - origin + overlap

    depth = max(0, math.ceil(math.log2(len(a) / LANES)))
    leaf_size = math.ceil(len(a) / 2**depth)
    order = (np.arange(leaf_size << depth) % len(a))[None]  # repeats fill the last places
    for level in range(depth):
        middles = (a + b)[order]
        is_wide = np.ptp(middles.real, axis=1) > np.ptp(middles.imag, axis=1)
        ranks = np.argsort(np.where(is_wide[:, None], middles.real, middles.imag), axis=1)
        order = np.take_along_axis(order, ranks, axis=1).reshape(2 << level, -1)
    ends = np.stack([a.real[order], a.imag[order], b.real[order], b.imag[order]], axis=1)
    lanes = np.full((len(ends), 4, LANES), np.nan, np.float32)
    lanes[..., :leaf_size] = ends

    low = np.minimum(ends[:, :2], ends[:, 2:]).min(axis=2) - OVERLAP_M
    high = np.maximum(ends[:, :2], ends[:, 2:]).max(axis=2) + OVERLAP_M
    boxes = np.zeros((2 << depth, 4), np.float32)
    for level in range(depth, -1, -1):
        boxes[1 << level : 2 << level, :2], boxes[1 << level : 2 << level, 2:] = low, high
        low, high = np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])
    return SegmentTree(origin.real, origin.imag, leaf_size, boxes, lanes.reshape(-1, LANES))


@lean_kernel
def _is_second_nearer(boxes: SingleRows, first: int, x: float, y: float) -> bool:
    """Compares the centres of box `first` and the next."""
    second = np.uint32(first + 1)
    ax, ay = boxes[first, 0] + boxes[first, 2], boxes[first, 1] + boxes[first, 3]
    bx, by = boxes[second, 0] + boxes[second, 2], boxes[second, 1] + boxes[second, 3]
    return (bx - ax) * (4 * x - ax - bx) + (by - ay) * (4 * y - ay - by) > 0


@lean_kernel
def _choose_segments(tree: SegmentTree, fan: Fan, x: float, y: float, first: int, end: int) -> int:
    """List in `fan.chosen` those of these leaves that the packet in `fan.scratch` may meet, and count them.

    Write a ray as u·a + v·b. It meets the segment ab if neither is negative, at nearness u + v.
    `fan.sides` gets a and b, divided by their cross product.
    """
    rays, segments, sides = fan.scratch, tree.segments, fan.sides
    first_x, first_y, last_x, last_y = rays[0, 0], rays[1, 0], rays[0, LANES - 1], rays[1, LANES - 1]
    count = place = 0
    for row in range(4 * first, 4 * end, 4):
        for lane in range(0, tree.leaf_size, GROUP):
            ax, ay = load_group(segments, row, lane) - x, load_group(segments, row + 1, lane) - y
            bx, by = load_group(segments, row + 2, lane) - x, load_group(segments, row + 3, lane) - y
            area = ax * by - ay * bx
            scale, bits = 1 / area, lane_bits(fabs(area) > EDGE_ON_M2)
            ax, ay, bx, by = ax * scale, ay * scale, bx * scale, by * scale
            if fan.is_narrow:  # every ray is a blend of the first and the last
                first_u, first_v = first_x * by - first_y * bx, first_y * ax - first_x * ay
                last_u, last_v = last_x * by - last_y * bx, last_y * ax - last_x * ay
                ahead = larger(first_u + first_v, last_u + last_v)
                within = smaller(larger(first_u, last_u), larger(first_v, last_v))
                bits &= ~lane_bits(smaller(within, ahead) < 0)
            store_group(sides, 0, place, ax)
            store_group(sides, 1, place, ay)
            store_group(sides, 2, place, bx)
            store_group(sides, 3, place, by)
            store_group(fan.chosen, 0, count, load_group(_LISTED, bits, 0) + place)
            count, place = count + element(_LISTED, bits, GROUP), place + GROUP
    return count


@lean_kernel
def _try_segments(fan: Fan, count: int) -> None:
    """Half a packet at a time, which fits AVX2's registers."""
    rays, sides = fan.scratch, fan.sides
    for lane in range(0, LANES, LANES // 2):
        ray_x, ray_y, nearness = load_half(rays, 0, lane), load_half(rays, 1, lane), load_half(rays, 2, lane)
        for i in range(count):
            segment = element(fan.chosen, 0, i)
            u = ray_x * element(sides, 3, segment) - ray_y * element(sides, 2, segment)
            v = ray_y * element(sides, 0, segment) - ray_x * element(sides, 1, segment)
            nearness = larger(where(smaller(u, v) >= 0, u + v, 0.0), nearness)
        store_half(rays, 2, lane, nearness)


@lean_kernel
def cast(tree: SegmentTree, fan: Fan, x: float, y: float, cos: float, sin: float, out: Singles) -> None:
    """Write each ray's reading from (x, y), facing (cos, sin), into `out`."""
    eye_x, eye_y = x - tree.origin_x, y - tree.origin_y
    boxes, scratch, stack = tree.boxes, fan.scratch, fan.stack
    leaves = len(boxes) // 2
    span = 1 if not fan.is_narrow else leaves if leaves <= WHOLE_LEAVES else BOX_LEAVES
    for packet in range(len(fan.forward)):
        forward, left = load(fan.forward, packet), load(fan.left, packet)
        ray_x, ray_y = cos * forward - sin * left, sin * forward + cos * left
        store(scratch, 0, ray_x)
        store(scratch, 1, ray_y)
        store(scratch, 2, 1 / fan.max_depth_m)
        if span < leaves:
            store(scratch, 3, 1 / ray_x)
            store(scratch, 4, 1 / ray_y)
        stack[0], height = 1, 1
        while height:
            height -= 1
            node = np.int64(stack[np.uint32(height)])
            if span < leaves:
                per_x, per_y = load(scratch, 3), load(scratch, 4)
                x0, x1 = (element(boxes, node, 0) - eye_x) * per_x, (element(boxes, node, 2) - eye_x) * per_x
                y0, y1 = (element(boxes, node, 1) - eye_y) * per_y, (element(boxes, node, 3) - eye_y) * per_y
                enters = larger(larger(smaller(x0, x1), smaller(y0, y1)), 0)
                exits = smaller(larger(x0, x1), larger(y0, y1))
                if not lane_bits(enters <= exits) & lane_bits(enters * load(scratch, 2) < 1):
                    continue
            if node * span < leaves:
                swap = _is_second_nearer(boxes, np.uint32(2 * node), eye_x, eye_y)
                stack[np.uint32(height)], stack[np.uint32(height + 1)] = 2 * node + 1 - swap, 2 * node + swap
                height += 2
                continue
            first = node * span - leaves
            _try_segments(fan, _choose_segments(tree, fan, eye_x, eye_y, first, first + span))

        store(scratch, 0, smaller(1 / load(scratch, 2), fan.max_depth_m))
        readings = out[packet * LANES :]
        for ray in range(min(LANES, len(readings))):
            readings[ray] = scratch[0, ray]
