"""What there is to find in a scene, and the places from which each object counts as found.

A viewpoint is near the object, on the floor, and has a view of it.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hogwild_envs.categories import FIRST_OBJECT, category_name
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import ObjectGoal
from hogwild_envs.scenes.scene import Floats, Scene, SceneObject
from hogwild_envs.scenes.solids import Solids, object_solids, part_solids, wall_solids
from hogwild_envs.sim.bundle import DoubleRows, Doubles, Ints, lean_kernel
from hogwild_envs.sim.geodesic import TargetSet, build_targets
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.navmesh import NavMesh, corner

REACH_M = 1.0  # from the object's footprint
SPACING_M = 0.1  # of the grid, so that anywhere among viewpoints is within Habitat's 0.1 m of one

# The columns of an upright box: its centre, its half sizes, and the direction of its own x.
X, Y, Z, HALF_X, HALF_Y, HALF_Z, COS, SIN = range(8)
# Where sight lines aim in each part of an object, as shares of its half sizes.
_AIMS = np.array([(0, 0, 0), *((x, y, 0.6) for x in (-0.6, 0.6) for y in (-0.6, 0.6))])


class Viewpoints(NamedTuple):
    points: Floats  # [K, 2]
    triangles: Ints


def find_viewpoints(
    scene: Scene, level: Level, object_indices: Sequence[int], camera_height_m: float
) -> list[Viewpoints]:
    """For each object, the grid points within reach from which a camera could be turned to see it."""
    objects = object_solids(scene)
    seen = wall_solids(scene), part_solids(scene, objects)  # just what the camera draws
    boxes, outlines = np.concatenate([_boxes(solids) for solids in seen]), _boxes(objects)
    owners = np.concatenate([solids.labels[:, 1] for solids in seen]) - FIRST_OBJECT
    cos, sin = abs(boxes[:, COS]), abs(boxes[:, SIN])
    spans = np.stack([cos, sin], 1) * boxes[:, [HALF_X]] + np.stack([sin, cos], 1) * boxes[:, [HALF_Y]]
    found = []
    for index in object_indices:
        outline = outlines[index]
        reach_m = math.hypot(outline[HALF_X], outline[HALF_Y]) + REACH_M
        is_near = (abs(boxes[:, :2] - outline[:2]) <= spans + reach_m).all(1) & (owners != index)
        out = np.empty((math.ceil(2 * reach_m / SPACING_M + 2) ** 2, 3))
        aims = _aims(boxes[owners == index])
        count = _search(level.mesh, outline, reach_m, camera_height_m, aims, boxes[is_near], out)
        found.append(Viewpoints(out[:count, 1:].copy(), out[:count, 0].astype(np.int64)))
    return found


def _boxes(solids: Solids) -> Floats:
    return np.column_stack([solids.centres, solids.halves, np.cos(solids.yaws_rad), np.sin(solids.yaws_rad)])


def _aims(parts: Floats) -> Floats:
    """[A, 3] points inside the parts, their centres first."""
    own = _AIMS[:, None] * parts[:, HALF_X : HALF_Z + 1]
    flat = (own[..., 0] + 1j * own[..., 1]) * (parts[:, COS] + 1j * parts[:, SIN])
    return (np.stack([flat.real, flat.imag, own[..., 2]], -1) + parts[:, : Z + 1]).reshape(-1, 3)


@lean_kernel
def _in_frame_of(box: Doubles, x: float, y: float, z: float) -> tuple[float, float, float]:
    dx, dy = x - box[X], y - box[Y]
    return dx * box[COS] + dy * box[SIN], dy * box[COS] - dx * box[SIN], z - box[Z]


@lean_kernel
def _blocks(box: Doubles, x: float, y: float, z: float, aim: Doubles) -> bool:
    start, end = _in_frame_of(box, x, y, z), _in_frame_of(box, aim[X], aim[Y], aim[Z])
    enters, leaves = 0.0, 1.0
    for axis in range(3):
        per_m, half_m = 1 / (end[axis] - start[axis]), box[HALF_X + axis]
        one, other = (-half_m - start[axis]) * per_m, (half_m - start[axis]) * per_m
        enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
    return enters < leaves


@lean_kernel
def _sees(x: float, y: float, z: float, aims: DoubleRows, boxes: DoubleRows) -> bool:
    culprit = 0  # what hides one aim is likely to hide the next
    for aim in range(len(aims)):
        tried = 0
        while tried < len(boxes) and not _blocks(boxes[culprit], x, y, z, aims[aim]):
            tried += 1
            culprit = culprit + 1 if culprit + 1 < len(boxes) else 0
        if tried == len(boxes):
            return True
    return False


@lean_kernel
def _grid_lines(a: float, b: float, c: float, centre: float, reach_m: float) -> range:
    """Those that cross both a triangle and an object's surroundings, along one axis."""
    low, high = max(min(a, b, c), centre - reach_m), min(max(a, b, c), centre + reach_m)
    return range(math.ceil(low / SPACING_M), math.floor(high / SPACING_M) + 1)


@lean_kernel
def _search(
    mesh: NavMesh,
    outline: Doubles,
    reach_m: float,
    eye_m: float,
    aims: DoubleRows,
    boxes: DoubleRows,
    out: DoubleRows,
) -> int:
    """Write each viewpoint's triangle, x and y, and count them."""
    count = 0
    for triangle in range(len(mesh.vertices)):
        if mesh.cumulative_m2[triangle] == (mesh.cumulative_m2[triangle - 1] if triangle else 0.0):
            continue  # on an island where no episode starts
        (ax, ay), (bx, by) = corner(mesh, triangle, 0), corner(mesh, triangle, 1)
        cx, cy = corner(mesh, triangle, 2)
        for column in _grid_lines(ax, bx, cx, outline[X], reach_m):
            for line in _grid_lines(ay, by, cy, outline[Y], reach_m):
                x, y = column * SPACING_M, line * SPACING_M
                px, py, qx, qy, rx, ry = ax - x, ay - y, bx - x, by - y, cx - x, cy - y
                if px * qy < py * qx or qx * ry < qy * rx or rx * py < ry * px or count == len(out):
                    continue
                along, across, _ = _in_frame_of(outline, x, y, 0.0)
                along, across = max(abs(along) - outline[HALF_X], 0), max(abs(across) - outline[HALF_Y], 0)
                if along**2 + across**2 <= REACH_M**2 and _sees(x, y, eye_m, aims, boxes):
                    out[count, 0], out[count, 1], out[count, 2] = triangle, x, y
                    count += 1
    return count


@dataclass(frozen=True, eq=False)
class Instances:
    """The objects of one category that have viewpoints."""

    objects: dict[int, SceneObject]  # by index in the scene
    viewpoints: list[Floats]  # of each
    targets: TargetSet  # all of them together

    @functools.cached_property
    def goals(self) -> tuple[ObjectGoal, ...]:
        """As an episode file holds them. The ids are those of semantic images."""
        return tuple(
            ObjectGoal(
                str(FIRST_OBJECT + index),
                thing.centre,
                (thing.bottom_m + thing.top_m) / 2,
                tuple((x, y, 0.0) for x, y in points.round(6).tolist()),
            )
            for (index, thing), points in zip(self.objects.items(), self.viewpoints, strict=True)
        )


@dataclass(frozen=True, eq=False)
class SceneGoals:
    found: dict[int, Instances]  # by position among the goal categories

    @property
    def nbytes(self) -> int:
        return sum(one.targets.nbytes + sum(p.nbytes for p in one.viewpoints) for one in self.found.values())


def _objects_of(scene: Scene, categories: Sequence[str]) -> dict[int, int]:
    """For each object that is in one of the categories, by its index, which."""
    wanted = {category_name(name): number for number, name in enumerate(categories)}
    names = (category_name(thing.category) for thing in scene.objects)
    return {index: wanted[name] for index, name in enumerate(names) if name in wanted}


def check_objects(scene: Scene, categories: Sequence[str]) -> None:
    if not scene.objects:
        raise InputError(
            f"Scene {scene.name!r} has no labelled objects, which ObjectNav needs. Use furnished houses, "
            "generated or ProcTHOR's, or evaluate on an episode file that lists its goals' viewpoints."
        )
    if not _objects_of(scene, categories):
        raise InputError(f"Scene {scene.name!r} has no {' or '.join(categories)}; choose other categories.")


def find_scene_goals(
    scene: Scene, level: Level, categories: Sequence[str], camera_height_m: float
) -> SceneGoals:
    kinds = _objects_of(scene, categories)
    if not kinds:
        return SceneGoals({})
    views = dict(zip(kinds, find_viewpoints(scene, level, list(kinds), camera_height_m), strict=True))
    found = {}
    for number in range(len(categories)):
        if chosen := [index for index, kind in kinds.items() if kind == number and len(views[index].points)]:
            points = [views[index].points for index in chosen]
            triangles = np.concatenate([views[index].triangles for index in chosen])
            every = np.concatenate(points)
            _, once = np.unique(every.view(np.complex128), return_index=True)  # neighbours share many
            targets = build_targets(level.roadmap, every[once], triangles[once])
            found[number] = Instances({index: scene.objects[index] for index in chosen}, points, targets)
    return SceneGoals(found)
