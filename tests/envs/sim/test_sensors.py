"""The cameras and the odometry, as the tasks give them."""

import dataclasses
import math

import numpy as np
import pytest

from envs.plans import FORWARD, LEFT, RIGHT, STOP, box, follow, one_episode, room
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import LOOK_DOWN, LOOK_UP
from hogwild_envs.sim.camera import Camera
from hogwild_envs.tasks.objectnav.environments import ObjectNavVectorEnv
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

SMALL = {"image_width": 9, "image_height": 9}


def test_gps_points_right_and_the_compass_left_in_the_frame_of_the_start():
    run = one_episode(room(), (3, 3), 1.0, (1, 1), sensors=("gps", "compass"), turn_deg=90)
    seen = follow(run, [FORWARD, FORWARD, LEFT, FORWARD])
    assert seen["gps"] == pytest.approx([0.5, -0.25]) and seen["compass"] == pytest.approx([math.pi / 2])
    assert not run.reset()["gps"].any()


def test_gps_follows_a_slide_along_a_wall():
    run = one_episode(room(), (7.5, 3), math.pi / 4, (1, 1), sensors=("gps",))
    ahead, right = follow(run, [FORWARD] * 8)["gps"]
    x, y, _ = run.poses()[0]
    assert (ahead - 1j * right) * np.exp(1j * math.pi / 4) == pytest.approx(x - 7.5 + 1j * (y - 3), abs=1e-5)


def test_odometry_drifts_as_a_random_walk():
    envs = PointNavVectorEnv(500, room(), sensors=("compass",), odometry_noise=0.1)
    envs.reset(seed=0)
    headings = envs.task.batch.agents["heading_rad"].copy()
    for action in [LEFT, RIGHT] * 8:
        seen = envs.step(np.full(500, action))[0]
    assert seen["compass"].std() == pytest.approx(0.1 * math.radians(10) * math.sqrt(16), rel=0.15)
    assert envs.task.batch.agents["heading_rad"] == pytest.approx(headings)


def test_depth_is_rescaled_and_follows_the_height_and_the_pitch():
    def middle(**settings):
        run = one_episode(room(), (5, 3), 0, (1, 1), sensors=("depth",), **SMALL, **settings)
        return run.reset()["depth"][0, 4, 4, 0]

    assert middle(min_depth_m=1, max_depth_m=5) == pytest.approx((3 - 1) / 4, abs=1e-3)
    assert middle(pitch_deg=-30, camera_height_m=1.0) == pytest.approx(2 / 10, abs=1e-3)


def test_looking_tilts_the_camera_up_to_the_vertical_and_is_undone_by_a_reset():
    chair = dataclasses.replace(box(4, 3, 0.4), category="chair")
    envs = ObjectNavVectorEnv(1, room(objects=[chair]), sensors=("depth",), **SMALL)
    level = envs.reset(seed=0)[0]["depth"]
    for action, metres in (LOOK_DOWN, 0.88), (LOOK_UP, 2.5 - 0.88):
        for _ in range(7):
            depth = envs.step([action])[0]["depth"]
        assert 0.5 + 4.5 * depth[0, 4, 4, 0] == pytest.approx(metres, abs=1e-2)
    assert (envs.reset(seed=0)[0]["depth"] == level).all()


def test_depth_noise_is_a_share_of_the_metres():
    settings = {"image_height": 16, "hfov_deg": 30, "min_depth_m": 1, "max_depth_m": 5, "depth_noise": 0.05}
    metres = 1 + 4 * one_episode(room(), (5, 3), 0, (1, 1), sensors=("depth",), **settings).reset()["depth"]
    assert metres.mean() == pytest.approx(3, abs=0.02) and metres.std() == pytest.approx(0.15, rel=0.1)


def test_only_a_truncated_episode_costs_a_second_frame(monkeypatch):
    frames, render = [], Camera.render

    def counted(camera, *arguments, **images):
        frames.extend(arguments[-1].tolist())
        render(camera, *arguments, **images)

    twin, envs = (
        PointNavVectorEnv(2, room(), sensors=("rgb",), max_steps=1, autoreset_mode=mode, **SMALL)
        for mode in ("NextStep", "SameStep")
    )
    twin.reset(seed=0), envs.reset(seed=0)
    last = twin.step([STOP, LEFT])[0]["rgb"]
    monkeypatch.setattr(Camera, "render", counted)
    seen, *_, infos = envs.step([STOP, LEFT])
    assert sorted(frames) == [0, 1, 1]
    assert (np.array([final["rgb"] for final in infos["final_obs"]]) == last).all()
    assert (seen["rgb"] != last).any(axis=(1, 2, 3)).all()


def test_only_a_camera_costs_memory_and_a_blind_agent_has_just_its_goal():
    blind, sighted = (PointNavVectorEnv(1, room(), sensors=name) for name in ("blind", "depth"))
    assert set(blind.reset(seed=0)[0]) == {"goal", "previous_action", "collided"}
    sighted.reset(seed=0)
    assert sighted.cache_stats()["bytes"] > blind.cache_stats()["bytes"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sensors": ["blind", "scan"]}, "alone"),
        ({"sensors": "gps+map"}, "add scan, lidar or a level depth camera"),
        ({"min_depth_m": 12}, "max_depth_m"),
        ({"image_width": 0}, "image_width"),
    ],
)
def test_bad_sensors_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        PointNavVectorEnv(1, room(), **settings)
