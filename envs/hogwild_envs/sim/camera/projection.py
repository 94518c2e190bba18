"""Where the eight boxes of a packet fall in the picture."""

from typing import Any

import numpy as np

from hogwild_envs.sim.camera.film import (
    ABOVE,
    AXIS_AHEAD,
    AXIS_RIGHT,
    BELOW,
    BOTTOM,
    CLOSEST,
    HUGE,
    LEFT,
    ORDER,
    PACKET,
    PLANE_ROWS,
    RIGHT,
    SLAB_ROWS,
    SLABS,
    SPAN_ROWS,
    TINY_M,
    TOP,
    Film,
    View,
    inlined,
)
from hogwild_envs.sim.camera.stage import BOX_ROWS, CENTRE, CHILD, COS, HALF, SIN, WORD_ROWS, Stage
from hogwild_envs.sim.camera.vectors import (
    WIDTH,
    absolute,
    as_words,
    ceil,
    floats,
    floor,
    lane_numbers,
    larger,
    load,
    root,
    smaller,
    store,
    truncated,
    where,
)

_ABOVE_ALL_FLOATS = 0x7FFFFFFF


@inlined
def _store_slab(planes: Any, row: int, centre: Any, half: Any) -> None:
    """A ray that gains d along the axis, per unit of depth, is between the box's two faces while
    max(d·back, d·other_back) <= nearness <= d·front + bias.
    """
    sign = where(centre < 0.0, -1.0, 1.0)
    gap = absolute(centre) - half
    is_outside = gap > 0.0
    near = sign / where(is_outside, larger(gap, TINY_M), smaller(gap, -TINY_M))
    far = sign / (absolute(centre) + half)
    store(planes, row, where(is_outside, near, 0.0))
    store(planes, row + 1, where(is_outside, 0.0, HUGE))
    store(planes, row + 2, far)
    store(planes, row + 3, where(is_outside, far, near))


@inlined
def _pixel_span(low: Any, high: Any, focal_px: float, count: int) -> tuple[Any, Any]:
    """The first and last pixel whose centre lies between two slopes."""
    middle = np.float32(0.5 * (count - 1))
    return ceil(larger(low * focal_px + middle, 0.0)), floor(smaller(high * focal_px + middle, count - 1.0))


@inlined
def project(film: Film, stage: Stage, view: View, packet: int, level: int) -> None:
    """Fill in one level of `film.planes` and `film.spans`. A box out of view gets order 0."""
    boxes, first = stage.boxes, packet * BOX_ROWS
    x, y = load(boxes, first + CENTRE) - view.x, load(boxes, first + CENTRE + 1) - view.y
    up = load(boxes, first + CENTRE + 2) - view.z
    half_x, half_y = load(boxes, first + HALF), load(boxes, first + HALF + 1)
    half_z = load(boxes, first + HALF + 2)
    cos, sin = load(boxes, first + COS), load(boxes, first + SIN)

    # Its centre and its own x axis as the agent sees them, and then the centre along its own axes.
    ahead, right = x * view.cos + y * view.sin, x * view.sin - y * view.cos
    axis_ahead, axis_right = cos * view.cos + sin * view.sin, cos * view.sin - sin * view.cos
    along, across = x * cos + y * sin, y * cos - x * sin
    gap_x, gap_y = larger(absolute(along) - half_x, 0.0), larger(absolute(across) - half_y, 0.0)
    distance = root(gap_x * gap_x + gap_y * gap_y)

    depth, down = ahead * view.cos_pitch + up * view.sin_pitch, ahead * view.sin_pitch - up * view.cos_pitch
    reach_ahead = half_x * absolute(axis_ahead) + half_y * absolute(axis_right)
    reach_right = half_x * absolute(axis_right) + half_y * absolute(axis_ahead)
    reach_depth = reach_ahead * abs(view.cos_pitch) + half_z * abs(view.sin_pitch)
    reach_down = reach_ahead * abs(view.sin_pitch) + half_z * abs(view.cos_pitch)

    # These slopes bound any box. Those of its corners are tighter, if all are in front of the camera.
    nearest = 1.0 / larger(larger(depth - reach_depth, distance * view.least_depth), TINY_M)
    farthest = 1.0 / (depth + reach_depth)
    left_slope = smaller((right - reach_right) * nearest, (right - reach_right) * farthest)
    right_slope = larger((right + reach_right) * nearest, (right + reach_right) * farthest)
    top_slope = smaller((down - reach_down) * nearest, (down - reach_down) * farthest)
    bottom_slope = larger((down + reach_down) * nearest, (down + reach_down) * farthest)
    leftmost, rightmost, highest, lowest = floats(HUGE), floats(-HUGE), floats(HUGE), floats(-HUGE)
    for corner in range(4):
        to_x, to_y = half_x * (1 - (corner & 1) * 2), half_y * (1 - (corner & 2))
        to_ahead = to_x * axis_ahead + to_y * axis_right
        corner_right = right + to_x * axis_right - to_y * axis_ahead
        for end in range(2):
            to_z = half_z * (1 - 2 * end)
            nearness = 1.0 / (depth + to_ahead * view.cos_pitch + to_z * view.sin_pitch)
            sideways = corner_right * nearness
            downwards = (down + to_ahead * view.sin_pitch - to_z * view.cos_pitch) * nearness
            leftmost, rightmost = smaller(leftmost, sideways), larger(rightmost, sideways)
            highest, lowest = smaller(highest, downwards), larger(lowest, downwards)
    is_in_front = depth - reach_depth > TINY_M
    left, last = _pixel_span(
        where(is_in_front, leftmost, left_slope),
        where(is_in_front, rightmost, right_slope),
        film.focal_px,
        film.width,
    )
    top, bottom = _pixel_span(
        where(is_in_front, highest, top_slope),
        where(is_in_front, lowest, bottom_slope),
        film.focal_px,
        film.height,
    )

    is_bound = load(stage.words, packet * WORD_ROWS + CHILD) >= 0
    is_apart = (distance > 0.0) | (absolute(up) > half_z)  # a solid is not seen from inside
    is_seen = (left <= last) & (top <= bottom) & (depth + reach_depth > TINY_M) & (is_bound | is_apart)
    order = (_ABOVE_ALL_FLOATS - as_words(distance)) & -WIDTH | lane_numbers()

    spans, row = film.spans, level * SPAN_ROWS
    store(spans, row + PACKET, packet)
    store(spans, row + ORDER, order & is_seen)
    store(spans, row + LEFT, truncated(left))
    store(spans, row + RIGHT, truncated(last))
    store(spans, row + TOP, truncated(top))
    store(spans, row + BOTTOM, truncated(bottom))

    planes, row = film.planes, level * PLANE_ROWS
    least_ahead = larger(ahead - reach_ahead, distance * view.least_ahead)
    store(planes, row + CLOSEST, 1.0 / larger(least_ahead, 1 / HUGE))
    store(planes, row + AXIS_AHEAD, axis_ahead)
    store(planes, row + AXIS_RIGHT, axis_right)
    store(planes, row + ABOVE, (half_z + up) * film.focal_px)
    store(planes, row + BELOW, (half_z - up) * film.focal_px)
    _store_slab(planes, row + SLABS, along, half_x)
    _store_slab(planes, row + SLABS + SLAB_ROWS, across, half_y)
    _store_slab(planes, row + SLABS + 2 * SLAB_ROWS, up, half_z)
