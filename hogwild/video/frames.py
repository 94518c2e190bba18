"""The frames of a navigation video: the view from above, a panel of what the agent senses, and a banner.

The panel and the banner are drawn in pixels from their top left corner, with y negative below it.
"""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from hogwild.engine.protocols import Observation
from hogwild.video import top_down
from hogwild.video.trajectory import Trajectory
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.drawing import PAPER, Canvas
from hogwild_envs.sim.body import ContinuousBody
from hogwild_envs.sim.driving import VelocityBody

NEAR, FAR = np.array([26, 38, 72]), np.array([226, 236, 250])
Colourings = Mapping[str, Callable[[np.ndarray], np.ndarray]]
UNKNOWN, FREE, OCCUPIED = np.array([[176, 182, 194], [255, 255, 255], [26, 38, 72]])
STRUCTURE_COLOURS = np.array(
    [[0, 0, 0], [200, 204, 212], [150, 154, 164], [232, 234, 238]]
)  # none, wall, floor, ceiling

HEIGHT, WIDTH, MARGIN = 480, 272, 16
INNER = WIDTH - 2 * MARGIN
PANEL, MUTED, RULE, SEEN = (244, 246, 249), (104, 112, 126), (214, 219, 227), (255, 196, 61, 90)
DIAL_CENTRE, DIAL_PIXELS = np.array([WIDTH / 2, -287.0]), 98
TITLE_PIXELS, GAUGE_PIXELS = 24, 8

BANNER_PIXELS = 56
LETTER_PIXELS = 8.5


def trajectory_frames(trajectory: Trajectory, max_frames: int) -> Iterator[Image.Image]:
    background, weight = top_down.draw_background(trajectory, HEIGHT), top_down.line_weight(HEIGHT)
    count, top = len(trajectory.poses), BANNER_PIXELS * bool(trajectory.caption)
    for step in shown_steps(trajectory, max_frames):
        canvas = top_down.with_own_map(background, trajectory, step)
        for outline in sensed_outlines(trajectory.observations[step], trajectory.sim):
            canvas.polygon(top_down.to_world(outline, trajectory.poses[step]), SEEN)
        top_down.draw_path(canvas, trajectory, step, weight)
        top_down.draw_ends(canvas, trajectory, weight)
        top_down.draw_agent(canvas, trajectory.poses[step], weight)
        panel = draw_panel(trajectory, step)
        frame = Image.new("RGB", (HEIGHT + panel.width, top + HEIGHT))
        frame.paste(canvas.image(), (0, top))
        frame.paste(panel, (HEIGHT, top))
        if top:
            frame.paste(_banner(trajectory, frame.width, has_ended=step == count - 1))
        yield frame


def shown_steps(trajectory: Trajectory, max_frames: int) -> list[int]:
    """Every step, or evenly spaced ones of a long episode; always the first and the last."""
    count = len(trajectory.poses)
    return np.linspace(0, count - 1, min(count, max_frames)).round().astype(int).tolist()


def _banner(trajectory: Trajectory, width: int, *, has_ended: bool) -> Image.Image:
    def line(text: str) -> str:
        return textwrap.shorten(text, int((width - 2 * MARGIN) / LETTER_PIXELS), placeholder=" ...")

    banner = pixel_canvas(Image.new("RGB", (width, BANNER_PIXELS), PANEL))
    banner.text((MARGIN, -18), line(trajectory.caption), top_down.INK, 17, "lm")
    if has_ended:
        banner.text((MARGIN, -41), line(trajectory.verdict[0]), verdict_colour(trajectory), 15, "lm")
    return banner.image()


def pixel_canvas(picture: Image.Image) -> Canvas:
    return Canvas(picture, (picture.width / 2, -picture.height / 2), 1)


def verdict_colour(trajectory: Trajectory) -> tuple[int, int, int]:
    return top_down.SHORTEST if trajectory.verdict[1] else top_down.GOAL


def sensed_outlines(observation: Observation, sim: SimConfig) -> list[np.ndarray]:
    """The free space that each range sensor reports, as ahead + 1j * left in metres."""
    outlines = []
    if (depths := observation.get("scan")) is not None:
        columns = 1 - (2 * np.arange(len(depths)) + 1) / len(depths)
        outlines.append(np.append(0, depths * (1 + 1j * math.tan(math.radians(sim.hfov_deg) / 2) * columns)))
    if (ranges := observation.get("lidar")) is not None:
        outlines.append(ranges * np.exp(2j * np.pi * np.arange(len(ranges)) / len(ranges)))
    return outlines


def draw_panel(trajectory: Trajectory, step: int) -> Image.Image:
    """The cameras get a column of their own if the other sensors need the first."""
    observation = trajectory.observations[step]
    cameras, crops = _pictures(observation, CAMERA_COLOURS), _pictures(observation, CROP_COLOURS)
    has_dial = not {"scan", "lidar", "goal"}.isdisjoint(observation)
    has_column = bool(cameras) and (has_dial or bool(crops))
    picture = Image.new("RGB", (WIDTH + has_column * (INNER + MARGIN), HEIGHT), PANEL)
    panel = pixel_canvas(picture)
    name = " ".join(trajectory.scene.name.split())
    panel.text((MARGIN, -24), name if len(name) < 27 else f"{name[:24]}...", top_down.INK, 16, "lm")
    panel.text((MARGIN, -46), f"step {step} of {len(trajectory.actions)}", MUTED, 13, "lm")
    if np.any(observation.get("collided", 0)):
        panel.text((WIDTH - MARGIN, -46), "collision", top_down.COLLISION, 13, "rm")
    _draw_depth_row(picture, observation, trajectory.sim)
    if crops:
        _draw_crops(picture, crops)
    elif has_dial:
        _draw_dial(panel, observation, trajectory.sim)
    if cameras:
        _draw_cameras(picture, cameras, *((WIDTH, 8, HEIGHT - MARGIN) if has_column else (MARGIN, 62, 424)))
    if step < len(trajectory.actions):
        _draw_action(panel, trajectory, step)
    elif not trajectory.caption:
        panel.text((WIDTH / 2, -448), trajectory.verdict[0], verdict_colour(trajectory), 18)
    return picture


def _draw_depth_row(picture: Image.Image, observation: Observation, sim: SimConfig) -> None:
    depths, title = observation.get("scan"), "row of depths (dark is near)"
    if depths is None and (ranges := observation.get("lidar")) is not None:
        depths, title = np.roll(ranges, len(ranges) // 2)[::-1], "lidar, facing the middle (dark is near)"
    if depths is not None:
        row = Image.fromarray(_depth_colours(depths[None] / sim.max_depth_m).astype(np.uint8))
        picture.paste(row.resize((INNER, 60), Image.Resampling.NEAREST), (MARGIN, 86))
        pixel_canvas(picture).text((MARGIN, -74), title, MUTED, 12, "lm")


def _draw_cameras(
    picture: Image.Image, cameras: Mapping[str, Image.Image], left: int, top: int, end: int
) -> None:
    height = (end - top) // len(cameras) - TITLE_PIXELS
    for name, view in cameras.items():
        shown = _scaled_to_fit(view, INNER, height)
        pixel_canvas(picture).text((left, -top - 12), name, MUTED, 12, "lm")
        picture.paste(shown, (left, top + TITLE_PIXELS))
        top += TITLE_PIXELS + shown.height


def _draw_crops(picture: Image.Image, crops: Mapping[str, Image.Image]) -> None:
    panel, side, top = pixel_canvas(picture), (INNER - 8) // 2, 200
    panel.text((MARGIN, 12 - top), "its own map, facing up", MUTED, 12, "lm")
    for left, (name, crop) in zip((MARGIN, MARGIN + INNER - side), crops.items(), strict=False):
        picture.paste(_scaled_to_fit(crop, side, side), (left, top))
        top_down.draw_agent(panel, np.array([left + side / 2, -top - side / 2, math.pi / 2]), 0.7)
        panel.text((left + side / 2, -top - side - 12), name.removeprefix("map_"), MUTED, 12)


def _draw_dial(panel: Canvas, observation: Observation, sim: SimConfig) -> None:
    """The ranges and the goal vector, with the agent facing up."""
    reach_m = min(sim.max_depth_m, 5.0)
    facing_up = np.array([*DIAL_CENTRE, math.pi / 2])

    def on_dial(offsets: np.ndarray) -> np.ndarray:
        return top_down.to_world(offsets * DIAL_PIXELS / np.maximum(np.abs(offsets), reach_m), facing_up)

    panel.text((MARGIN, -170), f"from the agent, out to {reach_m:g} m", MUTED, 12, "lm")
    panel.disc(DIAL_CENTRE, DIAL_PIXELS + 1.5, RULE)
    panel.disc(DIAL_CENTRE, DIAL_PIXELS, PAPER)
    for outline in sensed_outlines(observation, sim):
        panel.polygon(on_dial(outline), SEEN)
        hits = on_dial(outline[(outline != 0) & (np.abs(outline) < reach_m - 1e-3)])
        panel.segments(np.hstack([hits, hits]), top_down.INK, 3)
    if "goal" in observation:
        distance_m, bearing_rad = observation["goal"].tolist()
        goal = on_dial(np.array([distance_m * np.exp(1j * bearing_rad)]))[0]
        panel.line([DIAL_CENTRE, goal], top_down.GOAL, 1.5)
        panel.disc(goal, 4.5, top_down.GOAL)
        bearing = f"{abs(math.degrees(bearing_rad)):.0f}° {'left' if bearing_rad > 0 else 'right'}"
        panel.text((WIDTH / 2, -406), f"goal {distance_m:.1f} m, {bearing}", top_down.GOAL, 13)
    top_down.draw_agent(panel, facing_up, 1.1)


def _draw_action(panel: Canvas, trajectory: Trajectory, step: int) -> None:
    body = trajectory.body
    if isinstance(body, VelocityBody):
        _draw_speeds(panel, trajectory, step)
    elif isinstance(body, ContinuousBody):
        parts = zip(trajectory.actions[step], body.units, strict=True)
        panel.text((WIDTH / 2, -448), ", ".join(f"{value:.2f} {unit}" for value, unit in parts), MUTED, 12)
    else:
        _draw_choices(panel, trajectory, step)


def _draw_speeds(panel: Canvas, trajectory: Trajectory, step: int) -> None:
    """A gauge for each speed, filled from its zero."""
    speed_m_s, turn_rad_s = trajectory.actions[step]
    ahead, left = trajectory.observations[step + 1]["previous_action"].tolist()
    turn = f"{abs(math.degrees(turn_rad_s)):.1f}°/s {'left' if turn_rad_s > 0 else 'right'}"
    width = (INNER - MARGIN) / 2 - GAUGE_PIXELS
    gauges = (f"{speed_m_s:.2f} m/s", 0, ahead), (turn, 0.5, 0.5 - left / 2)
    for centre, (label, *filled) in zip((WIDTH / 2 - INNER / 4, WIDTH / 2 + INNER / 4), gauges, strict=True):
        draw_gauge(panel, centre, -438, width, label, filled)


def draw_gauge(panel: Canvas, x: float, y: float, width: float, label: str, filled: Sequence[float]) -> None:
    """`filled` is where its bar begins and ends, as shares of the width."""
    for shares, colour in ((0, 1), RULE), (filled, top_down.PATH):
        panel.line([(x + (share - 0.5) * width, y) for share in shares], colour, GAUGE_PIXELS)
    panel.text((x, y - 20), label, MUTED, 12)


def _draw_choices(panel: Canvas, trajectory: Trajectory, step: int) -> None:
    names = [name.removeprefix("look ") for name in trajectory.body.action_names]
    width, size = INNER / len(names), 12 if len(names) < 5 else 10
    for action, name in enumerate(names):
        x, is_taken = MARGIN + (action + 0.5) * width, action == trajectory.actions[step]
        ends = [(x - width / 2 + 14, -448), (x + width / 2 - 14, -448)]
        panel.line(ends, top_down.PATH if is_taken else PAPER, 25)
        panel.text((x, -448), name, PAPER if is_taken else MUTED, size)


def _scaled_to_fit(picture: Image.Image, width: int, height: int) -> Image.Image:
    """As large as fits, with the agent's pixels left sharp."""
    scale = min(width / picture.width, height / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)


def _pictures(observation: Observation, colourings: Colourings) -> dict[str, Image.Image]:
    return {
        name: Image.fromarray(colour(observation[name]).astype(np.uint8))
        for name, colour in colourings.items()
        if name in observation
    }


def _depth_colours(shares: np.ndarray) -> np.ndarray:
    """For shares of the greatest depth; dark is near."""
    return NEAR + np.sqrt(shares.clip(0, 1))[..., None] * (FAR - NEAR)


def _semantic_colours(ids: np.ndarray) -> np.ndarray:
    """A hue for each category, and a shade of it for each instance."""
    category, instance = np.moveaxis(ids.astype(np.int64), -1, 0)
    hues = 2 * np.pi * (0.618034 * category[..., None] + np.arange(3) / 3)
    colours = (150 + 95 * np.cos(hues)) * (1 - 0.1 * (instance[..., None] % 3))
    is_background = category[..., None] < len(STRUCTURE_COLOURS)
    return np.where(is_background, STRUCTURE_COLOURS[category.clip(0, len(STRUCTURE_COLOURS) - 1)], colours)


def _crop_colours(crop: np.ndarray) -> np.ndarray:
    free, occupied = np.moveaxis(crop / 255, -1, 0)[..., None]
    floor = UNKNOWN + free * (FREE - UNKNOWN)
    return floor + occupied * (OCCUPIED - floor)


CAMERA_COLOURS: Colourings = {
    "rgb": lambda pixels: pixels,
    "depth": lambda shares: _depth_colours(shares[..., 0]),
    "semantic": _semantic_colours,
}
CROP_COLOURS: Colourings = {"map_fine": _crop_colours, "map_coarse": _crop_colours}
