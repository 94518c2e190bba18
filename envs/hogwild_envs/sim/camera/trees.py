"""Draw a tree of boxes, nearer ones first, skipping those that walls already hide."""

from hogwild_envs.sim.camera.drawing import draw_box
from hogwild_envs.sim.camera.film import (
    CLOSEST,
    LEFT,
    ORDER,
    PACKET,
    PLANE_ROWS,
    RIGHT,
    SPAN_ROWS,
    Film,
    View,
    inlined,
)
from hogwild_envs.sim.camera.projection import project
from hogwild_envs.sim.camera.stage import CHILD, SOLID, WORD_ROWS, Stage
from hogwild_envs.sim.camera.vectors import (
    WIDTH,
    any_lane,
    lane_numbers,
    largest_word,
    load,
    pick,
    store,
)


@inlined
def _may_show(film: Film, level: int, lane: int, strip: int) -> bool:
    columns, row = lane_numbers() + strip * WIDTH, level * SPAN_ROWS
    is_within = (columns >= pick(film.spans, row + LEFT, lane)) & (
        columns <= pick(film.spans, row + RIGHT, lane)
    )
    return any_lane(
        is_within & (load(film.horizon, strip) <= pick(film.planes, level * PLANE_ROWS + CLOSEST, lane))
    )


@inlined
def draw_tree(film: Film, stage: Stage, view: View, root: int, by_column: bool) -> None:
    """With `by_column`, the boxes are full walls, and are only entered in the horizon."""
    spans, level, packet = film.spans, -1, root
    while packet >= 0 or level >= 0:
        if packet >= 0:
            level += 1
            project(film, stage, view, packet, level)
            packet = SOLID
        span = level * SPAN_ROWS
        orders = load(spans, span + ORDER)
        nearest = largest_word(orders)
        if not nearest:
            level -= 1
            continue
        store(spans, span + ORDER, orders & (orders < nearest))
        lane, word = nearest & (WIDTH - 1), pick(spans, span + PACKET, 0) * WORD_ROWS
        child = pick(stage.words, word + CHILD, lane)
        if child == SOLID:
            draw_box(film, view, stage.words, word, level, lane, by_column)
            continue
        for strip in range(
            pick(spans, span + LEFT, lane) // WIDTH, pick(spans, span + RIGHT, lane) // WIDTH + 1
        ):
            if _may_show(film, level, lane, strip):
                packet = child
                break
