"""Draw one box. A ray meets it if it has entered all three of its slabs before leaving any."""

from typing import Any

from hogwild_envs.sim.camera.film import (
    ABOVE,
    AHEAD,
    AXIS_AHEAD,
    AXIS_RIGHT,
    BELOW,
    BOTTOM,
    HUGE,
    LEFT,
    PER_AHEAD,
    PLANE_ROWS,
    RIGHT,
    SLAB_ROWS,
    SLABS,
    SPAN_ROWS,
    TOP,
    UP,
    Film,
    View,
    inlined,
)
from hogwild_envs.sim.camera.stage import LABEL, PAINT, WALL_LABEL
from hogwild_envs.sim.camera.vectors import (
    WIDTH,
    any_lane,
    floats,
    larger,
    largest_word,
    load,
    pick,
    smaller,
    store,
    truncated,
    where,
)

_FEW_ROWS = 12  # drawing these costs no more than narrowing them down


@inlined
def _slab(film: Film, level: int, lane: int, axis: int) -> tuple[Any, ...]:
    planes, row = film.planes, level * PLANE_ROWS + SLABS + axis * SLAB_ROWS
    return (
        pick(planes, row, lane),
        pick(planes, row + 1, lane),
        pick(planes, row + 2, lane),
        pick(planes, row + 3, lane),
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
def _rows_covered(film: Film, level: int, lane: int, enters: Any, leaves: Any) -> tuple[int, int]:
    """The first and last row in which a box can show, in one strip of a level camera."""
    above = pick(film.planes, level * PLANE_ROWS + ABOVE, lane)
    below = pick(film.planes, level * PLANE_ROWS + BELOW, lane)
    last, is_met = film.height - 1, enters >= leaves
    rise = smaller(larger(enters * above, leaves * above) + 0.5 * last, last)
    fall = smaller(larger(enters * below, leaves * below) + 0.5 * last, last)
    return last - largest_word(truncated(larger(rise, 0.0)) & is_met), largest_word(
        truncated(larger(fall, 0.0)) & is_met
    )


@inlined
def _update_horizon(film: Film, strip: int) -> None:
    horizon = floats(HUGE)
    for row in range(film.height):
        ahead = load(film.nearness, strip * film.height + row) * pick(film.rows, row, PER_AHEAD)
        horizon = smaller(horizon, ahead)
    store(film.horizon, strip, horizon)


@inlined
def draw_box(film: Film, view: View, words: Any, word: int, level: int, lane: int, by_column: bool) -> None:
    spans, span, plane = film.spans, level * SPAN_ROWS, level * PLANE_ROWS
    top, bottom = pick(spans, span + TOP, lane), pick(spans, span + BOTTOM, lane)
    axis_ahead = pick(film.planes, plane + AXIS_AHEAD, lane)
    axis_right = pick(film.planes, plane + AXIS_RIGHT, lane)
    slab_x, slab_y, slab_z = (
        _slab(film, level, lane, 0),
        _slab(film, level, lane, 1),
        _slab(film, level, lane, 2),
    )
    label, paint_z = pick(words, word + LABEL, lane), pick(words, word + PAINT + 2, lane)
    paint_x, paint_y = pick(words, word + PAINT, lane), pick(words, word + PAINT + 1, lane)
    is_pitched, hides = view.sin_pitch != 0, label == WALL_LABEL and slab_z[1] > 0

    for strip in range(pick(spans, span + LEFT, lane) // WIDTH, pick(spans, span + RIGHT, lane) // WIDTH + 1):
        rights = load(film.rights, strip)
        # All the rays of a level camera's column cross the upright faces alike.
        enters_x, leaves_x = _crossing(slab_x, axis_ahead + rights * axis_right)
        enters_y, leaves_y = _crossing(slab_y, axis_right - rights * axis_ahead)
        enters, leaves = smaller(enters_x, enters_y), larger(leaves_x, leaves_y)
        paint = where(enters_x < enters_y, paint_x, paint_y)
        horizon = load(film.horizon, strip)
        if by_column:
            shows = enters >= larger(leaves, horizon)
            paint = where(shows, paint, load(film.wall_paints, strip))
            store(film.horizon, strip, where(shows, enters, horizon))
            store(film.wall_paints, strip, paint)
            continue
        if is_pitched:
            # Each limit is linear down a column, so it is met somewhere only if it is met at an end.
            high = _margins(
                slab_x, slab_y, axis_ahead, axis_right, rights, horizon, pick(film.rows, top, AHEAD)
            )
            low = _margins(
                slab_x, slab_y, axis_ahead, axis_right, rights, horizon, pick(film.rows, bottom, AHEAD)
            )
            margin = floats(HUGE)
            for limit in range(len(high)):
                margin = smaller(margin, larger(high[limit], low[limit]))
            if not any_lane(margin >= 0.0):
                continue
        elif not any_lane(enters >= larger(leaves, horizon)):
            continue
        first, last = top, bottom
        if not is_pitched and bottom - top > _FEW_ROWS:
            first, last = _rows_covered(film, level, lane, enters, larger(leaves, horizon))

        for row in range(first, last + 1):
            if is_pitched:
                ahead = floats(pick(film.rows, row, AHEAD))
                enters_x, leaves_x = _crossing(slab_x, ahead * axis_ahead + rights * axis_right)
                enters_y, leaves_y = _crossing(slab_y, ahead * axis_right - rights * axis_ahead)
                enters, leaves = smaller(enters_x, enters_y), larger(leaves_x, leaves_y)
                paint = where(enters_x < enters_y, paint_x, paint_y)
            enters_z, leaves_z = _crossing(slab_z, floats(pick(film.rows, row, UP)))
            at = strip * film.height + row
            nearness, before = smaller(enters, enters_z), load(film.nearness, at)
            shows = nearness >= larger(larger(leaves, leaves_z), before)
            # All loads come first, or LLVM makes masked stores of these, which are slow on AMD.
            labels = load(film.labels, at) if view.labelled else shows
            paints = load(film.paints, at) if view.painted else shows
            store(film.nearness, at, where(shows, nearness, before))
            if view.labelled:
                store(film.labels, at, where(shows, label, labels))
            if view.painted:
                store(film.paints, at, where(shows, where(enters_z < enters, paint_z, paint), paints))
        if hides:
            _update_horizon(film, strip)
