"""The frames of a robot's video: the whole scene, and a close view that follows the robot."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from hogwild.video import top_down
from hogwild.video.frames import (
    HEIGHT,
    MARGIN,
    MUTED,
    PANEL,
    draw_gauge,
    pixel_canvas,
    shown_steps,
    verdict_colour,
)
from hogwild.video.trajectory import Trajectory
from hogwild_envs.scenes.drawing import Canvas, draw_scene

CLOSE_PIXELS, CLOSE_TOP, CLOSE_REACHES = 336, 62, 6  # its side, its place, and its half-side in robots' radii
WIDTH = CLOSE_PIXELS + 2 * MARGIN
LEAST_CLOSE_M = 1.6
MOST_PIXELS = 3000  # of the picture that the close views are cut from
RETURN, OWN_ROUTE = (232, 106, 0), (122, 79, 214)


def robot_frames(trajectory: Trajectory, max_frames: int) -> Iterator[Image.Image]:
    assert trajectory.robot
    background, weight = top_down.draw_background(trajectory, HEIGHT), top_down.line_weight(HEIGHT)
    half_m = max(CLOSE_REACHES * trajectory.robot.base.reach_m, LEAST_CLOSE_M)
    pixels_per_m = CLOSE_PIXELS / (2 * half_m)
    large = draw_scene(
        trajectory.scene, pixels=min(round(HEIGHT * pixels_per_m / background.pixels_per_m), MOST_PIXELS)
    )
    picture = large.image()  # a copy, and a big one
    for step in shown_steps(trajectory, max_frames):
        whole, close = background.copy(), _around(large, picture, trajectory.poses[step, :2], half_m)
        _draw_step(whole, trajectory, step, weight, 1.5)
        _draw_step(close, trajectory, step, weight, 3)
        frame = Image.new("RGB", (HEIGHT + WIDTH, HEIGHT), PANEL)
        frame.paste(whole.image())
        frame.paste(_panel(trajectory, step, close.image()), (HEIGHT, 0))
        yield frame


def _around(large: Canvas, picture: Image.Image, centre: np.ndarray, half_m: float) -> Canvas:
    (column, row), half = large.to_pixels(centre)[0], half_m * large.pixels_per_m
    box, size = (column - half, row - half, column + half, row + half), (CLOSE_PIXELS, CLOSE_PIXELS)
    outside = picture.getpixel((0, 0))
    picture = picture.transform(
        size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR, fillcolor=outside
    )
    return Canvas(picture, centre, CLOSE_PIXELS / (2 * half_m))


def _draw_step(canvas: Canvas, trajectory: Trajectory, step: int, weight: float, dot_pixels: float) -> None:
    assert trajectory.robot
    moment, pose = trajectory.robot.moments[step], trajectory.poses[step]
    top_down.draw_path(canvas, trajectory, step, weight)
    top_down.draw_ends(canvas, trajectory, weight)
    if len(moment.route) > 1:
        canvas.line(top_down.to_world(moment.route, pose), OWN_ROUTE, dot_pixels / 2)
    top_down.draw_robot(canvas, trajectory, step)
    returns = top_down.to_world(moment.returns, pose)
    canvas.segments(np.hstack([returns, returns]), RETURN, dot_pixels)


def _panel(trajectory: Trajectory, step: int, close: Image.Image) -> Image.Image:
    assert trajectory.robot
    picture, base = Image.new("RGB", (WIDTH, HEIGHT), PANEL), trajectory.robot.base
    picture.paste(close, (MARGIN, CLOSE_TOP))
    panel, name = pixel_canvas(picture), " ".join(trajectory.scene.name.split())
    panel.text((MARGIN, -24), name if len(name) < 37 else f"{name[:34]}...", top_down.INK, 16, "lm")
    clock = f"{step * base.period_s:.1f} of {len(trajectory.actions) * base.period_s:.1f} s"
    panel.text((MARGIN, -46), clock, MUTED, 13, "lm")
    panel.text(
        (WIDTH - MARGIN, -46),
        f"goal {trajectory.observations[step]['goal'][0]:.1f} m",
        top_down.GOAL,
        13,
        "rm",
    )
    keys = {"scan": RETURN, "own route": OWN_ROUTE}
    if len(trajectory.robot.moments[0].people):
        keys |= {"gives way": top_down.GIVING_WAY, "does not": top_down.HEEDLESS}
    for index, (label, colour) in enumerate(keys.items()):
        left = MARGIN + (0, 62, 156, 248)[index]
        panel.disc((left + 4, -413), 4, colour)
        panel.text((left + 13, -413), label, MUTED, 12, "lm")
    if step == len(trajectory.actions):
        panel.text((WIDTH / 2, -450), trajectory.verdict[0], verdict_colour(trajectory), 18)
        return picture
    speed, turn = trajectory.robot.moments[step + 1].command
    gauges = (
        (f"{speed:.2f} m/s", speed / base.max_speed_m_s),
        (
            f"{abs(math.degrees(turn)):.0f}°/s{' left' if turn > 0 else ' right' if turn else ''}",
            -turn / base.max_turn_rad_s,
        ),
    )
    for side, (label, share) in zip((-1, 1), gauges, strict=True):
        x, width = WIDTH / 2 + side * CLOSE_PIXELS / 4, CLOSE_PIXELS / 2 - 2 * MARGIN
        draw_gauge(panel, x, -440, width, label, (0.5, 0.5 + share / 2))
    return picture
