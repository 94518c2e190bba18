"""The task's metrics, rewards and baselines, in rooms whose answers are known."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs.plans import box, room
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.explore.baselines import BASELINES
from hogwild_envs.tasks.explore.coverage import CoverageGrid
from hogwild_envs.tasks.explore.environments import ExploreEpisodes, ExploreTrainingEnv, exploration_rewards
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

FORWARD, LEFT, RIGHT = range(3)
THREE_ROOMS = room(15, 5, walls=[(5, 0, 5, 4), (10, 1, 10, 5)])


def starting(scene, *poses, sensors=None, **settings):
    episodes = [Episode(str(k), scene.name, pose[:2], pose[2], pose[:2]) for k, pose in enumerate(poses)]
    return ExploreEpisodes(open_scenes(scene), episodes, sensors=sensors, config=SimConfig(**settings))


def follow(scene, pose, actions, **settings):
    run = starting(scene, pose, max_steps=len(actions), **settings)
    for action in actions:
        run.step([action])
    return run, run.results()[0]


def play(run, baseline):
    policy, rng = BASELINES[baseline](run), np.random.default_rng(0)
    observation, state = run.reset(), policy.initial_state(len(run))
    while not run.done.all():
        actions, state = policy.act(observation, state, rng.random((len(run), policy.noise_size)))
        observation, _ = run.step(actions)
    return run.results()


def test_rewards_for_seeing_four_fresh_cells_twice_without_moving():
    grid, paid = CoverageGrid(1, hfov_deg=1), []
    for view in range(3):
        grid.clear([view == 2])
        grid.update([[0.33, 0.33]], [(0.01, 0.05, 0)], [True])  # three cells are free, and the fourth is hit
        paid.append([grid.terms[name][0] for name in ("area", "coverage", "novelty")])
    np.testing.assert_allclose(paid, [[0.04, 1, 1], [0, 0.5**0.5, 0.5**0.5], [0.04, 1, 1]])

    grid.update([[0.33, 0.33]], [(0.21, 0.05, 0)], [True])  # two of them again, from the same half metre
    assert grid.terms["coverage"][0] == pytest.approx((1 + 0.5**0.5) / 2)
    assert grid.terms["novelty"][0] == pytest.approx(0.5**0.5)
    assert grid.area_m2[0] == pytest.approx(0.06)


def test_a_full_turn_sees_all_of_a_small_room_and_none_of_the_next():
    _, row = follow(room(9, 3, walls=[(4, 0, 4, 3)]), (2, 1.5, 0), [LEFT] * 40)
    floor_and_walls_m2 = 4 * 3 + 0.1 * 2 * (4 + 3)
    assert row["area_m2"] == pytest.approx(floor_and_walls_m2, abs=0.1)
    assert row["seeable_m2"] == pytest.approx(floor_and_walls_m2, abs=0.1)
    assert row["coverage"] > 0.99
    assert row["return"] == pytest.approx(row["area_m2"] - row["area_m2@0"])
    curve = [row[f"area_m2@{step}"] for step in range(0, 41, 2)]
    assert curve == sorted(curve)
    assert curve[0] < curve[9] < curve[-1] == row["area_m2"]


def test_noise_spoils_the_agents_map_and_not_its_scores():
    walk = THREE_ROOMS, (1, 1, 0), [FORWARD] * 20 + [LEFT] * 80
    (run, row), (noisy_run, noisy_row) = follow(*walk), follow(*walk, depth_noise=0.2, odometry_noise=0.3)
    assert noisy_row == row
    assert row["collisions"] == 5
    assert np.count_nonzero(run.own_map(0).cells) == pytest.approx(100 * row["area_m2"], rel=0.06)
    assert np.count_nonzero(noisy_run.own_map(0).cells) > 110 * row["area_m2"]


def test_the_map_comes_from_the_depth_camera_if_there_is_one():
    low = room(objects=[box(3, 3, top=0.15)])  # stops a row of depths, but is under a camera's obstacles
    walls = [starting(low, (1, 3, 0), sensors=name).own_map(0).cells.max() for name in ("scan", "depth")]
    assert walls == [2, 1]


@pytest.mark.parametrize(
    ("item", "walls", "seen"),
    [
        (box(3.9, 3, 0.2, bottom=0.9, top=1.1), [], 1),
        (box(4.1, 3, 0.2, bottom=0.9, top=1.1), [], 0),  # too far
        (box(3, 3, 0.2, top=0.4), [], 0),  # too low
        (box(2, 4.1, 0.2, bottom=0.9, top=1.1), [], 0),  # beside the frame
        (box(1.4, 3, 0.2, bottom=0.6, top=0.8), [], 0),  # under it
        (box(3, 3, 0.2, bottom=0.9, top=1.1), [(2, 2, 2, 4)], 0),
        (box(3, 3, 0.2, bottom=0.9, top=1.1), [(2, 2, 2, 4, 0, 0.8)], 1),  # over a low wall
        (box(3, 3, 0.8, top=2), [], 0),  # the depth is not that of its centre
    ],
)
def test_which_objects_count(item, walls, seen):
    _, row = follow(room(walls=walls, objects=[item]), (1, 3, 0), [LEFT, RIGHT], turn_deg=0.1)
    assert row["objects"] == seen


@pytest.mark.parametrize(
    ("pose", "walls", "visited"),
    [
        ((4, 4, -np.pi / 2), [], 1),
        ((4, 4, -np.pi / 2 + 0.4), [], 0),  # looking past it
        ((4, 4.4, -np.pi / 2), [], 0),  # too far from its view, at (4, 2.2)
        ((4, 3.4, -np.pi / 2), [(3.9, 3, 4.1, 3, 0, 0.5)], 1),
        ((4, 3.4, -np.pi / 2), [(2, 3, 6, 3, 0, 0.5)], 0),  # in sight, but a long way round
        ((4, 3.4, -np.pi / 2), [(3.9, 3, 4.1, 3)], 0),  # hidden
    ],
)
def test_which_landmarks_count(pose, walls, visited):
    twins = [dataclasses.replace(box(x, 5.5, 0.4), category="chair") for x in (1, 7)]
    scene = room(walls=walls, objects=[box(4, 1, 0.4, top=2), *twins])
    _, row = follow(scene, pose, [LEFT, RIGHT], turn_deg=0.1)
    assert (row["scene_landmarks"], row["landmarks"]) == (1, visited)


@pytest.mark.parametrize("sliding", [True, False])
def test_the_planners_find_every_room_and_the_reflexes_do_not(sliding):
    run = starting(THREE_ROOMS, (1, 1, 0), (14, 4, 1), sliding=sliding)
    coverage = {name: np.mean([row["coverage"] for row in play(run, name)]) for name in BASELINES}
    assert coverage["frontier"] > 0.97
    assert coverage["oracle"] > 0.8
    assert max(coverage["random"], coverage["forward"]) < 0.55
    assert coverage["forward"] < coverage["forward-plus"] < coverage["frontier"]


def test_gymnasium_accepts_it_and_the_switches_remove_observations():
    env = gymnasium.make("hogwild_envs:Explore-v0", scenes=THREE_ROOMS, max_steps=3)
    check_env(env.unwrapped)
    assert set(env.reset(seed=0)[0]) == {
        "scan",
        "map_fine",
        "map_coarse",
        "frontiers",
        "previous_action",
        "collided",
    }
    *_, (_, _, terminated, truncated, info) = [env.step(LEFT) for _ in range(3)]
    assert (terminated, truncated) == (False, True)
    assert set(info) == {"area_m2", "coverage", "objects", "landmarks", "collisions"}
    env.reset()
    with pytest.raises(InputError, match="There is no action 3"):
        env.step(3)
    switches = {"previous_action": False, "collided": False, "pixels": 8}
    for sensors, names in (("rgb", {"rgb"}), ("rgb+map", {"rgb", "map_fine", "map_coarse", "frontiers"})):
        env = gymnasium.make("hogwild_envs:Explore-v0", scenes=THREE_ROOMS, sensors=sensors, **switches)
        observation, _ = env.reset(seed=0)
        assert set(observation) == set(env.observation_space) == names
        assert all(values.any() for values in observation.values())


def test_pointnav_gets_exploration_rewards_up_to_its_last_step_and_counts_afresh():
    envs = PointNavVectorEnv(2, THREE_ROOMS, autoreset_mode="SameStep")
    terms = exploration_rewards(envs)
    envs.reset(seed=0)
    paid = []
    for actions in ([2, 2], [0, 2], [2, 2]):  # turn, except that the first stops once
        envs.step(np.array(actions))
        paid.append(terms["novelty"].copy())
        assert (terms["area"] > 0).tolist() == [action != 0 for action in actions]
    np.testing.assert_allclose(np.array(paid) ** -2, [[2, 2], [3, 3], [2, 4]])
    with pytest.raises(InputError, match="need an agent in a building"):
        exploration_rewards(gymnasium.make_vec("CartPole-v1"))


def test_training_episodes_end_at_different_times_and_are_paid_for_area():
    envs = ExploreTrainingEnv(4, THREE_ROOMS, max_steps=8, autoreset_mode="SameStep")
    terms = exploration_rewards(envs)
    envs.reset(seed=0)
    ends = []
    for _ in range(16):
        _, reward, _, truncated, _ = envs.step(np.full(4, LEFT))
        np.testing.assert_array_equal(reward, terms["area"])
        ends.append(truncated)
    assert [np.flatnonzero(row).tolist() for row in np.array(ends).T] == [[7, 15], [5, 13], [3, 11], [1, 9]]
