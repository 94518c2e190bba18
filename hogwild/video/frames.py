"""The frames of a navigation video: the map, beside what the agent senses, under its task in words."""

import textwrap
from collections.abc import Iterator

import numpy as np
from PIL import Image

from hogwild.video import maps, panel
from hogwild.video.panel import HEIGHT, MARGIN, page, sensed_outlines
from hogwild.video.replay import Walk

BANNER_PIXELS = 56
LETTER_PIXELS = 8.5


def walk_frames(walk: Walk, max_frames: int) -> Iterator[Image.Image]:
    """One for each step, or evenly spaced ones for a long walk; always the first and the last."""
    setting, weight = maps.draw_setting(walk, HEIGHT), maps.line_weight(HEIGHT)
    count, top = len(walk.poses), BANNER_PIXELS * bool(walk.caption)
    for step in np.linspace(0, count - 1, min(count, max_frames)).round().astype(int).tolist():
        canvas = maps.with_own_map(setting, walk, step)
        for outline in sensed_outlines(walk.observations[step], walk.sim):
            canvas.polygon(maps.placed(outline, walk.poses[step]), panel.SEEN)
        maps.draw_path(canvas, walk, step, weight)
        maps.draw_ends(canvas, walk, weight)
        maps.draw_agent(canvas, walk.poses[step], weight)
        senses = panel.draw_panel(walk, step)
        frame = Image.new("RGB", (HEIGHT + senses.width, top + HEIGHT))
        frame.paste(canvas.image(), (0, top))
        frame.paste(senses, (HEIGHT, top))
        if top:
            frame.paste(_banner(walk, frame.width, has_ended=step == count - 1))
        yield frame


def _banner(walk: Walk, width: int, *, has_ended: bool) -> Image.Image:
    def line(text: str) -> str:
        return textwrap.shorten(text, int((width - 2 * MARGIN) / LETTER_PIXELS), placeholder=" ...")

    banner = page(Image.new("RGB", (width, BANNER_PIXELS), panel.PANEL))
    banner.text((MARGIN, -18), line(walk.caption), maps.INK, 17, "lm")
    if has_ended:
        banner.text((MARGIN, -41), line(walk.verdict[0]), panel.verdict_colour(walk), 15, "lm")
    return banner.image()
