"""What is seen of a scene, as upright boxes with colours. Cameras and exported meshes share them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.categories import FIRST_OBJECT, WALL, category_id, category_name
from hogwild_envs.scenes.scene import Floats, Scene, Surface
from hogwild_envs.scenes.shapes import SHAPES, shape_number

TEXTURES = ("plain", "stripes", "brick", "wood", "carpet", "tile", "concrete", "grain", "leaves")
BARE_WALL = Surface(colour=(226, 221, 210))
BARE_FLOOR = Surface(colour=(168, 146, 118), texture="wood")
CEILING_SURFACE = Surface(colour=(242, 242, 240))

# A wall is this thick, to its left, so that each of two walls back to back shows on its own side.
SKIN_M = 2e-4
_LIGHT_RAD = 0.3
_THICKEST_WALL_M = 0.8


class Solids(NamedTuple):
    """Upright boxes, a row each."""

    centres: Floats  # [N, 3]
    halves: Floats  # [N, 3]: half the size along its own x, y and z
    yaws_rad: Floats  # [N]
    colours: Floats  # [N, 3], from 0 to 255
    textures: NDArray[np.int64]  # [N]: index into TEXTURES
    labels: NDArray[np.int64]  # [N, 2]: category, instance

    def take(self, rows: NDArray[Any]) -> "Solids":
        return Solids(*(field[rows] for field in self))


def texture_number(name: str) -> int:
    return TEXTURES.index(name) if name in TEXTURES else 0


def surface_looks(
    surfaces: Sequence[Surface], chosen: Any, bare: Surface
) -> tuple[Floats, NDArray[np.int64]]:
    """The colours and textures of the chosen surfaces; NO_INDEX chooses `bare`."""
    known = [*surfaces, bare]
    colours = np.array([surface.colour for surface in known], np.float64)
    return colours[chosen], np.array([texture_number(surface.texture) for surface in known])[chosen]


def main_direction_rad(scene: Scene) -> float:
    """The direction that most walls run along or across. Light and floorboards follow it."""
    runs = (scene.walls.segments[:, 2:] - scene.walls.segments[:, :2]) @ np.array([1, 1j])
    return float(np.angle(np.sum(abs(runs) ** 2 * np.exp(4j * np.angle(runs))))) / 4


def face_colours(solids: Solids, direction_rad: float) -> NDArray[np.uint8]:
    """[N, 3, 3]: the shaded colour of the two faces across each of a box's own axes."""
    lit = np.cos(solids.yaws_rad - direction_rad - _LIGHT_RAD) ** 2
    shades = np.stack([0.74 + 0.18 * lit, 0.92 - 0.18 * lit, np.ones_like(lit)], axis=1)
    return (shades[:, :, None] * solids.colours[:, None] + 0.5).clip(0, 255).astype(np.uint8)


def _lintel_depths_m(scene: Scene, middles: NDArray[Any], lefts: NDArray[Any]) -> Floats:
    """How far left of each wall is the middle of the door under it, if any. Filling that gives a soffit."""
    depths_m, bottoms_m = np.zeros(len(middles)), scene.walls.heights_m[:, 0]
    raised = np.flatnonzero(bottoms_m > 0)
    doors = np.array([(*door.segment, door.height_m) for door in scene.doors]).reshape(-1, 5)
    offsets = (doors[:, :4] @ np.array([0.5, 0.5j, 0.5, 0.5j]) - middles[raised, None]) / lefts[raised, None]
    is_under = (abs(offsets.imag) < 0.01) & (abs(doors[:, 4] - bottoms_m[raised, None]) < 0.01)
    lintels, under = np.nonzero(is_under & (abs(offsets.real) < _THICKEST_WALL_M / 2))
    depths_m[raised[lintels]] = offsets.real[lintels, under]
    return depths_m


def wall_solids(scene: Scene) -> Solids:
    walls = scene.walls
    starts, ends = np.ascontiguousarray(walls.segments, np.float64).view(np.complex128).T
    runs, (bottoms_m, tops_m) = ends - starts, walls.heights_m.T
    yaws_rad = np.angle(runs)
    middles, lefts = starts + runs / 2, 1j * np.exp(1j * yaws_rad)
    backs_m = _lintel_depths_m(scene, middles, lefts)
    left_m, right_m = np.maximum(backs_m, SKIN_M), np.minimum(backs_m, 0)
    middles += (left_m + right_m) / 2 * lefts
    return Solids(
        np.stack([middles.real, middles.imag, (bottoms_m + tops_m) / 2], axis=1),
        # Walls overlap at their ends, so that no ray slips through a joint.
        np.stack([abs(runs) / 2 + SKIN_M, (left_m - right_m) / 2, (tops_m - bottoms_m) / 2], axis=1),
        yaws_rad,
        *surface_looks(scene.surfaces, walls.surfaces, BARE_WALL),
        np.full((len(runs), 2), WALL),
    ).take((runs != 0) & (tops_m > bottoms_m))


def object_solids(scene: Scene) -> Solids:
    """Each object's whole box."""
    rows = [
        (*o.centre, (o.bottom_m + o.top_m) / 2, *o.size_m, o.top_m - o.bottom_m, o.yaw_rad, *o.colour)
        for o in scene.objects
    ]
    table = np.array(rows, np.float64).reshape(-1, 10)
    labels = [(category_id(o.category), instance) for instance, o in enumerate(scene.objects, FIRST_OBJECT)]
    return Solids(
        table[:, :3],
        np.maximum(abs(table[:, 3:6]), SKIN_M) / 2,
        table[:, 6],
        table[:, 7:],
        np.zeros(len(table), np.int64),
        np.array(labels, np.int64).reshape(-1, 2),
    )


_PARTS = list(itertools.chain(*SHAPES))
_COUNTS = np.array([len(shape) for shape in SHAPES])
_SPANS = np.array([(part.x, part.y, part.z) for part in _PARTS]) / 50 - 1
_MIDDLES, _SHARES = _SPANS.mean(axis=2), np.ptp(_SPANS, axis=2) / 2
_TURNED = np.array([part.turned for part in _PARTS])
_TINTS = np.array([(part.finish.share, *part.finish.added) for part in _PARTS])
_PART_TEXTURES = np.array([TEXTURES.index(part.finish.texture) for part in _PARTS])


def part_solids(scene: Scene, objects: Solids) -> Solids:
    """The parts of `object_solids(scene)`, object by object."""
    numbers = [shape_number(category_name(o.category), o.top_m - o.bottom_m) for o in scene.objects]
    shapes = np.array(numbers, np.int64)
    counts = _COUNTS[shapes]
    parts = np.arange(counts.sum()) + np.repeat(_COUNTS.cumsum()[shapes] - counts.cumsum(), counts)
    whole = objects.take(np.repeat(np.arange(len(shapes)), counts))

    offsets, halves, turned = _MIDDLES[parts] * whole.halves, _SHARES[parts] * whole.halves, _TURNED[parts]
    across = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(1j * whole.yaws_rad)
    offsets[:, 0], offsets[:, 1] = across.real, across.imag
    halves[turned, :2] = halves[turned, :2].min(axis=1, keepdims=True) / np.sqrt(2)
    return Solids(
        whole.centres + offsets,
        halves,
        whole.yaws_rad + turned * np.pi / 4,
        whole.colours * _TINTS[parts, :1] + _TINTS[parts, 1:],
        _PART_TEXTURES[parts],
        whole.labels,
    )
