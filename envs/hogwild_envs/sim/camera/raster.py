"""Draws a tree of boxes into a framebuffer, nearer boxes first, skipping those that walls already hide.

The eight boxes of a packet are projected together, and then drawn one at a time. A box is the overlap of
three slabs, so a ray meets it if it has entered all three before leaving any.
"""

from typing import Any

import numpy as np

from hogwild_envs.sim.camera.framebuffer import (
    ABOVE,
    AHEAD,
    AXIS_AHEAD,
    AXIS_RIGHT,
    BELOW,
    BOTTOM,
    CLOSEST,
    HUGE,
    LEFT,
    ORDER,
    PACKET,
    PER_AHEAD,
    PLANE_ROWS,
    RIGHT,
    SLAB_ROWS,
    SLABS,
    SPAN_ROWS,
    TINY_M,
    TOP,
    UP,
    CameraView,
    Framebuffer,
    element,
    filled,
    inlined,
    lane_numbers,
    load,
    store,
)
from hogwild_envs.sim.camera.stage import (
    BOX_ROWS,
    CENTRE,
    CHILD,
    COS,
    HALF,
    LABEL,
    PAINT,
    SIN,
    SOLID,
    WALL_LABEL,
    WIDTH,
    WORD_ROWS,
    Stage,
)
from hogwild_envs.sim.lanes import (
    any_lane,
    ceil,
    fabs,
    float_bits,
    floor,
    larger,
    largest_int,
    smaller,
    sqrt,
    truncated,
    where,
)

_ABOVE_ALL_FLOATS = 0x7FFFFFFF
_FEW_ROWS = 12  # drawing these costs no more than narrowing them down


@inlined
def _store_slab(planes: Any, row: int, centre: Any, half: Any) -> None:
    """A ray that gains d along the axis, per unit of depth, is between the box's two faces while
    max(d·back, d·other_back) <= nearness <= d·front + bias.
    """
    sign = where(centre < 0.0, -1.0, 1.0)
    gap = fabs(centre) - half
    is_outside = gap > 0.0
    near = sign / where(is_outside, larger(gap, TINY_M), smaller(gap, -TINY_M))
    far = sign / (fabs(centre) + half)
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
def _project(frame: Framebuffer, stage: Stage, view: CameraView, packet: int, level: int) -> None:
    """Fill in one level of `frame.planes` and `frame.spans`. A box out of view gets order 0."""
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
    gap_x, gap_y = larger(fabs(along) - half_x, 0.0), larger(fabs(across) - half_y, 0.0)
    distance = sqrt(gap_x * gap_x + gap_y * gap_y)

    depth, down = ahead * view.cos_pitch + up * view.sin_pitch, ahead * view.sin_pitch - up * view.cos_pitch
    reach_ahead = half_x * fabs(axis_ahead) + half_y * fabs(axis_right)
    reach_right = half_x * fabs(axis_right) + half_y * fabs(axis_ahead)
    reach_depth = reach_ahead * abs(view.cos_pitch) + half_z * abs(view.sin_pitch)
    reach_down = reach_ahead * abs(view.sin_pitch) + half_z * abs(view.cos_pitch)

    # These slopes bound any box. Those of its corners are tighter, if all are in front of the camera.
    nearest = 1.0 / larger(larger(depth - reach_depth, distance * view.least_depth), TINY_M)
    farthest = 1.0 / (depth + reach_depth)
    left_slope = smaller((right - reach_right) * nearest, (right - reach_right) * farthest)
    right_slope = larger((right + reach_right) * nearest, (right + reach_right) * farthest)
    top_slope = smaller((down - reach_down) * nearest, (down - reach_down) * farthest)
    bottom_slope = larger((down + reach_down) * nearest, (down + reach_down) * farthest)
    leftmost, rightmost, highest, lowest = filled(HUGE), filled(-HUGE), filled(HUGE), filled(-HUGE)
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
        frame.focal_px,
        frame.width,
    )
    top, bottom = _pixel_span(
        where(is_in_front, highest, top_slope),
        where(is_in_front, lowest, bottom_slope),
        frame.focal_px,
        frame.height,
    )

    is_bound = load(stage.words, packet * WORD_ROWS + CHILD) >= 0
    is_apart = (distance > 0.0) | (fabs(up) > half_z)  # a solid is not seen from inside
    is_seen = (left <= last) & (top <= bottom) & (depth + reach_depth > TINY_M) & (is_bound | is_apart)
    order = (_ABOVE_ALL_FLOATS - float_bits(distance)) & -WIDTH | lane_numbers()

    spans, row = frame.spans, level * SPAN_ROWS
    store(spans, row + PACKET, packet)
    store(spans, row + ORDER, order & is_seen)
    store(spans, row + LEFT, truncated(left))
    store(spans, row + RIGHT, truncated(last))
    store(spans, row + TOP, truncated(top))
    store(spans, row + BOTTOM, truncated(bottom))

    planes, row = frame.planes, level * PLANE_ROWS
    least_ahead = larger(ahead - reach_ahead, distance * view.least_ahead)
    store(planes, row + CLOSEST, 1.0 / larger(least_ahead, 1 / HUGE))
    store(planes, row + AXIS_AHEAD, axis_ahead)
    store(planes, row + AXIS_RIGHT, axis_right)
    store(planes, row + ABOVE, (half_z + up) * frame.focal_px)
    store(planes, row + BELOW, (half_z - up) * frame.focal_px)
    _store_slab(planes, row + SLABS, along, half_x)
    _store_slab(planes, row + SLABS + SLAB_ROWS, across, half_y)
    _store_slab(planes, row + SLABS + 2 * SLAB_ROWS, up, half_z)


@inlined
def _slab(frame: Framebuffer, level: int, lane: int, axis: int) -> tuple[Any, ...]:
    planes, row = frame.planes, level * PLANE_ROWS + SLABS + axis * SLAB_ROWS
    return (
        element(planes, row, lane),
        element(planes, row + 1, lane),
        element(planes, row + 2, lane),
        element(planes, row + 3, lane),
    )


@inlined
def _crossing(slab: tuple[Any, ...], gain: Any) -> tuple[Any, Any]:
    """The nearness at which rays enter a slab, and that at which they leave it."""
    front, bias, back, other_back = slab
    return gain * front + bias, larger(gain * back, gain * other_back)


@inlined
def _margins(
    slab_x: Any, slab_y: Any, axis_ahead: float, axis_right: float, rights: Any, horizon: Any, ahead: float
) -> tuple[Any, ...]:
    """By how much rays enter each upright slab before they leave the other, and before the horizon."""
    gain_x, gain_y = rights * axis_right + ahead * axis_ahead, ahead * axis_right - rights * axis_ahead
    enters_x, enters_y = _crossing(slab_x, gain_x)[0], _crossing(slab_y, gain_y)[0]
    return (
        enters_x - gain_y * slab_y[2],
        enters_x - gain_y * slab_y[3],
        enters_x - horizon * ahead,
        enters_y - gain_x * slab_x[2],
        enters_y - gain_x * slab_x[3],
        enters_y - horizon * ahead,
    )


@inlined
def _rows_covered(frame: Framebuffer, level: int, lane: int, enters: Any, leaves: Any) -> tuple[int, int]:
    """The first and last row in which a box can show, in one strip of a level camera."""
    above = element(frame.planes, level * PLANE_ROWS + ABOVE, lane)
    below = element(frame.planes, level * PLANE_ROWS + BELOW, lane)
    last, is_met = frame.height - 1, enters >= leaves
    rise = smaller(larger(enters * above, leaves * above) + 0.5 * last, last)
    fall = smaller(larger(enters * below, leaves * below) + 0.5 * last, last)
    return last - largest_int(truncated(larger(rise, 0.0)) & is_met), largest_int(
        truncated(larger(fall, 0.0)) & is_met
    )


@inlined
def _update_horizon(frame: Framebuffer, strip: int) -> None:
    horizon = filled(HUGE)
    for row in range(frame.height):
        ahead = load(frame.nearness, strip * frame.height + row) * element(frame.rows, row, PER_AHEAD)
        horizon = smaller(horizon, ahead)
    store(frame.horizon, strip, horizon)


@inlined
def _draw_box(
    frame: Framebuffer, view: CameraView, words: Any, word: int, level: int, lane: int, by_column: bool
) -> None:
    spans, span, plane = frame.spans, level * SPAN_ROWS, level * PLANE_ROWS
    top, bottom = element(spans, span + TOP, lane), element(spans, span + BOTTOM, lane)
    axis_ahead = element(frame.planes, plane + AXIS_AHEAD, lane)
    axis_right = element(frame.planes, plane + AXIS_RIGHT, lane)
    slab_x, slab_y, slab_z = (
        _slab(frame, level, lane, 0),
        _slab(frame, level, lane, 1),
        _slab(frame, level, lane, 2),
    )
    label, paint_z = element(words, word + LABEL, lane), element(words, word + PAINT + 2, lane)
    paint_x, paint_y = element(words, word + PAINT, lane), element(words, word + PAINT + 1, lane)
    is_pitched, hides = view.sin_pitch != 0, label == WALL_LABEL and slab_z[1] > 0

    for strip in range(
        element(spans, span + LEFT, lane) // WIDTH, element(spans, span + RIGHT, lane) // WIDTH + 1
    ):
        rights = load(frame.rights, strip)
        # All the rays of a level camera's column cross the upright faces alike.
        enters_x, leaves_x = _crossing(slab_x, axis_ahead + rights * axis_right)
        enters_y, leaves_y = _crossing(slab_y, axis_right - rights * axis_ahead)
        enters, leaves = smaller(enters_x, enters_y), larger(leaves_x, leaves_y)
        paint = where(enters_x < enters_y, paint_x, paint_y)
        horizon = load(frame.horizon, strip)
        if by_column:
            shows = enters >= larger(leaves, horizon)
            paint = where(shows, paint, load(frame.wall_paints, strip))
            store(frame.horizon, strip, where(shows, enters, horizon))
            store(frame.wall_paints, strip, paint)
            continue
        if is_pitched:
            # Each limit is linear down a column, so it is met somewhere only if it is met at an end.
            high = _margins(
                slab_x, slab_y, axis_ahead, axis_right, rights, horizon, element(frame.rows, top, AHEAD)
            )
            low = _margins(
                slab_x, slab_y, axis_ahead, axis_right, rights, horizon, element(frame.rows, bottom, AHEAD)
            )
            margin = filled(HUGE)
            for limit in range(len(high)):
                margin = smaller(margin, larger(high[limit], low[limit]))
            if not any_lane(margin >= 0.0):
                continue
        elif not any_lane(enters >= larger(leaves, horizon)):
            continue
        first, last = top, bottom
        if not is_pitched and bottom - top > _FEW_ROWS:
            first, last = _rows_covered(frame, level, lane, enters, larger(leaves, horizon))

        for row in range(first, last + 1):
            if is_pitched:
                ahead = filled(element(frame.rows, row, AHEAD))
                enters_x, leaves_x = _crossing(slab_x, ahead * axis_ahead + rights * axis_right)
                enters_y, leaves_y = _crossing(slab_y, ahead * axis_right - rights * axis_ahead)
                enters, leaves = smaller(enters_x, enters_y), larger(leaves_x, leaves_y)
                paint = where(enters_x < enters_y, paint_x, paint_y)
            enters_z, leaves_z = _crossing(slab_z, filled(element(frame.rows, row, UP)))
            at = strip * frame.height + row
            nearness, before = smaller(enters, enters_z), load(frame.nearness, at)
            shows = nearness >= larger(larger(leaves, leaves_z), before)
            # All loads come first, or LLVM makes masked stores of these, which are slow on AMD.
            labels = load(frame.labels, at) if view.labelled else shows
            paints = load(frame.paints, at) if view.painted else shows
            store(frame.nearness, at, where(shows, nearness, before))
            if view.labelled:
                store(frame.labels, at, where(shows, label, labels))
            if view.painted:
                store(frame.paints, at, where(shows, where(enters_z < enters, paint_z, paint), paints))
        if hides:
            _update_horizon(frame, strip)


@inlined
def _may_show(frame: Framebuffer, level: int, lane: int, strip: int) -> bool:
    columns, row = lane_numbers() + strip * WIDTH, level * SPAN_ROWS
    is_within = (columns >= element(frame.spans, row + LEFT, lane)) & (
        columns <= element(frame.spans, row + RIGHT, lane)
    )
    return any_lane(
        is_within & (load(frame.horizon, strip) <= element(frame.planes, level * PLANE_ROWS + CLOSEST, lane))
    )


@inlined
def draw_tree(frame: Framebuffer, stage: Stage, view: CameraView, root: int, by_column: bool) -> None:
    """With `by_column`, the boxes are full walls, and are only entered in the horizon."""
    spans, level, packet = frame.spans, -1, root
    while packet >= 0 or level >= 0:
        if packet >= 0:
            level += 1
            _project(frame, stage, view, packet, level)
            packet = SOLID
        span = level * SPAN_ROWS
        orders = load(spans, span + ORDER)
        nearest = largest_int(orders)
        if not nearest:
            level -= 1
            continue
        store(spans, span + ORDER, orders & (orders < nearest))
        lane, word = nearest & (WIDTH - 1), element(spans, span + PACKET, 0) * WORD_ROWS
        child = element(stage.words, word + CHILD, lane)
        if child == SOLID:
            _draw_box(frame, view, stage.words, word, level, lane, by_column)
            continue
        for strip in range(
            element(spans, span + LEFT, lane) // WIDTH, element(spans, span + RIGHT, lane) // WIDTH + 1
        ):
            if _may_show(frame, level, lane, strip):
                packet = child
                break
