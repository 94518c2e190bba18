"""BARN's test worlds and its score, and courses of the same kind from our own generator, for validation."""

import dataclasses
import itertools
import math
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.generator.posts import Post, Yard
from hogwild_envs.scenes.importers import import_scenes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.tasks.pointnav import PointNavEpisodes

ARRIVAL_M, LIMIT_S, CLOCK_STARTS_M = 1.0, 100.0, 0.1
REFERENCE_M_S = 2.0
HEADING_RAD = math.pi / 2
BARN_START, BARN_GOAL = (-2.25, 3.0), (-2.25, 13.0)
NARROWEST_M = 0.7  # that a validation course needs; BARN's narrowest is 0.75


class Course(NamedTuple):
    name: str
    world: Path
    start: tuple[float, float]
    goal: tuple[float, float]
    reference_m: float

    def scene(self) -> Scene:
        """On ground that reaches beyond the lidar's sight, as it does in Gazebo."""
        ground = np.array([(-30.0, -30.0), (30.0, -30.0), (30.0, 40.0), (-30.0, 40.0)])
        return dataclasses.replace(import_scenes(self.world)[0], name=self.name, floor=(ground,))

    def episode(self, run: int) -> Episode:
        return Episode(str(run), self.name, self.start, HEADING_RAD, self.goal)


def score(arrived: bool, seconds: float, reference_m: float) -> float:
    optimal_s = reference_m / REFERENCE_M_S
    return arrived * optimal_s / min(max(seconds, 2 * optimal_s), 8 * optimal_s)


def barn_courses(folder: Path) -> list[Course]:
    courses = []
    for world in folder.glob("world_*.world*"):
        number = world.name.removeprefix("world_").partition(".")[0]
        cells = np.load(folder / f"path_{number}.npy")
        points = np.vstack([BARN_START, 0.15 * cells + (-4.575, 5.075), BARN_GOAL])
        length_m = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
        courses.append(Course(f"world_{int(number):03d}", world, BARN_START, BARN_GOAL, length_m))
    return sorted(courses)


def validation_courses(folder: Path, count: int) -> list[Course]:
    """Written into `folder`. Their reference is the shortest path, which leaves less time than BARN's."""
    folder.mkdir(parents=True, exist_ok=True)
    candidates = (_validation_course(folder, f"course_{index:03d}") for index in itertools.count())
    return list(itertools.islice(filter(None, candidates), count))


def _validation_course(folder: Path, name: str) -> Course | None:
    random = Random(name)
    width_m, length_m = random.uniform(3.5, 6), random.uniform(4, 7)
    yard = Yard(random, width_m, length_m)
    for start, end in itertools.pairwise([(0, length_m), (0, -3), (width_m, -3), (width_m, length_m)]):
        yard.fence(start, end)
    course = Course(name, folder / f"{name}.world", (width_m / 2, -2.0), (width_m / 2, length_m + 3), 0.0)
    course.world.write_text(_world_text(yard.posts))
    sim = SimConfig(radius_m=NARROWEST_M / 2, height_m=0.4)
    agent = PointNavEpisodes(open_scenes(course.scene()), [course.episode(0)], config=sim).batch.agents[0]
    length_m = float(agent["distance_m"])  # 0 if there is no way through
    return (
        course._replace(reference_m=length_m)
        if length_m > math.dist(course.start, course.goal) + 0.1
        else None
    )


def _world_text(posts: list[Post]) -> str:
    shapes = [("ground_plane", 0.0, 0.0, "<plane><normal>0 0 1</normal><size>100 100</size></plane>")]
    shapes += [
        (f"post_{index}", x, y, f"<cylinder><radius>{radius_m:.4f}</radius><length>1</length></cylinder>")
        for index, (x, y, radius_m) in enumerate(posts)
    ]
    models = "\n".join(
        f'<model name="{name}"><static>1</static><pose>{x:.4f} {y:.4f} 0 0 0 0</pose><link name="link">'
        f'<collision name="shape"><geometry>{shape}</geometry></collision></link></model>'
        for name, x, y, shape in shapes
    )
    return f'<sdf version="1.6"><world name="default">\n{models}\n</world></sdf>\n'
