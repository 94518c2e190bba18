"""The frames of a navigation video: the map on the left, and what the agent senses on the right."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from hogwild.engine.protocols import Observation
from hogwild.watching import maps
from hogwild.watching.replay import SUCCESS, Walk
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.canvas import Canvas
from hogwild_envs.scenes.drawing import PAPER

MAP_PIXELS, PANEL_PIXELS, MARGIN = 480, 272, 16
ACTION_NAMES = ("stop", "forward", "left", "right")
PANEL, MUTED, RULE, SEEN = (244, 246, 249), (104, 112, 126), (214, 219, 227), (255, 196, 61, 90)
NEAR, FAR = np.array([26, 38, 72]), np.array([226, 236, 250])
DIAL_CENTRE, DIAL_PIXELS = np.array([PANEL_PIXELS / 2, -287.0]), 98


def walk_frames(walk: Walk, max_frames: int) -> Iterator[Image.Image]:
    """One for each step, or evenly spaced ones for a long walk; always the first and the last."""
    setting, weight = maps.draw_setting(walk, MAP_PIXELS), maps.line_weight(MAP_PIXELS)
    count = len(walk.poses)
    for step in np.linspace(0, count - 1, min(count, max_frames)).round().astype(int).tolist():
        canvas = setting.copy()
        for outline in sensed_outlines(walk.observations[step], walk.sim):
            canvas.polygon(maps.placed(outline, walk.poses[step]), SEEN)
        canvas.line(walk.poses[: step + 1, :2], maps.PATH, 2.2 * weight)
        maps.draw_ends(canvas, walk, weight)
        maps.draw_agent(canvas, walk.poses[step], weight)
        frame = Image.new("RGB", (MAP_PIXELS + PANEL_PIXELS, MAP_PIXELS))
        frame.paste(canvas.image())
        frame.paste(_panel(walk, step), (MAP_PIXELS, 0))
        yield frame


def sensed_outlines(observation: Observation, sim: SimConfig) -> list[np.ndarray]:
    """The free space that each range sensor reports, as ahead + 1j * left in metres."""
    outlines = []
    if (depths := observation.get("scan")) is not None:
        columns = 1 - (2 * np.arange(len(depths)) + 1) / len(depths)
        outlines.append(np.append(0, depths * (1 + 1j * math.tan(math.radians(sim.hfov_deg) / 2) * columns)))
    if (ranges := observation.get("lidar")) is not None:
        outlines.append(ranges * np.exp(2j * np.pi * np.arange(len(ranges)) / len(ranges)))
    return outlines


def _panel(walk: Walk, step: int) -> Image.Image:
    """Drawn in pixels, with the origin at the top left and y negative below it."""
    observation = walk.observations[step]
    picture = Image.new("RGB", (PANEL_PIXELS, MAP_PIXELS), PANEL)
    depths, title = observation.get("scan"), "row of depths (dark is near)"
    if depths is None and (ranges := observation.get("lidar")) is not None:
        depths, title = np.roll(ranges, len(ranges) // 2)[::-1], "lidar, facing the middle (dark is near)"
    if depths is not None:
        picture.paste(_depth_row(depths, walk.sim.max_depth_m), (MARGIN, 86))
    panel = Canvas(picture, (PANEL_PIXELS / 2, -MAP_PIXELS / 2), 1)
    name = " ".join(walk.scene.name.split())
    panel.text((MARGIN, -24), name if len(name) < 27 else f"{name[:24]}...", maps.INK, 16, "lm")
    panel.text((MARGIN, -46), f"step {step} of {len(walk.actions)}", MUTED, 13, "lm")
    if observation["collided"][0]:
        panel.text((PANEL_PIXELS - MARGIN, -46), "collision", maps.COLLISION, 13, "rm")
    if depths is not None:
        panel.text((MARGIN, -74), title, MUTED, 12, "lm")
    _draw_dial(panel, observation, walk.sim)
    if step < len(walk.actions):
        _draw_actions(panel, walk.actions[step])
    else:
        is_success = walk.outcome == SUCCESS
        ending = f"success, SPL {walk.row['spl']:.2f}" if is_success else walk.outcome
        panel.text((PANEL_PIXELS / 2, -448), ending, maps.SHORTEST if is_success else maps.GOAL, 18)
    return panel.image()


def _depth_row(depths: np.ndarray, max_depth_m: float) -> Image.Image:
    colours = NEAR + np.sqrt(depths / max_depth_m)[None, :, None] * (FAR - NEAR)
    size = (PANEL_PIXELS - 2 * MARGIN, 60)
    return Image.fromarray(colours.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def _draw_dial(panel: Canvas, observation: Observation, sim: SimConfig) -> None:
    """The ranges and the goal vector, with the agent facing up."""
    reach_m = min(sim.max_depth_m, 5.0)
    facing_up = np.array([*DIAL_CENTRE, math.pi / 2])

    def on_dial(offsets: np.ndarray) -> np.ndarray:
        return maps.placed(offsets * DIAL_PIXELS / np.maximum(np.abs(offsets), reach_m), facing_up)

    panel.text((MARGIN, -170), f"from the agent, out to {reach_m:g} m", MUTED, 12, "lm")
    panel.disc(DIAL_CENTRE, DIAL_PIXELS + 1.5, RULE)
    panel.disc(DIAL_CENTRE, DIAL_PIXELS, PAPER)
    for outline in sensed_outlines(observation, sim):
        panel.polygon(on_dial(outline), SEEN)
        hits = on_dial(outline[(outline != 0) & (np.abs(outline) < reach_m - 1e-3)])
        panel.segments(np.hstack([hits, hits]), maps.INK, 3)
    distance_m, bearing_rad = observation["goal"].tolist()
    goal = on_dial(np.array([distance_m * np.exp(1j * bearing_rad)]))[0]
    panel.line([DIAL_CENTRE, goal], maps.GOAL, 1.5)
    panel.disc(goal, 4.5, maps.GOAL)
    maps.draw_agent(panel, facing_up, 1.1)
    bearing = f"{abs(math.degrees(bearing_rad)):.0f}° {'left' if bearing_rad > 0 else 'right'}"
    panel.text((PANEL_PIXELS / 2, -406), f"goal {distance_m:.1f} m, {bearing}", maps.GOAL, 13)


def _draw_actions(panel: Canvas, taken: int) -> None:
    width = (PANEL_PIXELS - 2 * MARGIN) / len(ACTION_NAMES)
    for action, name in enumerate(ACTION_NAMES):
        x = MARGIN + (action + 0.5) * width
        panel.line([(x - 16, -448), (x + 16, -448)], maps.PATH if action == taken else PAPER, 25)
        panel.text((x, -448), name, PAPER if action == taken else MUTED, 12)
