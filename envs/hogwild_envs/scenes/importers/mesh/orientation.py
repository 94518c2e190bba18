"""Which way is up in a mesh. Its format does not say: Gibson's GLBs have z up, although glTF means y."""

import os
from pathlib import Path

import numpy as np
import scipy
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, as_numbers, errors_about, read_json
from hogwild_envs.scenes.import_options import Axis, stage_config_of
from hogwild_envs.scenes.importers.mesh.missing_floor import missing_floor_m, with_floor
from hogwild_envs.scenes.importers.mesh.obstacles import ceiling_m
from hogwild_envs.scenes.importers.mesh.storeys import obvious_storeys
from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, TriangleSoup, VoxelGrid, span
from hogwild_envs.scenes.importers.mesh.walkable import STANDING, STEP, FloorMap, walls_around
from hogwild_envs.scenes.scene import Floats

_X, _Y, _Z = np.eye(3)
# Rotations from a mesh's frame to the plan's. Those for y and z are habitat-sim's.
TURNS: dict[Axis, Floats] = {
    "z": np.array([_X, _Y, _Z]),
    "y": np.array([_X, -_Z, _Y]),
    "x": np.array([_Y, _Z, _X]),
    "-z": np.array([_X, -_Y, -_Z]),
    "-y": np.array([_X, _Z, -_Y]),
    "-x": np.array([_Y, -_Z, -_X]),
}
# How likely each axis is to be up, before the mesh is looked at.
_PRIOR: dict[Axis, float] = {"z": 1.0, "y": 0.99, "x": 0.5, "-z": 0.45, "-y": 0.45, "-x": 0.3}
_LEVELS_TRIED = 5
_SQUARE = 0.01  # the cosine up to which two directions are at right angles

_DEFAULTS = {"up": [0, 1, 0], "front": [0, 0, -1]}  # habitat-sim's


def configured_directions(mesh: Path) -> tuple[Floats, Floats] | None:
    """The unit vectors of the mesh that become +y and -z in Habitat, if its stage config gives either."""
    config = stage_config_of(mesh)
    if not os.path.isfile(config):  # noqa: PTH113 - which, unlike Path's, allows a name that is too long
        return None
    document = read_json(config, what="stage configuration", max_bytes=MEGABYTE)
    if not isinstance(document, dict) or not document.keys() & _DEFAULTS.keys():
        return None
    with errors_about(config):
        up, front = (_direction(document.get(key, default), key) for key, default in _DEFAULTS.items())
    return (up, front) if "up" in document or np.isclose(up @ front, 0) else None


def upright_turn(soup: TriangleSoup, up: Axis | None, configured: tuple[Floats, Floats] | None) -> Floats:
    """The rotation from a mesh's frame to the plan's. `up` overrules only the `configured` up."""
    if configured is None:
        return TURNS[up or detect_up(soup)]
    upward, front = TURNS[up][2] if up else configured[0], configured[1]
    if abs(upward @ front) > _SQUARE:  # habitat-sim would ignore both, so no episode depends on it
        front = TURNS[nearest_axis(upward)][1]
    right = np.cross(front, upward)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(upward, right), upward])


def nearest_axis(direction: Floats) -> Axis:
    return max(TURNS, key=lambda axis: TURNS[axis][2] @ direction)


def detect_up(soup: TriangleSoup) -> Axis:
    """The axis that gives the widest connected floor, with a leaning towards the customary ones.

    Doors join the rooms of a true floor. On its side or its head, a building is cut up by its walls
    and lintels, and its rooms are of strange heights.
    """

    def score(up: Axis) -> float:
        turned = soup.turned(TURNS[up])
        if (level_m := missing_floor_m(turned)) is not None:
            turned = with_floor(turned, VoxelGrid.rough(*turned.bounds()), level_m)
        areas_m2 = (
            _plausible_m2(storey, is_drawn=level_m is None)
            for storey in obvious_storeys(turned, _LEVELS_TRIED)
        )
        return _PRIOR[up] * max(areas_m2, default=0.0)

    return max(TURNS, key=score)


def aligned_with_axes(soup: TriangleSoup) -> tuple[TriangleSoup, float]:
    """The mesh turned so that most of its walls follow the axes, and the yaw that turns it back."""
    sideways = soup.normals[:, 0] + 1j * soup.normals[:, 1]
    quarters, weights = np.angle(sideways**4), soup.areas_m2 * np.abs(sideways) ** 8
    counts, edges = np.histogram(quarters, 90, (-np.pi, np.pi), weights=weights)
    peak = edges[scipy.ndimage.uniform_filter1d(counts, 3, mode="wrap").argmax()] + np.pi / 90
    is_near = np.cos(quarters - peak) > np.cos(0.15)
    yaw_rad = float(np.angle(np.sum(weights[is_near] * np.exp(1j * quarters[is_near])))) / 4
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return soup.turned(np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])), yaw_rad


def _plausible_m2(storey: FloorMap, *, is_drawn: bool) -> float:
    """The area that its largest island spans, furniture included; less if it is not like a room."""
    parts, _ = scipy.ndimage.label(storey.floor)
    largest = parts == np.bincount(parts[storey.floor]).argmax()
    rim = np.argwhere(largest & ~scipy.ndimage.binary_erosion(largest))
    span_m2 = shapely.multipoints(rim).convex_hull.area * storey.grid.cell_m**2
    # A room without a floor or a ceiling has both when it lies on its side, but then lacks a wall.
    walls = storey.solid & span(LEVEL + STEP + 1, LEVEL + STANDING) != 0
    enclosed_share = np.mean(walls_around(walls)[largest] == 4)
    is_room = is_drawn and enclosed_share > 0.5 and (ceiling_m(storey) or 0) > 2.1
    return float(span_m2 * (1.0 if is_room else 0.25 + 0.35 * enclosed_share) * (1.0 if is_drawn else 0.9))


def _direction(value: object, key: str) -> Floats:
    vector = np.array(as_numbers(value, f'"{key}"', ("x", "y", "z")))
    if not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise InputError(f'"{key}" is {value}, which is no direction. Give one such as {_DEFAULTS[key]}.')
    return vector / length
