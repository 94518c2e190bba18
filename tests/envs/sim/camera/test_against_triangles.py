from dataclasses import replace

import numpy as np
import pytest

from hogwild_envs.categories import CATEGORIES
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.scene import SceneObject
from hogwild_envs.sim.camera import Camera, CameraSettings, build_stage
from hogwild_envs.sim.camera.preview import random_poses

pytest.importorskip("trimesh")
from envs.plans import room
from envs.sim.camera.reference import agreement

PITCHES = np.radians([0, 0, 0, -30, 30, -60, -90, 75])


def check(scene, seed=0, **changes):
    settings = CameraSettings(
        **{"width": 29, "height": 21, "max_depth_m": 100.0, "metric_depth": True} | changes
    )
    camera = Camera(settings, slots=1)
    camera.stages[0] = build_stage(scene)
    poses = np.vstack([random_poses(scene, len(PITCHES), np.random.default_rng(seed)), PITCHES])
    errors, same_labels = agreement(scene, camera, poses)
    assert np.mean(errors < 0.02) > 0.997
    assert same_labels.mean() > 0.997
    assert np.median(errors) < 1e-4


@pytest.mark.parametrize("index", range(8))
@pytest.mark.slow
def test_generated_houses(index):
    check(generate_house("val", index), seed=index)


@pytest.mark.parametrize(
    "changes",
    [
        {"width": 40, "height": 30, "hfov_deg": 79, "height_m": 0.88, "max_depth_m": 5},
        {"width": 7, "height": 70, "hfov_deg": 20},
        {"width": 90, "height": 5, "hfov_deg": 160, "pitch_deg": -20, "height_m": 0.1},
    ],
)
@pytest.mark.slow
def test_other_cameras(changes):
    check(generate_house("val", 1), **changes)


@pytest.mark.parametrize(
    "file",
    [
        "procthor/4room_00.json",
        "procthor/6room.json",
        "houseexpo/0a1b29dba355df2ab02630133187bfab.json",
        "houseexpo/7e80c5f4c9905bc273560854d8abe916.json",
        "ros/uos_cic/cic.yaml",
    ],
)
@pytest.mark.slow
def test_public_scenes(public_data, file):
    check(open_scenes(public_data / file).load(0))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_jumble_of_every_category(seed):
    random = np.random.default_rng(seed)
    objects = [
        SceneObject(
            category=category,
            centre=tuple(random.uniform(1, 19, 2)),
            size_m=tuple(random.uniform(0.05, 1.5, 2)),
            yaw_rad=random.uniform(-4, 4),
            bottom_m=(bottom := random.uniform(0, 1.8)),
            top_m=bottom + random.uniform(0.02, 1.5),
        )
        for category in CATEGORIES[4:]
    ]
    ends = random.uniform(3, 17, (150, 2))
    heights = np.sort(random.uniform(-1, 3.5, (150, 2))).clip(0, 2.5)
    walls = np.hstack([ends, ends + random.uniform(-1.5, 1.5, (150, 2)), heights])
    check(room(20, 20, walls=walls, objects=objects), seed)


def test_far_from_the_origin():
    far = room(walls=[(2, 2, 5, 3)], corner=(9000, -7000))
    near = np.eye(4)
    near[:2, 3] = -9000, 7000  # keeps the GLB's own float32 precise
    check(replace(far, to_source=near))
