"""Exploration's metrics besides the area (Ramakrishnan et al., 2021): coverage, objects and landmarks.

Coverage is a share of the area that can be seen from the agent's piece of floor. A landmark is an object that
is the only one of its category in its scene. Its reference view is a place nearby that sees it, and its focal
point is where the line from there to its centre meets it.
"""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.scene import Floats, Scene, SceneObject
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, Ints, Singles, lean_kernel
from hogwild_envs.sim.geodesic import best_corner, fill_field
from hogwild_envs.sim.grid import (
    CELL_M,
    FieldOfView,
    TiledGrids,
    cells_in_view,
    new_field_of_view,
    new_grids,
    with_room,
)
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.mapping import RANGE_M
from hogwild_envs.sim.navmesh import NavMesh, nearest_point
from hogwild_envs.sim.rays import Fan, cast
from hogwild_envs.sim.visibility import Workspace, is_in_sight
from hogwild_envs.tasks.explore.coverage import RAYS, VIEW_REWARDS, count_view, coverage_fan

SPACING_M = 0.7  # between the places from which the seeable area is sampled
OBJECT_RANGE_M, OBJECT_RISE_M, OBJECT_DEPTH_M = 3.0, 1.0, 0.3
OBJECT_BEARING_RAD = math.radians(60)
LANDMARK_RANGE_M, LANDMARK_DEPTH_M = 2.0, 0.5
LANDMARK_BEARING_RAD = math.radians(20)
VIEW_DISTANCE_M = 1.0  # from a landmark's side to its reference view
VIEW_ANGLES_DEG = (0, 30, -30, 60, -60, 90, -90, 120, -120, 150, -150, 180)  # from its front
NO_OBJECT = -1


def seeable_m2(level: Level, island: int, hfov_deg: float) -> float:
    """The area seen by looking all round from places about SPACING_M apart, edges included."""
    rng = np.random.default_rng(0)
    points, turns = _viewpoints(level.mesh, island, rng), math.ceil(360 / hfov_deg)
    headings_rad = 2 * math.pi * (rng.random((len(points), 1)) + np.arange(turns)) / turns
    poses = np.column_stack([points.repeat(turns, axis=0), headings_rad.ravel()])
    grids, fov, fan = new_grids(1), new_field_of_view(RAYS, hfov_deg, RANGE_M), coverage_fan(hfov_deg)
    depths_m, view = np.zeros(RAYS, np.float32), 0
    while view < len(poses):
        grids = with_room(grids, 4 * fov.tiles)
        view = _look_from(level, fan, fov, grids, poses, view, depths_m, VIEW_REWARDS)
    return int(np.count_nonzero(grids.tiles)) / round(CELL_M**-2)


def _viewpoints(mesh: NavMesh, island: int, rng: np.random.Generator) -> Floats:
    corners = mesh.points[mesh.vertices[mesh.islands == island]]
    one, other = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    areas_m2 = abs(one[0] * other[1] - one[1] * other[0]) / 2
    chosen = corners.repeat(np.ceil(4 * areas_m2 / SPACING_M**2).astype(int), axis=0)
    inside = (rng.dirichlet((1, 1, 1), len(chosen))[..., None] * chosen).sum(axis=1)
    thinned = [
        points[np.unique(np.floor(points / SPACING_M) @ (1, 1j), return_index=True)[1]]
        for points in (inside, corners.reshape(-1, 2))
    ]
    return np.concatenate(thinned)


@lean_kernel
def _look_from(
    level: Level,
    fan: Fan,
    fov: FieldOfView,
    grids: TiledGrids,
    poses: DoubleRows,
    first: int,
    depths_m: Singles,
    view_rewards: Doubles,
) -> int:
    """Returns the pose at which the grids ran out of room, or else the number of poses."""
    for view in range(first, len(poses)):
        if grids.spare[0] < fov.tiles:
            return view
        pose = poses[view]
        cast(level.obstacles, fan, pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]), depths_m)
        spans, hits = cells_in_view(fov, depths_m, pose)
        count_view(grids, fov, np.int64(0), spans, hits, view, view_rewards)
    return len(poses)


@dataclass(frozen=True, eq=False)
class Occluders(Bundle):
    """What can hide an object."""

    walls: DoubleRows  # x0, y0, x1, y1, bottom, top
    boxes: DoubleRows  # the centre's x, y and z; half of each side; the cosine and sine of the yaw


@dataclass(frozen=True, eq=False)
class PointsOfInterest(Bundle):
    """A scene's objects and landmarks, and the camera that they are looked for with."""

    eye_m: float
    pitch_rad: float
    half_width: float  # of the frame, one metre ahead
    half_height: float
    occluders: Occluders
    views: DoubleRows  # x and y, then the focal point's x, y and z
    view_triangles: Ints
    field_m: Singles  # scratch


def find_points_of_interest(scene: Scene, level: Level, config: SimConfig) -> PointsOfInterest:
    walls = (
        np.column_stack([scene.walls.segments, scene.walls.heights_m]) if scene.objects else np.zeros((0, 6))
    )
    occluders = Occluders(walls, np.reshape([_box(item) for item in scene.objects], (-1, 8)))
    counts = Counter(item.category for item in scene.objects)
    unique = [index for index, item in enumerate(scene.objects) if counts[item.category] == 1]
    found = (_reference_view(level, occluders, index, config.camera_height_m) for index in unique)
    views = np.reshape([view for view in found if view], (-1, 6))
    half_width = math.tan(math.radians(config.hfov_deg) / 2)
    return PointsOfInterest(
        eye_m=config.camera_height_m,
        pitch_rad=math.radians(config.pitch_deg),
        half_width=half_width,
        half_height=half_width * config.image_height / config.image_width,
        occluders=occluders,
        views=views[:, 1:],
        view_triangles=views[:, 0],
        field_m=np.zeros(len(level.mesh.points), np.float32),
    )


def _box(item: SceneObject) -> tuple[float, ...]:
    halves = item.size_m[0] / 2, item.size_m[1] / 2, (item.top_m - item.bottom_m) / 2
    return *item.centre, item.bottom_m + halves[2], *halves, math.cos(item.yaw_rad), math.sin(item.yaw_rad)


def _reference_view(level: Level, occluders: Occluders, index: int, eye_m: float) -> tuple[float, ...] | None:
    centre, (half_x, half_y, _, cos, sin) = occluders.boxes[index, :3], occluders.boxes[index, 3:]
    for angle_rad in np.radians(VIEW_ANGLES_DEG):
        offset = complex(cos, sin) * 1j * np.exp(1j * angle_rad) * (max(half_x, half_y) + VIEW_DISTANCE_M)
        triangle, x, y = nearest_point(level.mesh, centre[0] + offset.real, centre[1] + offset.imag)
        eye = np.array([x, y, eye_m])
        share, met = first_surface(occluders, *eye, *(centre - eye))
        if met == index:
            return triangle, x, y, *(eye + share * (centre - eye))
    return None


@lean_kernel
def first_surface(
    occluders: Occluders, x: float, y: float, z: float, dx: float, dy: float, dz: float
) -> tuple[float, int]:
    """How many times (dx, dy, dz) a ray goes before it meets a wall or an object, and which object."""
    walls, boxes, nearest, met = occluders.walls, occluders.boxes, math.inf, NO_OBJECT
    for k in range(len(walls)):
        ax, ay, ex, ey = (
            walls[k, 0] - x,
            walls[k, 1] - y,
            walls[k, 2] - walls[k, 0],
            walls[k, 3] - walls[k, 1],
        )
        share, along = (ax * ey - ay * ex) / (dx * ey - dy * ex), (ax * dy - ay * dx) / (dx * ey - dy * ex)
        if 0 < share < nearest and 0 <= along <= 1 and walls[k, 4] <= z + share * dz <= walls[k, 5]:
            nearest = share
    for k in range(len(boxes)):
        cos, sin, to_x, to_y = boxes[k, 6], boxes[k, 7], boxes[k, 0] - x, boxes[k, 1] - y
        centre = cos * to_x + sin * to_y, cos * to_y - sin * to_x, boxes[k, 2] - z
        ray = cos * dx + sin * dy, cos * dy - sin * dx, dz
        enters, leaves = 0.0, math.inf
        for axis in range(3):
            half = boxes[k, 3 + axis]
            one, other = (centre[axis] - half) / ray[axis], (centre[axis] + half) / ray[axis]
            enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
        if enters <= leaves and enters < nearest:
            nearest, met = enters, k
    return nearest, met


@lean_kernel
def _depth_error_m(points: PointsOfInterest, agent: Any, dx: float, dy: float, dz: float) -> float:
    share, _ = first_surface(points.occluders, agent.x, agent.y, points.eye_m, dx, dy, dz)
    return abs(1 - share) * math.sqrt(dx * dx + dy * dy + dz * dz)


@lean_kernel
def mark_objects(points: PointsOfInterest, agent: Any, seen: Flags) -> int:
    """Flag those in view, and return how many of them are new."""
    boxes, cos, sin, new = points.occluders.boxes, math.cos(agent.heading_rad), math.sin(agent.heading_rad), 0
    cos_pitch, sin_pitch = math.cos(points.pitch_rad), math.sin(points.pitch_rad)
    for k in range(len(boxes)):
        dx, dy, dz = boxes[k, 0] - agent.x, boxes[k, 1] - agent.y, boxes[k, 2] - points.eye_m
        if seen[k] or dx * dx + dy * dy > OBJECT_RANGE_M**2 or abs(dz) > OBJECT_RISE_M:
            continue
        ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
        depth, up = cos_pitch * ahead + sin_pitch * dz, cos_pitch * dz - sin_pitch * ahead
        is_in_frame = abs(left) <= points.half_width * depth and abs(up) <= points.half_height * depth
        if is_in_frame and abs(math.atan2(left, ahead)) <= OBJECT_BEARING_RAD:
            seen[k] = _depth_error_m(points, agent, dx, dy, dz) <= OBJECT_DEPTH_M
            new += seen[k]
    return new


@lean_kernel
def mark_landmarks(points: PointsOfInterest, level: Level, work: Workspace, agent: Any, seen: Flags) -> int:
    """Flag those that the agent is visiting, and return how many of them are new."""
    views, mesh, new = points.views, level.mesh, 0
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    for k in range(len(views)):
        x, y, triangle = views[k, 0], views[k, 1], points.view_triangles[k]
        dx, dy, dz = views[k, 2] - agent.x, views[k, 3] - agent.y, views[k, 4] - points.eye_m
        if (
            seen[k]
            or (x - agent.x) ** 2 + (y - agent.y) ** 2 >= LANDMARK_RANGE_M**2
            or mesh.islands[triangle] != mesh.islands[agent.triangle]
            or abs(math.atan2(cos * dy - sin * dx, cos * dx + sin * dy)) > LANDMARK_BEARING_RAD
            or _depth_error_m(points, agent, dx, dy, dz) > LANDMARK_DEPTH_M
        ):
            continue
        if is_in_sight(mesh, agent.triangle, agent.x, agent.y, triangle, x - agent.x, y - agent.y):
            seen[k] = True
        else:
            fill_field(mesh, level.roadmap, work, points.field_m, triangle, x, y, LANDMARK_RANGE_M)
            path_m = best_corner(mesh, work, points.field_m, triangle, agent.triangle, agent.x, agent.y)[1]
            seen[k] = path_m < LANDMARK_RANGE_M
        new += seen[k]
    return new
