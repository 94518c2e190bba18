"""Any scenes, with boxes and posts that their maps do not show put in at random."""

import dataclasses
import math
from pathlib import Path
from random import Random

import shapely

from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Scene, SceneObject

MOST_PIECES = 5000  # in one scene
_POST_CHANCE, _POST_M, _BOX_M = 0.5, (0.03, 0.12), (0.15, 0.6)


def with_clutter(library: SceneLibrary, per_10_m2: float, layouts: int = 0) -> SceneLibrary:
    """With `layouts`, each scene comes so many times over, and never as it does without that."""
    return _Cluttered(library, per_10_m2, layouts) if per_10_m2 else library


def add_clutter(scene: Scene, per_10_m2: float) -> Scene:
    """The scene's name decides where the pieces stand."""
    random, floor = Random(scene.name), scene.floor_shape()
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(floor))
    count = min(round(per_10_m2 * floor.area / 10), MOST_PIECES)
    pieces = []
    for triangle in random.choices(list(triangles), shapely.area(triangles), k=count) if count else ():
        low, high = sorted((random.random(), random.random()))
        x, y = ((low, high - low, 1 - high) @ shapely.get_coordinates(triangle)[:3]).tolist()
        is_post = random.random() < _POST_CHANCE
        width_m = random.uniform(*(_POST_M if is_post else _BOX_M))
        piece = SceneObject(
            category="post" if is_post else "box",
            centre=(x, y),
            size_m=(width_m, width_m if is_post else random.uniform(*_BOX_M)),
            yaw_rad=random.uniform(0, math.pi),
            bottom_m=0.0,
            top_m=0.8,
        )
        pieces.append(piece)
    return dataclasses.replace(scene, objects=(*scene.objects, *pieces))


class _Cluttered(SceneLibrary):
    def __init__(self, library: SceneLibrary, per_10_m2: float, layouts: int) -> None:
        self._library, self._per_10_m2, self._layouts = library, per_10_m2, layouts

    def __len__(self) -> int:
        return len(self._library) * max(self._layouts, 1)

    def name(self, index: int) -> str:
        layout, scene = divmod(index, len(self._library))
        return self._library.name(scene) + (f" (layout {layout})" if self._layouts else "")

    def index(self, name: str) -> int | None:
        return super().index(name) if self._layouts else self._library.index(name)

    def paths(self) -> set[Path]:
        return self._library.paths()

    def load(self, index: int) -> Scene:
        scene = self._library.load(index % len(self._library))
        return add_clutter(dataclasses.replace(scene, name=self.name(index)), self._per_10_m2)
