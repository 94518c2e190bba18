"""The sketch map: its route against known answers, and the compiled form against its twin in tensors."""

import math

import numpy as np
import pytest
import torch

import hogwild
from envs.plans import LEFT, follow, one_episode, room
from hogwild.networks import sketch
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.planning.sketch import HEADING, PLAN_EVERY
from hogwild_envs.tasks.pointnav import BASELINES, PointNavEnv, PointNavEpisodes, sample_episodes
from hogwild_envs.tasks.pointnav.sketch_sensor import Sketcher


def bearings(route):
    return np.arctan2(route[1:-1:2], route[:-1:2])


def test_the_route_is_straight_until_a_wall_has_been_seen_and_then_remembers_it():
    run = one_episode(room(walls=[(4, 2, 4, 6)]), (1, 3), math.pi / 2, (7, 3), sensors="scan+sketch")
    first = run.reset()["route"][0]
    assert bearings(first) == pytest.approx(-math.pi / 2, abs=0.01)
    assert math.exp(first[-1] + 2) - 1 == pytest.approx(6, abs=0.2)
    later = follow(run, [LEFT] * 36 * 2)["route"]
    assert bearings(later)[3] + math.pi / 2 < -0.25 and later[-1] > first[-1] + 0.05  # past the wall's end


@pytest.mark.parametrize("settings", [{"actuation_noise": 0.2}, {"goal_noise_m": 0.1}])
def test_it_keeps_its_heading_from_the_goal_or_else_from_its_turns(settings):
    run = one_episode(room(), (1, 3), 0, (7, 3), sensors="scan+sketch", **settings)
    before = run.task.sketcher.sketches.notes[0, HEADING]
    follow(run, [LEFT] * 50)
    turned = run.task.sketcher.sketches.notes[0, HEADING] - before
    assert math.remainder(turned - run.poses()[0, 2], math.tau) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("sensor", "settings"),
    [("scan", {}), ("lidar", {"depth_noise": 0.05, "goal_noise_m": 0.05, "min_episode_m": 25})],
)
def test_the_twin_in_tensors_gives_the_same_route_and_state(sensor, settings):
    library, config = (
        open_scenes("generated:untidy-val:6"),
        SimConfig(max_steps=4 * PLAN_EVERY + 2, **settings),
    )
    run = PointNavEpisodes(
        library, sample_episodes(library, 3, config=config), sensors=f"{sensor}+sketch", config=config
    )
    policy, sketcher = BASELINES["oracle"](run), run.task.sketcher
    observation, state = run.reset(), torch.zeros(3, sketch.STATE_SIZE)
    policy.initial_state(3)
    while not run.done.any():
        inputs = (torch.from_numpy(observation[name]) for name in sketcher.inputs)
        route, state = sketch.updated(sketcher.sketches, state, *inputs)
        np.testing.assert_allclose(state, sketcher.state(), atol=1e-5)
        np.testing.assert_allclose(route, observation["route"], atol=1e-5)
        observation, _ = run.step(policy.choose(observation, None))
    assert state[0, 0] > 2 * PLAN_EVERY


def test_any_readings_give_a_route_within_its_bounds():
    random, sketcher = np.random.default_rng(0), Sketcher(50, ["scan"], SimConfig())
    for _ in range(20):
        observation = {
            "scan": random.choice([0, 1e-9, 0.1, 1, 5, 10, math.inf, math.nan, -1], (50, 32)),
            "goal": np.c_[random.choice([0, 0.1, 3, 40, 1e5], 50), random.uniform(-4, 4, 50)],
            "previous_action": np.eye(4)[random.integers(4, size=50)],
        }
        route = np.zeros((50, 9), np.float32)
        sketcher.update(
            {name: np.float32(values) for name, values in observation.items()}, np.ones(50, bool), route
        )
        assert (abs(route[:, :-1]) <= 1 + 1e-6).all() and (route[:, -1] >= -2).all() and (route < 20).all()


@pytest.mark.parametrize(
    "settings", [{"sensors": "depth+sketch"}, {"sensors": "scan+sketch", "control": "velocity"}]
)
def test_a_sketch_needs_ranges_and_steps(settings):
    with pytest.raises(InputError, match="needs scan or lidar"):
        PointNavEnv("generated:val:1", **settings)


def test_a_loaded_model_works_out_the_route_that_the_environment_showed_in_training(opinionated):
    model = hogwild.load_model(opinionated())
    run = one_episode(room(walls=[(4, 2, 4, 6)]), (1, 3), 0, (7, 3), sensors="scan+sketch")
    observation, state, inner_state = run.reset(), torch.zeros(1, model.state_size), torch.zeros(1, 64)
    for action in [1, 1, 2, 1, 3, 3] * 3:
        tensors = {name: torch.from_numpy(values) for name, values in observation.items()}
        expected, _, inner_state = model.model(tensors, inner_state)
        del tensors["route"]
        found, _, state = model(tensors, state)
        assert torch.equal(found, expected)
        observation, _ = run.step([action])
    with pytest.raises(InputError, match="Begin an episode with zeros"):
        model(tensors, torch.full_like(state, 1e4))
    with pytest.raises(InputError, match=f"64 columns; give it {model.state_size}"):
        model(tensors, inner_state)
