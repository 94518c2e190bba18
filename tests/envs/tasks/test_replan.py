"""The classical baseline, and the route that PointNav shows with `map`."""

import math

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from envs.plans import FORWARD, LEFT, box, follow, mean, one_episode, play, room
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes, PointNavVectorEnv, sample_episodes

POCKET = [(5, 1.5, 5, 4.5), (2.5, 1.5, 5, 1.5), (2.5, 4.5, 5, 4.5)]  # open towards the start
NOISY = {"radius_m": 0.18, "actuation_noise": 0.1, "depth_noise": 0.05}
SMALL_CAMERA = {"image_width": 32, "image_height": 32}


def in_houses(scenes, count, sensors="scan", **settings):
    library, config = open_scenes(scenes), SimConfig(sliding=False, **settings)
    episodes = sample_episodes(library, count, config=config)
    return PointNavEpisodes(library, episodes, sensors=sensors, config=config)


def test_it_walks_straight_across_an_empty_room():
    (result,) = play(one_episode(room(), (2, 3), math.pi, (6, 3), sliding=False), "replan")
    assert (result["spl"], result["steps"]) == pytest.approx((1, 18 + 16 + 1))


@pytest.mark.parametrize(
    ("sensors", "settings"),
    [("scan", {}), ("lidar", {}), ("depth", SMALL_CAMERA), ("scan", {"turn_deg": 30}), ("scan+map", {})],
)
def test_it_leaves_a_dead_end_without_a_touch(sensors, settings):
    run = one_episode(room(walls=POCKET), (4, 3), 0, (7, 3), sensors=sensors, sliding=False, **settings)
    (result,) = play(run, "replan")
    assert result["untouched"] == 1 and result["spl"] > 0.75


def test_it_knows_only_what_it_has_seen():
    """Two rooms differ only behind a wall, so the walks agree until that comes into view."""
    walks = []
    for hidden in ((4, 4.5, 8, 4.5), (4, 1.5, 8, 1.5)):
        run = one_episode(room(walls=[(4, 1.5, 4, 4.5), hidden]), (1, 3), 0, (6, 3), max_steps=8)
        play(run, "replan")
        walks.append(run.poses())
    assert np.array_equal(*walks) and walks[0][0, 0] > 2


def test_it_feels_its_way_around_what_its_camera_looks_over():
    scene = room(objects=[box(3, 3, size=0.6, top=0.25)])
    run = one_episode(scene, (2.4, 3), 0, (6, 3), sensors="depth", sliding=False, **SMALL_CAMERA)
    (result,) = play(run, "replan")
    assert result["success"] == 1 and result["collisions"] > 0


def test_it_does_not_stop_beside_a_goal_that_is_behind_a_wall():
    run = one_episode(room(walls=[(4, 0, 4, 4)]), (3, 1), 0, (4.06, 1), radius_m=0.05, success_m=0.5)
    assert play(run, "replan")[0]["success"] == 1


@pytest.mark.parametrize(("settings", "spl"), [({}, 0.82), (NOISY, 0.78), ({"goal_noise_m": 0.05}, 0.78)])
def test_it_crosses_houses_and_plays_them_alike_again(settings, spl):
    run = in_houses("generated:val:10", 40, **settings)
    results = play(run, "replan")
    assert mean(results, "success") >= 0.95 and spl < mean(results, "spl") < 0.97
    assert play(run, "replan") == results


def test_it_keeps_to_the_step_limit():
    assert {result["steps"] for result in play(in_houses("generated:val:2", 4, max_steps=3), "replan")} == {3}


@pytest.mark.slow
def test_it_scores_as_published_planners_do_in_real_plans(public_data):
    assert mean(play(in_houses(public_data / "houseexpo", 460), "replan"), "spl") > 0.90


@pytest.mark.parametrize(("sensors", "settings"), [("gps", {}), ("rgb", {}), ("depth", {"pitch_deg": -30})])
def test_a_map_needs_ranges(sensors, settings):
    with pytest.raises(InputError, match="scan, lidar or a level depth camera"):
        one_episode(room(), (2, 3), 0, (6, 3), sensors=f"{sensors}+map", **settings)


def test_the_route_goes_through_a_wall_until_that_has_been_seen():
    run = one_episode(room(walls=[(4, 2, 4, 6)]), (1, 3), math.pi, (6, 3), sensors="scan+map")
    first = {name: values[0] for name, values in run.reset().items()}
    assert abs(first["waypoint"]) == pytest.approx([5, math.pi], abs=1e-5)
    assert first["route_length"] == pytest.approx(5, abs=1e-5)
    facing = follow(run, [LEFT] * 18)
    assert facing["waypoint"][1] == pytest.approx(math.atan2(1.8 - 3, 3), abs=0.1)  # past the wall's end
    away = follow(run, [LEFT] * 18)
    assert away["waypoint"][0] == pytest.approx(facing["waypoint"][0], abs=0.5)  # it is remembered
    assert away["route_length"][0] == pytest.approx(math.hypot(3, 1.2) + math.hypot(2, 1.2), abs=0.5)


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_each_episode_begins_with_an_empty_map(mode):
    """Whatever an agent did in its first episode, the second begins with the same observation."""
    seconds = []
    for action in (LEFT, FORWARD):
        envs = PointNavVectorEnv(8, "generated:val:1", sensors="scan+map", max_steps=30, autoreset_mode=mode)
        envs.reset(seed=0)
        for _ in range(30 + (mode == AutoresetMode.NEXT_STEP)):
            observation = envs.step(np.full(8, action))[0]
        assert envs.observation_space.contains(observation)
        seconds.append(observation)
    assert (seconds[0]["route_length"] > seconds[0]["goal"][:, :1] + 0.1).any()
    for name, values in seconds[0].items():
        assert np.array_equal(values, seconds[1][name]), name
