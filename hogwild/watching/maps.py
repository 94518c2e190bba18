"""A walk, drawn on its scene from above."""

from itertools import pairwise

import numpy as np
from PIL import Image

from hogwild.watching.replay import Walk
from hogwild_envs.scenes.canvas import Canvas
from hogwild_envs.scenes.drawing import PAPER, draw_scene

PATH = (31, 111, 235)
SHORTEST = (18, 140, 84)
GOAL = (214, 48, 49)
COLLISION = (245, 140, 20)
INK = (40, 44, 52)
DASH_PIXELS = 11


def draw_walk(walk: Walk, pixels: int) -> Image.Image:
    canvas, weight = draw_setting(walk, pixels), line_weight(pixels)
    canvas.line(walk.poses[:, :2], PATH, 2.2 * weight)
    bumps = [bool(observation["collided"][0]) for observation in walk.observations]
    for point in np.unique(walk.poses[bumps, :2].round(2), axis=0):
        canvas.disc(point, 2 * weight / canvas.pixels_per_m, COLLISION)
    draw_ends(canvas, walk, weight)
    draw_agent(canvas, walk.poses[-1], weight)
    return canvas.image()


def draw_setting(walk: Walk, pixels: int) -> Canvas:
    """The scene and the shortest path."""
    canvas, weight = draw_scene(walk.scene, pixels=pixels), line_weight(pixels)
    dashes = _dashes(walk.shortest_path, DASH_PIXELS * weight / canvas.pixels_per_m)
    canvas.segments(dashes, SHORTEST, 1.8 * weight)
    return canvas


def draw_ends(canvas: Canvas, walk: Walk, weight: float) -> None:
    draw_start(canvas, walk.poses[0, :2], weight)
    draw_goal(canvas, walk.shortest_path[-1], weight)


def draw_start(canvas: Canvas, point: np.ndarray, weight: float) -> None:
    for radius, colour in ((6.5, PAPER), (5.5, INK), (3, PAPER)):
        canvas.disc(point, radius * weight / canvas.pixels_per_m, colour)


def draw_goal(canvas: Canvas, point: np.ndarray, weight: float) -> None:
    for radius, colour in ((9.5, PAPER), (8.5, GOAL), (6, PAPER), (3.5, GOAL)):
        canvas.disc(point, radius * weight / canvas.pixels_per_m, colour)


def draw_agent(canvas: Canvas, pose: np.ndarray, weight: float) -> None:
    arrow = np.array([8, -5 + 5.5j, -2, -5 - 5.5j, 8]) * weight / canvas.pixels_per_m
    corners = placed(arrow, pose)
    canvas.line(corners, PAPER, 2 * weight)
    canvas.polygon(corners, PATH)


def placed(offsets: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """[K, 2] plan points, from complex offsets in the agent's frame: ahead + 1j * left."""
    points = pose[0] + 1j * pose[1] + offsets * np.exp(1j * pose[2])
    return np.stack([points.real, points.imag], axis=1)


def line_weight(pixels: int) -> float:
    return max(1.0, pixels / 380)


def _dashes(path: np.ndarray, period_m: float) -> np.ndarray:
    """[N, 4] dashes. Each leg has a whole number of them, so that none cuts a corner."""
    dashes = []
    for start, end in pairwise(path):
        count = max(1, round(float(np.linalg.norm(end - start)) / period_m))
        shares = (np.arange(count)[:, None] + (0.25, 0.75)) / count
        dashes.append((start + shares[..., None] * (end - start)).reshape(-1, 4))
    return np.concatenate(dashes)
