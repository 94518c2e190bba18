"""What there is to find in a scene."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hogwild_envs.categories import FIRST_OBJECT, category_name
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import ObjectGoal
from hogwild_envs.scenes.scene import Floats, Scene, SceneObject
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.targets import TargetSet, build_targets
from hogwild_envs.tasks.objectnav.viewpoints import find_viewpoints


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
            targets = build_targets(level, every[once], triangles[once])
            found[number] = Instances({index: scene.objects[index] for index in chosen}, points, targets)
    return SceneGoals(found)
