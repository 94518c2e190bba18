import math

import numpy as np
import pytest

from envs.plans import FORWARD, LEFT, box, follow, one_episode, room
from envs.reference import blocking_segments, ranges
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes, sample_episodes


def test_goal_sensor_is_polar_and_positive_to_the_left():
    run = one_episode(room(), (3, 3), math.pi / 2, (2, 4))
    assert run.reset()["goal"][0] == pytest.approx([math.sqrt(2), math.pi / 4])
    assert follow(run, [LEFT])["goal"] == pytest.approx([math.sqrt(2), math.radians(35)])


def test_a_wall_faced_squarely_has_one_depth_in_every_column():
    scan = one_episode(room(), (6, 3), 0, (1, 1)).reset()["scan"]
    assert scan == pytest.approx(np.full((1, 32), 2.0))


def test_scan_runs_left_to_right_and_lidar_anticlockwise():
    run = one_episode(
        room(), (1, 5), 0, (4, 1), sensors=("lidar", "scan"), scan_rays=2, lidar_rays=4, max_depth_m=6
    )
    observation = run.reset()
    assert observation["scan"][0] == pytest.approx([2, 6])
    assert observation["lidar"][0] == pytest.approx([6, 1, 1, 5])


@pytest.mark.parametrize(
    ("bottom", "top", "blocks"), [(0, 0.02, False), (0, 0.3, True), (1.2, 2, True), (1.6, 2, False)]
)
@pytest.mark.parametrize("kind", ["wall", "object"])
def test_only_what_overlaps_the_body_is_seen_and_blocks(kind, bottom, top, blocks):
    if kind == "wall":
        scene = room(walls=[(3, 2, 3, 4, bottom, top)])
    else:
        scene = room(objects=[box(3.5, 3, bottom=bottom, top=top)])
    run = one_episode(scene, (2, 3), 0, (6, 3), scan_rays=1)
    assert run.reset()["scan"][0, 0] == pytest.approx(1 if blocks else 6)
    assert follow(run, [FORWARD] * 5)["collided"][0] == blocks


def test_no_ray_slips_through_a_corner():
    run = one_episode(room(6, 6), (3, 3), 0, (1, 1), sensors=("lidar",), lidar_rays=8)
    assert run.reset()["lidar"][0] == pytest.approx([3, 3 * math.sqrt(2)] * 4)


def assert_rays_match_their_twin(library, config):
    episodes = sample_episodes(library, 20 * len(library), config=config)
    observation = PointNavEpisodes(library, episodes, sensors=("scan", "lidar"), config=config).reset()
    segments = {library.name(i): blocking_segments(library.load(i)) for i in range(len(library))}
    columns = np.linspace(1, -1, 2 * config.scan_rays + 1)[1::2] * math.tan(math.radians(config.hfov_deg / 2))
    around = np.arange(config.lidar_rays) * 2 * math.pi / config.lidar_rays
    errors = []
    for episode, scan, lidar in zip(episodes, observation["scan"], observation["lidar"], strict=True):
        view = segments[episode.scene], episode.start
        depths = ranges(*view, episode.heading_rad + np.arctan(columns)) / np.hypot(1, columns)
        errors += [*(scan - depths.clip(max=10)), *(lidar - ranges(*view, episode.heading_rad + around, 10))]
    # A ray that passes within 0.1 mm of a corner counts as meeting it.
    assert np.mean(np.abs(errors) > 1e-3) < 2e-3
    assert max(errors) < 1e-3


@pytest.mark.parametrize(("scan_rays", "hfov_deg", "lidar_rays"), [(32, 90, 64), (45, 170, 7), (3, 20, 100)])
def test_rays_match_their_twin_in_furnished_houses(scan_rays, hfov_deg, lidar_rays):
    config = SimConfig(scan_rays=scan_rays, hfov_deg=hfov_deg, lidar_rays=lidar_rays)
    assert_rays_match_their_twin(open_scenes("generated:val:5"), config)


def test_rays_match_their_twin_far_from_the_origin():
    assert_rays_match_their_twin(open_scenes(room(walls=[(2, 1, 5, 4)], corner=(4e5, 5e6))), SimConfig())


@pytest.mark.slow
def test_rays_match_their_twin_on_a_large_map(public_data):
    assert_rays_match_their_twin(open_scenes(public_data / "ros" / "uos_rilo"), SimConfig())


def test_noise_has_the_size_asked_for():
    settings = {"turn_deg": 180, "scan_rays": 1, "depth_noise": 0.05, "goal_noise_m": 0.2, "max_steps": 999}
    run = one_episode(room(), (4, 3), 0, (7, 3), **settings)
    seen = [follow(run, [LEFT]) for _ in range(900)]
    depths, distances = np.array([(o["scan"][0], o["goal"][0]) for o in seen]).T
    assert (depths.mean(), distances.mean()) == pytest.approx((4, 3), abs=0.03)
    assert (depths.std(), distances.std()) == pytest.approx((0.2, 0.2), rel=0.1)
