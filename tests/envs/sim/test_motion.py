import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.plans import FORWARD, LEFT, RIGHT, follow, one_episode, room
from envs.reference import blocking_segments
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavEpisodes, sample_episodes


def test_steps_and_turns_have_habitats_sizes():
    run = one_episode(room(), (2, 2), 0, (6, 3))
    observation = follow(run, [FORWARD] + [LEFT] * 10 + [RIGHT, FORWARD])
    assert run.poses()[0] == pytest.approx([2.25, 2.25, math.pi / 2])
    assert observation["previous_action"].tolist() == [0, 1, 0, 0]
    assert observation["collided"] == 0


@pytest.mark.parametrize(("sliding", "x"), [(True, 2 + 0.25 / math.sqrt(2)), (False, 2.05)])
def test_meeting_a_wall_at_45_degrees(sliding, x):
    run = one_episode(room(), (2, 0.15), -math.pi / 4, (6, 3), sliding=sliding)
    assert follow(run, [FORWARD])["collided"] == 1
    assert run.poses()[0, :2] == pytest.approx([x, 0.1], abs=1.5e-3)
    assert follow(run, [LEFT])["collided"] == 0


def test_sliding_ends_in_a_corner():
    run = one_episode(room(), (1, 0.5), math.radians(-140), (6, 3))
    follow(run, [FORWARD] * 20)
    assert run.poses()[0, :2] == pytest.approx([0.1, 0.1], abs=1.5e-3)


def wander(scene, config, steps=120):
    """Positions [steps + 1, 8, 2] and headings of agents that mostly push ahead."""
    library, rng = open_scenes(scene), np.random.default_rng(0)
    run = PointNavEpisodes(library, sample_episodes(library, 8, config=config), config=config)
    poses, actions = [run.poses()], rng.choice([FORWARD, FORWARD, LEFT], (steps, 8))
    for chosen in actions:
        run.step(chosen)
        poses.append(run.poses())
    return np.array(poses), actions


def obstacles(scene):
    return shapely.multilinestrings(blocking_segments(scene).reshape(-1, 2, 2))


@given(
    walls=st.lists(st.tuples(*[st.floats(0, 6) | st.integers(0, 6)] * 4), min_size=1, max_size=6),
    radius_m=st.sampled_from([0.01, 0.1, 0.3]),
    forward_m=st.sampled_from([0.25, 3.0]),
    sliding=st.booleans(),
)
@pytest.mark.slow
def test_no_step_crosses_a_wall_without_thickness(walls, radius_m, forward_m, sliding):
    scene = room(9, 6, walls=walls)
    config = SimConfig(
        radius_m=radius_m, forward_m=forward_m, sliding=sliding, turn_deg=37, actuation_noise=0.1
    )
    positions = wander(scene, config)[0][..., :2]
    assert shapely.distance(obstacles(scene), shapely.points(positions)).min() >= radius_m
    if not sliding:  # a slide bends around corners, so its chord may cut them
        chords = shapely.linestrings(np.stack([positions[:-1], positions[1:]], axis=2).reshape(-1, 2, 2))
        assert np.nanmin(shapely.distance(obstacles(scene), chords)) >= radius_m


@given(low=st.floats(3, 9), high=st.floats(3, 9), forward_m=st.floats(0.05, 10))
@pytest.mark.slow
def test_no_slide_passes_a_wall_from_side_to_side(low, high, forward_m):
    config = SimConfig(radius_m=0.01, forward_m=forward_m, turn_deg=37)
    poses, _ = wander(room(12, 6, walls=[(low, 0, high, 6)]), config)
    is_left = poses[..., 0] < low + (high - low) * poses[..., 1] / 6
    assert (is_left == is_left[0]).all()


@pytest.mark.parametrize("index", range(3))
def test_steps_match_advancing_a_millimetre_at_a_time(index):
    scene = open_scenes(None, split="val").load(index)
    poses, actions = wander(scene, SimConfig(sliding=False, turn_deg=50), steps=30)
    solid, stopped_short = obstacles(scene), 0
    for before, after in zip(poses[:-1][actions == FORWARD], poses[1:][actions == FORWARD], strict=True):
        heading = np.array([math.cos(before[2]), math.sin(before[2])])
        moved_m = math.dist(before[:2], after[:2])
        trail = before[:2] + np.arange(0, moved_m + 1e-9, 0.001)[:, None] * heading
        assert after[:2] == pytest.approx(before[:2] + moved_m * heading, abs=1e-5)
        assert shapely.distance(solid, shapely.points(trail)).min() >= 0.1
        if moved_m < 0.2499:
            stopped_short += 1
            assert solid.distance(shapely.Point(after[:2])) < 0.115
    assert stopped_short


def test_actuation_noise_has_the_size_asked_for():
    run = one_episode(room(200, 200), (2, 100), 0, (4, 100), actuation_noise=0.2, max_steps=600)
    positions = []
    for _ in range(500):
        run.step([FORWARD])
        positions.append(run.poses()[0, :2])
    moves = np.diff(positions, axis=0)
    assert moves.mean(axis=0) == pytest.approx([0.25, 0], abs=0.01)
    assert moves.std(axis=0) == pytest.approx([0.05, 0.05], rel=0.15)
