"""One set of answers, worked out by hand, that both back ends must give."""

import dataclasses
import math

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from envs.plans import FORWARD, LEFT, RIGHT, STOP, box, follow, mean, play, room
from hogwild_envs.categories import CEILING, FIRST_OBJECT, FLOOR, WALL, category_id
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks import pointnav
from hogwild_envs.tasks.explore.environments import ExploreEpisodes, ExploreTrainingEnv, exploration_rewards
from hogwild_envs.tasks.objectnav import environments as objectnav
from hogwild_envs.tasks.objectnav.config import OBJECTNAV_SIM

LOOK_UP, LOOK_DOWN = 4, 5
CELL_M = 0.06  # habitat-sim's navmesh is made of cells, so its edges are only this exact
DIVIDED = room(walls=[(4, 0, 4, 4)])
BEDROOM = room(objects=[dataclasses.replace(box(7, 3, top=0.6), category="bed")])


@pytest.fixture
def episode(on_backend):
    def episode(scene, start, heading, goal=(1, 1), *, sensors=("scan",), **settings):
        episodes = [Episode("0", scene.name, start, heading, goal)]
        kind = on_backend(pointnav.PointNavEpisodes)
        return kind(open_scenes(scene), episodes, sensors=sensors, config=SimConfig(**settings))

    return episode


def first(run):
    return {name: values[0] for name, values in run.reset().items()}


def test_moves_and_the_senses_of_them(episode):
    run = episode(room(), (2, 2), math.pi / 2, (1, 4), sensors=("gps", "compass"), turn_deg=30)
    assert first(run)["goal"] == pytest.approx([math.sqrt(5), math.atan(0.5)], abs=1e-4)
    seen = follow(run, [FORWARD] * 4 + [LEFT] * 4 + [RIGHT, FORWARD, FORWARD])
    assert run.poses()[0, :2] == pytest.approx([1.5, 3], abs=1e-4)
    assert seen["gps"] == pytest.approx([1, -0.5], abs=1e-4)
    assert seen["compass"] == pytest.approx([math.pi / 2])
    assert seen["goal"] == pytest.approx([math.hypot(0.5, 1), -math.atan(2)], abs=1e-4)
    assert seen["previous_action"].tolist() == [0, 1, 0, 0] and not seen["collided"]


@pytest.mark.parametrize("sliding", [True, False])
def test_a_wall_stops_or_deflects_the_body(episode, sliding):
    run = episode(room(), (2, 5.5), math.pi / 4, sensors=(), sliding=sliding)
    assert follow(run, [FORWARD] * 8)["collided"]
    x = 2 + math.sqrt(2) if sliding else 2.4
    assert run.poses()[0, :2] == pytest.approx([x, 5.9], abs=CELL_M)


def test_without_sliding_a_body_stays_put_at_a_wall_and_can_walk_away(on_backend):
    episodes = [Episode(str(k), "room", (4, 3), 0.3 * k, (1, 1)) for k in range(20)]
    config = SimConfig(sliding=False, turn_deg=180)
    run = on_backend(pointnav.PointNavEpisodes)(open_scenes(room()), episodes, sensors=(), config=config)
    places = []
    for action in [FORWARD] * 24 + [LEFT, FORWARD]:
        run.step(np.full(20, action))
        places.append(run.poses()[:, :2])
    assert places[21] == pytest.approx(places[23], abs=1e-4)
    assert np.linalg.norm(places[25] - places[24], axis=1) == pytest.approx(0.25, abs=1e-4)


def test_reward_and_metrics_of_a_detour(episode):
    run = episode(room(), (1, 3), 0.0, (5, 3), sensors=(), turn_deg=180)
    follow(run, [FORWARD] * 18 + [LEFT] + [FORWARD] * 2 + [STOP])
    expected = {"success": 1, "spl": 0.8, "soft_spl": 0.8, "path_m": 5, "return": 4 + 2.5 - 0.22, "steps": 22}
    assert {name: run.results()[0][name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_arriving_without_stopping_fails(episode):
    run = episode(room(), (1, 3), 0.0, (2, 3), sensors=(), max_steps=4)
    follow(run, [FORWARD] * 4)
    (result,) = run.results()
    assert (result["success"], result["stopped"], result["soft_spl"]) == (
        0,
        False,
        pytest.approx(1, abs=1e-4),
    )


def test_distance_goes_round_walls(episode):
    run = episode(DIVIDED, (2, 1), 0.0, (6, 1), sensors=())
    follow(run, [STOP])
    tangent_m, wrapped_rad = math.sqrt(13 - 0.01), math.atan2(3, 2) + math.asin(0.1 / math.sqrt(13))
    assert run.results()[0]["geodesic_m"] == pytest.approx(2 * (tangent_m + 0.1 * wrapped_rad), rel=0.015)


def test_episodes_that_cannot_be_run_say_why(on_backend):
    scene = room(walls=[(4, 0, 4, 6)])
    trips = [
        ("room", (-1, 3), (2, 2)),
        ("room", (2, 2), (9, 9)),
        ("room", (2, 2), (6, 2)),
        ("x", (2, 2), (3, 3)),
    ]
    episodes = [Episode("0", name, start, 0.0, goal) for name, start, goal in trips]
    run = on_backend(pointnav.PointNavEpisodes)(open_scenes(scene), episodes, sensors=())
    causes = ["start off the floor", "goal off the floor", "goal unreachable", "scene missing"]
    assert [result["invalid"] for result in run.results()] == causes


def test_the_row_of_depths_shows_what_blocks_the_body(episode):
    low, overhead = box(3, 3.5, top=0.3), box(3, 2.5, bottom=1.8, top=2.2)
    scan = first(episode(room(objects=[low, overhead]), (2, 3), 0.0))["scan"]
    slopes = (2 * np.arange(16) + 1) / 32
    assert scan[:16] == pytest.approx(0.5, abs=0.01)
    assert scan[16:] == pytest.approx(np.minimum(6, 3 / slopes), abs=0.01)


def test_the_lidar_runs_anticlockwise_from_ahead(episode):
    run = episode(room(), (2, 1), math.pi / 2, sensors=("lidar",), lidar_rays=8, max_depth_m=6.5)
    diagonal = math.sqrt(2)
    expected = [5, 2 * diagonal, 2, diagonal, 1, diagonal, 6, 6.5]
    assert first(run)["lidar"] == pytest.approx(expected, abs=0.02)


def test_images(episode):
    pytest.importorskip("trimesh")  # colours reach habitat-sim in a GLB
    settings = {"image_width": 16, "image_height": 12, "min_depth_m": 0.5, "max_depth_m": 5.5}
    crate = dataclasses.replace(box(6, 4.5, top=2.0), category="crate", colour=(200, 20, 20))
    seen = first(
        episode(room(objects=[crate]), (3, 3), 0.0, sensors=("depth", "rgb", "semantic"), **settings)
    )
    depths_m = 0.5 + 5 * seen["depth"][..., 0]
    assert depths_m[[0, 6, 11], 8] == pytest.approx([1.25 * 16 / 11, 5, 1.25 * 16 / 11], abs=0.01)
    assert seen["semantic"][[0, 6, 11], 8].tolist() == [[CEILING] * 2, [WALL] * 2, [FLOOR] * 2]
    assert depths_m[6, 3] == pytest.approx(2.5, abs=0.05)
    assert seen["semantic"][6, 3].tolist() == [category_id("crate"), FIRST_OBJECT]
    red, green, blue = seen["rgb"][6, 3].tolist()
    assert red > 100 and max(green, blue) < 30


def test_views_from_elsewhere_are_on_the_agents_own_floor(on_backend):
    envs = on_backend(pointnav.PointNavVectorEnv)(1, room(walls=[(4, 0, 4, 6)]), sensors=())
    views, rows = envs.task.true_views(0), np.arange(1)
    envs.reset(seed=0)
    poses = views.random_poses(rows, 30)[0]
    assert ((poses[:, 0] < 4) == (views.own_poses(rows)[0, 0, 0] < 4)).all() and poses.std(axis=0).min() > 0.5
    assert views.seen_from(rows, np.array([[[3.0, 3.0, 0.0]]])) == pytest.approx(1, abs=0.01)


def test_noise_replays_and_has_its_size(episode):
    run = episode(room(), (7, 3), 0.0, scan_rays=128, depth_noise=0.1, actuation_noise=0.1)
    plays = [(first(run)["scan"], follow(run, [LEFT, FORWARD])["goal"]) for _ in range(2)]
    np.testing.assert_equal(*plays)
    assert plays[0][0].std() == pytest.approx(0.1, abs=0.03)
    assert 1e-4 < abs(run.poses()[0, 2] - math.radians(10)) < math.radians(4)


def test_the_oracle_solves_pointnav(on_backend):
    library = open_scenes(DIVIDED)
    results = play(
        on_backend(pointnav.PointNavEpisodes)(library, pointnav.sample_episodes(library, 4), sensors=()),
        "oracle",
    )
    assert mean(results, "success") == 1 and mean(results, "spl") > 0.93


def test_objectnav_ends_beside_the_object(on_backend):
    episodes = [Episode("0", "room", (1, 3), 0.0, (7, 3), object_category="bed")]
    run = on_backend(objectnav.ObjectNavEpisodes)(open_scenes(BEDROOM), episodes, sensors=("depth",))
    assert first(run)["object_goal"].argmax() == run.task.settings.categories.index("bed")
    # Looking 30 degrees down, the axis meets the floor at twice the camera's height.
    middle_m = 0.5 + 4.5 * follow(run, [LOOK_UP, LOOK_DOWN, LOOK_DOWN])["depth"][11:13, 16].mean()
    assert middle_m == pytest.approx(2 * OBJECTNAV_SIM["camera_height_m"], abs=0.02)
    (result,) = play(run, "oracle", objectnav.BASELINES)
    assert result["success"] == 1 and result["geodesic_m"] == pytest.approx(4.5, abs=0.15)


def test_turning_round_in_a_small_room_explores_all_of_it(on_backend):
    scene = room(4, 4, objects=[box(0.2, 2, size=0.4, top=1.4)])
    episodes = [Episode("0", "room", (2, 2), 0.0, (2, 2))]
    run = on_backend(ExploreEpisodes)(open_scenes(scene), episodes, config=SimConfig(max_steps=36))
    seen = follow(run, [1] * 36)
    (result,) = run.results()
    assert result["area_m2@0"] == pytest.approx(4, abs=0.5)
    assert 16 <= result["area_m2"] <= 4.2**2  # the cells that hold the walls count too
    assert result["coverage"] > 0.95 and (result["objects"], result["collisions"]) == (1, 0)
    assert seen["map_fine"][8, 8].tolist() == [255, 0] and not seen["map_fine"][0].any()


@pytest.mark.parametrize(
    "kind", [pointnav.PointNavVectorEnv, objectnav.ObjectNavVectorEnv, ExploreTrainingEnv]
)
def test_training_environments(on_backend, kind):
    def rollout():
        envs = on_backend(kind)(2, BEDROOM, max_steps=6, autoreset_mode=AutoresetMode.SAME_STEP)
        assert envs.single_observation_space == kind.rules().observation_space
        terms = exploration_rewards(envs)
        observation, rng, rewards, ends = envs.reset(seed=1)[0], np.random.default_rng(0), [], 0
        for _ in range(14):
            assert observation in envs.observation_space
            observation, reward, terminated, truncated, info = envs.step(rng.integers(3, size=2))
            assert ("final_obs" in info) == (terminated | truncated).any()
            rewards += [reward, terms["area"].copy()]
            ends += (terminated | truncated).sum()
        with pytest.raises(InputError, match="There is no action 7"):
            envs.step(np.array([1, 7]))
        assert ends >= 4 and np.isfinite(rewards).all() and np.sum(rewards[1::2]) > 0
        return rewards

    np.testing.assert_equal(rollout(), rollout())
