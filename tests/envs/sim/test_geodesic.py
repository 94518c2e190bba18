import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.plans import FORWARD, LEFT, RIGHT, STOP, box, follow, one_episode, room
from envs.reference import exact_free_space, shortest_distances
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.level import blockers, free_space
from hogwild_envs.tasks.pointnav import PointNavEpisodes, PointNavVectorEnv, sample_episodes


def test_distance_around_the_end_of_a_wall():
    run = one_episode(room(walls=[(4, 0, 4, 4)]), (3.9, 1), 0, (4.1, 1))
    follow(run, [STOP])
    assert run.results()[0]["geodesic_m"] == pytest.approx(6 + math.pi * 0.1, rel=0.004)


def test_distance_stays_exact_far_beyond_the_longest_episode():
    scene = room(
        60, 4, walls=[(x, 0, x, 1) for x in range(2, 60, 2)] + [(x, 3, x, 4) for x in range(2, 60, 2)]
    )
    run = one_episode(scene, (3, 2), 0, (1, 0.2), max_episode_m=2)
    follow(run, [FORWARD] * 200 + [LEFT] * 27 + [FORWARD] * 6 + [STOP])
    expected = shortest_distances(exact_free_space(scene, 0.1), [run.poses()[0, :2]], [(1, 0.2)])
    assert run.results()[0]["distance_to_goal"] == pytest.approx(expected[0], rel=1e-3)


def assert_exact_on_its_own_polygons(scene):
    """At the start of episodes, and after wandering, which leaves many agents against a wall."""
    library, config = open_scenes(scene), SimConfig(max_steps=40, turn_deg=45)
    episodes = sample_episodes(library, 12, config=config)
    run, rng = PointNavEpisodes(library, episodes, config=config), np.random.default_rng(0)
    while not run.done.all():
        run.step(rng.choice([FORWARD, FORWARD, FORWARD, LEFT], 12))
    space = free_space(scene.floor, *blockers(scene, 1.5), 0.1)
    starts, goals = [e.start for e in episodes] + list(run.poses()[:, :2]), [e.goal for e in episodes] * 2
    found = [result[name] for name in ("geodesic_m", "distance_to_goal") for result in run.results()]
    assert found == pytest.approx(shortest_distances(space, starts, goals), abs=1e-4)
    for row, episode in enumerate(episodes):
        path = shapely.LineString(run.shortest_path(row))
        assert path.length == pytest.approx(episode.geodesic_m, abs=1e-3)
        assert space.buffer(1e-6).covers(path)


@given(
    boxes=st.lists(
        st.tuples(st.integers(0, 8), st.integers(0, 6), st.sampled_from([0, 0, 0.5])), max_size=10
    ),
    walls=st.lists(st.tuples(*[st.integers(0, 6)] * 4), max_size=3),
)
@pytest.mark.slow
def test_distances_match_their_twin_with_many_corners_in_line(boxes, walls):
    assert_exact_on_its_own_polygons(
        room(12, 6, walls=walls, objects=[box(x, y, yaw=a) for x, y, a in boxes])
    )


@pytest.mark.parametrize("index", range(6))
def test_distances_match_their_twin_in_furnished_houses(index):
    assert_exact_on_its_own_polygons(open_scenes(None, split="val").load(index))


@pytest.mark.parametrize("source", ["houseexpo", "ros/aws_small_house", "ros/turtlebot3_world"])
@pytest.mark.slow
def test_distances_are_within_two_percent_on_real_plans(public_data, source):
    library = open_scenes(public_data / source)
    for index in range(0, len(library), 3):
        scene = library.load(index)
        episodes = sample_episodes(open_scenes(scene), 20)
        space = exact_free_space(scene, 0.1)
        exact = shortest_distances(space, [e.start for e in episodes], [e.goal for e in episodes])
        ratios = [e.geodesic_m for e in episodes] / exact
        assert 1 - 1e-5 <= ratios.min() <= ratios.max() <= 1.02, scene.name


@pytest.mark.parametrize("max_episode_m", [3.9, 7.9])
def test_no_step_changes_the_distance_by_more_than_its_length(max_episode_m):
    """Agents wander to the rim of goal fields that were only spread as far as the longest episode."""
    envs = PointNavVectorEnv(64, "generated:val:16", sensors=(), turn_deg=45, max_episode_m=max_episode_m)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).choice([FORWARD, FORWARD, FORWARD, LEFT, RIGHT], (3000, 64))
    rewards = np.array([envs.step(chosen)[1] for chosen in actions])
    assert np.abs(rewards + 0.01).max() < 0.2501
