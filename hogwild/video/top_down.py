"""A trajectory, drawn on its scene from above."""

from itertools import pairwise

import numpy as np
from PIL import Image

from hogwild.video.trajectory import Trajectory
from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.scenes.drawing import PAPER, Canvas, draw_scene
from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.mapping import UNKNOWN

PATH = (31, 111, 235)
SHORTEST = (18, 140, 84)
GOAL = (214, 48, 49)
COLLISION = (245, 140, 20)
INK = (40, 44, 52)
ROBOT, GIVING_WAY, HEEDLESS = (150, 190, 250), (11, 149, 168), (194, 49, 138)
EXPERT_PATH = (138, 147, 163)
MAP_COLOURS = np.array([(120, 128, 146, 150), (0, 0, 0, 0), (16, 22, 48, 255)], np.uint8)  # by a cell's state
DASH_PIXELS = 11


def draw_trajectory(trajectory: Trajectory, pixels: int, step: int | None = None) -> Image.Image:
    """The trajectory up to `step`, or all of it."""
    step, weight = len(trajectory.actions) if step is None else step, line_weight(pixels)
    canvas = with_own_map(draw_background(trajectory, pixels), trajectory, step)
    draw_path(canvas, trajectory, step, weight)
    for point in np.unique(
        trajectory.poses[np.flatnonzero(trajectory.collided[: step + 1]), :2].round(2), axis=0
    ):
        canvas.disc(point, 2 * weight / canvas.pixels_per_m, COLLISION)
    draw_ends(canvas, trajectory, weight)
    if trajectory.robot:
        draw_robot(canvas, trajectory, step)
    else:
        draw_agent(canvas, trajectory.poses[step], weight)
    return canvas.image()


def draw_background(trajectory: Trajectory, pixels: int) -> Canvas:
    """The scene, the goal objects and the shortest path."""
    canvas, weight = draw_scene(trajectory.scene, pixels=pixels), line_weight(pixels)
    for outline in trajectory.goal_outlines:
        canvas.polygon(outline, (*GOAL, 110))
        canvas.line([*outline, outline[0]], GOAL, 2.2 * weight)
    draw_shortest_path(canvas, trajectory.shortest_path, weight)
    return canvas


def draw_shortest_path(canvas: Canvas, path: np.ndarray, weight: float) -> None:
    if len(path) > 1:
        canvas.segments(_dashes(path, DASH_PIXELS * weight / canvas.pixels_per_m), SHORTEST, 1.8 * weight)


def with_own_map(background: Canvas, trajectory: Trajectory, step: int) -> Canvas:
    """A copy under the agent's own map, if it has one: fog where that is unknown, and its obstacles."""
    if not trajectory.own_maps:
        return background.copy()
    picture = background.image()
    cells, first = trajectory.own_maps[step]
    x, y, heading_rad = trajectory.poses[0]
    # As complex numbers, a pixel's cell is `corner + along * (column - 1j * row)`.
    column, row = background.to_pixels((x, y))[0]
    along = np.exp(-1j * heading_rad) / (background.pixels_per_m * CELL_M)
    corner = -along * (column - 1j * row) - complex(*first)
    matrix = along.real, along.imag, corner.real, along.imag, -along.real, corner.imag
    states = Image.fromarray(cells).transform(picture.size, Image.Transform.AFFINE, matrix, fillcolor=UNKNOWN)
    overlay = Image.fromarray(MAP_COLOURS[np.asarray(states)])
    picture.paste(overlay, mask=overlay)
    offset = np.array([picture.width / 2 - column, row - picture.height / 2]) / background.pixels_per_m
    return Canvas(picture, offset + trajectory.poses[0, :2], background.pixels_per_m)


def draw_path(canvas: Canvas, trajectory: Trajectory, step: int, weight: float) -> None:
    """In grey as far as an expert led the agent."""
    if led := min(int(trajectory.row.get("history", 0)), step):
        canvas.line(trajectory.poses[: led + 1, :2], EXPERT_PATH, 2.2 * weight)
    canvas.line(trajectory.poses[led : step + 1, :2], PATH, 2.2 * weight)


def draw_ends(canvas: Canvas, trajectory: Trajectory, weight: float) -> None:
    draw_start_marker(canvas, trajectory.poses[0, :2], weight)
    if len(trajectory.shortest_path):
        draw_goal_marker(
            canvas, trajectory.shortest_path[-1], weight * (0.6 if trajectory.goal_outlines else 1)
        )


def draw_start_marker(canvas: Canvas, point: np.ndarray, weight: float) -> None:
    for radius, colour in ((6.5, PAPER), (5.5, INK), (3, PAPER)):
        canvas.disc(point, radius * weight / canvas.pixels_per_m, colour)


def draw_goal_marker(canvas: Canvas, point: np.ndarray, weight: float) -> None:
    for radius, colour in ((9.5, PAPER), (8.5, GOAL), (6, PAPER), (3.5, GOAL)):
        canvas.disc(point, radius * weight / canvas.pixels_per_m, colour)


def draw_agent(canvas: Canvas, pose: np.ndarray, weight: float) -> None:
    arrow = np.array([8, -5 + 5.5j, -2, -5 - 5.5j, 8]) * weight / canvas.pixels_per_m
    corners = to_world(arrow, pose)
    canvas.line(corners, PAPER, 2 * weight)
    canvas.polygon(corners, PATH)


def draw_robot(canvas: Canvas, trajectory: Trajectory, step: int) -> None:
    """With the people."""
    assert trajectory.robot
    for x, y, gives_way in trajectory.robot.moments[step].people:
        canvas.disc((x, y), PERSON_RADIUS_M, GIVING_WAY if gives_way else HEEDLESS)
    has_touched = step == len(trajectory.actions) and trajectory.row["contact"]
    draw_footprint(canvas, trajectory.robot.base, trajectory.poses[step], has_touched)


def draw_footprint(canvas: Canvas, base: BaseConfig, pose: np.ndarray, has_touched: bool) -> None:
    """To scale, with a line to its front."""
    corners = np.array(base.corners_m) @ (1, 1j)
    if base.radius_m:
        corners = base.radius_m * np.exp(2j * np.pi * np.arange(32) / 32)
    outline = to_world(corners, pose)
    canvas.polygon(outline, COLLISION if has_touched else ROBOT)
    canvas.line([*outline, outline[0]], INK, 1.2)
    canvas.line(to_world(np.array([0, corners.real.max() + 0j]), pose), INK, 1.5)


def to_world(offsets: np.ndarray, pose: np.ndarray) -> np.ndarray:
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
