"""A navigation task under vector wrappers keeps all that it has without them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import VectorObservationWrapper, VectorWrapper

import hogwild
from hogwild.metrics.collector import read_metrics
from hogwild.runs.folder import read_episode_table
from hogwild_driver.driver import Driver
from release.small import HOUSES, small

pytestmark = pytest.mark.slow


class Nothing(VectorWrapper):
    pass


class Everything(VectorObservationWrapper):
    """Pays 1 for each step, shows the steps so far under two names, and reports them as a metric."""

    def __init__(self, env):
        super().__init__(env)
        added = {"clock": Box(0, np.inf, (1,)), "twice": Box(0, np.inf, (2,))}
        self.single_observation_space = Dict({**env.single_observation_space, **added})

    def observations(self, observation):
        self.steps = self.unwrapped.task.batch.agents["steps"].astype(np.float32)
        return observation | {"clock": self.steps[:, None], "twice": np.stack([self.steps] * 2, 1)}

    def step(self, actions):
        observation, rewards, terminated, truncated, _ = super().step(actions)
        return observation, np.ones_like(rewards), terminated, truncated, {"ticks": self.steps}


class Undeclared(VectorObservationWrapper):
    def observations(self, observation):
        return observation | {"extra": observation["goal"]}


class OtherActions(VectorWrapper):
    single_action_space = Discrete(2)


class Ending(VectorWrapper):
    def step(self, actions):
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        return observation, rewards, terminated, ~truncated, info


def last_row(summary):
    return read_metrics(Path(summary["run_dir"], "metrics.jsonl"))[-1]


@pytest.mark.parametrize(
    ("task", "algo"),
    [
        ("pointnav", "a3c"),
        ("pointnav", "imitation"),
        ("pointnav", "sac"),
        ("objectnav", "ppo"),
        ("explore", "ppo"),
        ("robot", "a3c"),
    ],
)
def test_a_wrapper_changes_the_reward_and_adds_an_observation_and_a_metric(tmp_path, task, algo, caplog):
    steps = 400 if task == "robot" else 96
    summary = hogwild.train(small(task, algo), env={"wrappers": [Everything]}, steps=steps, run_dir=tmp_path)
    scores, row = summary["eval"], last_row(summary)
    episodes = read_episode_table(tmp_path / "episodes.csv")
    assert all(float(one["return"]) == float(one["info/ticks"]) == int(one["steps"]) for one in episodes)
    assert scores["scenes"] == HOUSES and ("coverage" if task == "explore" else "spl") in scores
    assert row["episode/return_mean"] == row["episode/length_mean"]
    assert task == "explore" or (row["episode/ticks"] == row["episode/length_mean"] and "episode/spl" in row)
    assert algo == "sac" or "(gru, fused)" in caplog.text
    assert "are missing" not in (page := (tmp_path / "report.html").read_text()) and "Ticks" in page
    assert hogwild.evaluate(tmp_path, scenes=HOUSES, episodes=3, num_processes=0)["ticks"] == scores["ticks"]
    inputs = {
        node.name for node in onnxruntime.InferenceSession(hogwild.export_policy(tmp_path)).get_inputs()
    }
    assert {"clock", "twice"} <= inputs


class Moves(VectorWrapper):
    total = 0

    def step(self, actions):
        Moves.total += np.count_nonzero(~self.unwrapped.task.batch.done)
        return self.env.step(actions)


@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_a_step_that_only_resets_is_not_counted(tmp_path, algo, monkeypatch):
    monkeypatch.setattr(Moves, "total", 0)
    settings = small("pointnav", algo) | {"mode": "train", "steps": 200}
    summary = hogwild.train(settings, env={"wrappers": [Moves]}, run_dir=tmp_path)
    assert summary["env_steps"] == Moves.total >= 200


def test_a_wrapper_that_does_nothing_changes_no_score():
    asked = {"policy": "pretrained", "scenes": HOUSES, "episodes": 12, "num_processes": 0}
    plain, wrapped = hogwild.evaluate(asked), hogwild.evaluate(asked, env={"wrappers": [Nothing]})
    assert wrapped.pop("return") == pytest.approx(plain.pop("return"))
    assert wrapped | {"ci95": None} == plain | {"ci95": None}


@pytest.mark.parametrize("robot", [None, "turtlebot3"])
def test_new_inputs_of_pretrained_weights_start_at_zero(tmp_path, robot):
    asked = {"scenes": HOUSES, "num_processes": 0, "robot": robot}
    plain = hogwild.evaluate(asked, policy="pretrained", episodes=6)
    env = {"wrappers": [Everything]}
    assert hogwild.evaluate(asked, policy="pretrained", episodes=6, env=env)["spl"] == pytest.approx(
        plain["spl"]
    )
    hogwild.train(asked, checkpoint="pretrained", env=env, steps=1, lr=1e-7, mode="train", run_dir=tmp_path)
    tuned = hogwild.load_model(tmp_path)
    tuned = tuned if robot else tuned.model
    new = [column for name in ("clock", "twice") for column in tuned.features.columns_of(name)]
    weights = tuned.encoder[0].weight.abs().amax(0)
    assert 0 < weights[new].max() < 1e-5 and (weights > 1e-3).sum() == len(weights) - 3


def test_off_policy_weights_take_new_inputs_too(tmp_path):
    hogwild.train(small("pointnav", "sac"), mode="train", run_dir=tmp_path)
    asked = {"checkpoint": tmp_path, "scenes": HOUSES, "episodes": 4, "num_processes": 0}
    plain, wrapped = hogwild.evaluate(asked), hogwild.evaluate(asked, env={"wrappers": [Everything]})
    assert wrapped["distance_to_goal"] == pytest.approx(plain["distance_to_goal"], abs=1e-4)


def test_a_robots_driver_asks_for_what_a_wrapper_added(tmp_path):
    hogwild.train(small("robot", "a3c"), env={"wrappers": [Everything]}, mode="train", run_dir=tmp_path)
    driver = Driver(hogwild.export_policy(tmp_path).parent)
    scan = SimpleNamespace(
        ranges=[2.0] * 360, angle_min=0.0, angle_increment=np.pi / 180, range_min=0.1, range_max=3.5
    )
    with pytest.raises(ValueError, match=r"set driver.added\['clock'\]"):
        driver.command(scan, (1.5, 0), (0, 0))
    driver.added.update(clock=[1.0], twice=[1.0, 1.0])
    driver.command(scan, (1.5, 0), (0, 0))
    assert driver.status == "driving"


def test_stock_wrappers_and_exploration_rewards_work_together(tmp_path):
    env = {
        "wrappers": [
            "gymnasium.wrappers.vector:NormalizeReward",
            "gymnasium.wrappers.vector:RecordEpisodeStatistics",
        ]
    }
    summary = hogwild.train(
        small("pointnav", "ppo"), env=env, reward="area", reward_scale=0.5, run_dir=tmp_path
    )
    assert summary["eval"]["episode/r"] == pytest.approx(
        summary["eval"]["return"]
    ) and "reward/area" in last_row(summary)
    assert "NormalizeReward.return_rms.var" in torch.load(tmp_path / "checkpoints/latest.pt")["wrapper_state"]


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("gymnasium.wrappers:FlattenObservation", "subclass of gymnasium.vector.VectorWrapper"),
        ("gymnasium.wrappers.vector:FlattenObservation", "keep the task's own observations"),
        (OtherActions, "keep the task's actions"),
        (Ending, "may not change when"),
        (Undeclared, "'extra' to be absent"),
    ],
)
def test_what_a_wrapper_may_not_do_is_explained(tmp_path, wrapper, words):
    with pytest.raises(hogwild.InputError, match=words):
        hogwild.train(small("pointnav", "a3c"), env={"wrappers": [wrapper]}, run_dir=tmp_path)
