"""The forward model's reward, its features, and its life in a run."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import hogwild
from algorithms.rewards.workers import HOUSES
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.algorithms.rewards.curiosity import Curiosity, ForwardModel, SensorSummary
from hogwild.export.onnx_file import write_onnx
from hogwild.networks.distributions import Categorical
from hogwild.networks.spaces import Spaces

TWO = Discrete(2)


def on_a_line(places, actions, ended):
    """Curiosity about one agent that observes its place, and that agent's rollout."""
    model = ForwardModel(SensorSummary(Spaces.of(Box(-9, 9, (1,)), TWO)), 2, width=16, blocks=1)
    ended = np.array(ended, bool)[:, None]
    rollout = RolloutBuffer(
        observations={"observation": np.float32(places)[:, None, None]},
        choices=np.array(actions)[:, None, None],
        rewards=np.zeros(ended.shape, np.float32),
        terminated=ended & (np.arange(len(ended)) % 2 == 0)[:, None],
        truncated=ended & (np.arange(len(ended)) % 2 == 1)[:, None],
        valid=np.ones_like(ended),
    )
    return model, Curiosity(model, Categorical(TWO), lambda: None), rollout


def test_the_action_that_led_to_a_surprise_is_rewarded_but_not_across_an_episodes_end():
    """A new model expects no change."""
    _, curiosity, rollout = on_a_line([0, 0, 3, 8, 1, 3], [0, 1, 0, 1, 0], [0, 0, 1, 1, 0])
    assert curiosity.rewards(rollout).ravel().tolist() == [0, 9, 0, 0, 4]


def test_what_an_action_always_does_soon_earns_nothing():
    torch.manual_seed(0)
    model, curiosity, rollout = on_a_line([0, 1, 0, -1, 0, 1], [1, 0, 0, 1, 1], [0] * 5)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        rewarded = curiosity.rewards(rollout)
        optimizer.zero_grad()
        curiosity.fit()
        optimizer.step()
    assert rewarded.max() < 0.01
    rollout.choices[0] = 0  # the place is known, but this action never led there
    assert curiosity.rewards(rollout)[0, 0] > 3


def test_a_maps_features_follow_its_frontier_and_not_the_heading():
    box = Box(0, 255, (16, 16, 2), np.uint8)
    summary = SensorSummary(Spaces.of(Dict(map_fine=box, scan=Box(0, 10, (8,))), TWO))
    room = torch.zeros(1, 16, 16, 2, dtype=torch.uint8)
    room[0, 3:10, 4:12] = 128  # walls, in pixels that are half free
    room[0, 4:9, 5:11] = torch.tensor([255, 0])
    assert not summary({"map_fine": room}).any()
    room[0, 3, 6:9, 1] = 0  # a door
    features = summary({"map_fine": room})
    assert features.square().sum() > 0.1
    torch.testing.assert_close(summary({"map_fine": room.rot90(1, (1, 2))}), features)
    assert not list(summary.parameters())  # so nothing can make them collapse


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("scan", Box(0, 10, (8,))),
        ("depth", Box(0, 1, (12, 16, 1))),
        ("semantic", Box(0, 99, (12, 16, 2), np.int16)),
        ("observation", Box(0, 255, (3, 12, 16), np.uint8)),
        ("observation", Box(0, 255, (12, 16), np.uint8)),
    ],
)
def test_each_kind_of_view_has_few_features_that_tell_views_apart(name, space):
    spaces = Spaces.of(Dict({name: space}), TWO)
    space.seed(0)
    views = np.stack([space.sample(), space.sample()]).astype(spaces.observation[name].dtype)
    summary = SensorSummary(spaces)
    features = summary({name: torch.from_numpy(views)})
    assert features.shape == (2, summary.size) and summary.size <= 48
    assert not torch.allclose(*features)


def checkpoint(run):
    return torch.load(run / "checkpoints/latest.pt", weights_only=True)


@pytest.mark.slow
def test_workers_share_one_forward_model_and_it_is_saved_and_resumed(tmp_path):
    settings = {"task": "Pendulum-v1", "reward": "curiosity", "mode": "train", "run_dir": tmp_path}
    settings |= {"envs_per_worker": 8, "a3c": {"rollout_steps": 16}}
    hogwild.train(**settings, steps=4000, num_processes=2, max_active=2)
    first = checkpoint(tmp_path)
    assert first["model"]["curiosity.last.weight"].any()  # it starts as zeros
    hogwild.train(**settings, steps=8000, num_processes=0)
    second = checkpoint(tmp_path)
    for saved in (first, second):
        assert saved["optimizer"]["curiosity"]["steps"] == saved["counters"]["env_steps"] / (16 * 8)
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert {"reward/curiosity", "curiosity/gradient_norm", "gradient_norm", "staleness"} <= set(last)


@pytest.mark.slow
def test_a_curious_policy_is_scored_exported_loaded_and_trained_on_without_curiosity(tmp_path):
    small = {"scenes": HOUSES, "steps": 1, "num_processes": 0, "mode": "train", "envs_per_worker": 4}
    first, second, third = (tmp_path / name for name in "abc")
    hogwild.train(**small, algo="ppo", reward="curiosity", reward_scale=0.1, run_dir=first)
    assert hogwild.evaluate(checkpoint=first, scenes=HOUSES, episodes=2, num_processes=0)["episodes"] == 2
    assert b"curiosity." not in write_onnx(first)[0].read_bytes()
    observation, _ = gymnasium.make("hogwild_envs:PointNav-v0", scenes=HOUSES).reset(seed=0)
    assert hogwild.load_policy(first).act(observation) in range(4)

    hogwild.train(**small, checkpoint=first, lr=1e-9, run_dir=second)
    hogwild.train(**small, checkpoint=second, lr=1e-9, reward="curiosity", run_dir=third)
    weights = [checkpoint(run)["model"] for run in (first, second, third)]
    assert ["curiosity.last.bias" in found for found in weights] == [True, False, True]
    torch.testing.assert_close(weights[2]["core.weight_hh"], weights[0]["core.weight_hh"])
