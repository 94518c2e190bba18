"""Camera views for people to look at."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from hogwild_envs.categories import CATEGORIES, FIRST_OBJECT
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.camera.pinhole import CameraSettings
from hogwild_envs.sim.camera.render import Camera
from hogwild_envs.sim.camera.stage import build_stage
from hogwild_envs.sim.level import blockers, free_space

_BODY_RADIUS_M, _BODY_HEIGHT_M = 0.1, 1.5
_CANDIDATES = 500
_PALETTE = np.random.RandomState(3).randint(50, 256, (len(CATEGORIES), 3)).astype(np.uint8)
_PALETTE[:FIRST_OBJECT] = np.array([[0], [200], [120], [235]])


def random_poses(scene: Scene, count: int, random: np.random.Generator) -> Floats:
    """[3, count]: x, y and heading, spread evenly over where an agent can stand."""
    space = free_space(scene.floor, *blockers(scene, _BODY_HEIGHT_M), _BODY_RADIUS_M)
    if space.is_empty:
        raise InputError(f"Scene {scene.name!r} has no room to stand in; check its scale.")
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(space))
    corners, areas = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)
    chosen = corners[random.choice(len(areas), count, p=areas / areas.sum())]
    x, y = np.einsum("nc,nca->an", random.dirichlet(np.ones(3), count), chosen)
    return np.stack([x, y, random.uniform(-np.pi, np.pi, count)])


def informative_pose(scene: Scene, settings: CameraSettings) -> tuple[float, float, float]:
    """A pose from which much is seen: many categories at a good size, or else a long way."""
    camera = Camera(replace(settings, width=48, height=32), slots=1)
    camera.stages[0] = build_stage(scene)
    x, y, heading_rad = random_poses(scene, _CANDIDATES, np.random.default_rng(0))
    images = camera.new_images(_CANDIDATES, ("depth", "semantic"))
    camera.render(np.zeros(_CANDIDATES), x, y, heading_rad, **images)
    variety = [np.sum(np.bincount(image[..., 0].ravel()) ** 0.25) for image in images["semantic"]]
    best = np.argmax(variety + 5 * np.log(images["depth"] + 0.01).mean(axis=(1, 2, 3)))
    return float(x[best]), float(y[best]), float(heading_rad[best])


def side_by_side(view: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    """A view's colours, its depths from 0 to 1 (near is light) and its categories, as one picture."""
    greys = (255 * (1 - np.sqrt(view["depth"]))).astype(np.uint8).repeat(3, axis=2)
    return np.hstack([view["rgb"], greys, _PALETTE[view["semantic"][..., 0]]])
