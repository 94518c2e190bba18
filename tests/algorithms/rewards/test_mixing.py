"""Names, weights and the blend with a task's own reward."""

import json

import numpy as np
import pytest

import hogwild
from algorithms.rewards.workers import HOUSES, rewarded
from hogwild.algorithms.rewards.config import REWARDS, RewardConfig, reward_weights

LEFT, SLACK = 2, -0.01
SMALL = {"scenes": HOUSES, "envs_per_worker": 3, "a3c": {"rollout_steps": 3}, "sim": {"max_steps": 4}}


def test_terms_are_weighed_and_blended_and_start_again_with_each_episode():
    """Turning on the spot, the agent counts its cell on arrival and at each step."""
    rollouts, means = rewarded(2, always=LEFT, reward=["novelty=2"], reward_scale=0.25, **SMALL)
    novelty = np.array([2, 3, 4, 5, 2, 3]) ** -0.5
    found = np.concatenate([rollout.rewards for rollout in rollouts])
    np.testing.assert_allclose(found.T, [0.75 * SLACK + 0.25 * 2 * novelty] * 3, rtol=1e-5)
    expected = {"reward/novelty": novelty.mean(), "reward/task": SLACK, "reward/total": found.mean()}
    assert {name: means[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_a_mixture_is_the_weighted_sum_of_its_terms_and_changes_no_observation(predictor_path):
    weights = {"area": 0.5, "coverage": -2, "novelty": 0.1, "curiosity": 3, "reconstruction": 1.5}

    def rollout(*reward):
        settings = SMALL | {"a3c": {"rollout_steps": 12}, "sim": {"max_steps": 7}}
        if any(word.startswith("reconstruction") for word in reward):
            settings["reconstruction"] = {"predictor": predictor_path, "every": 2, "skip": 0}
        return rewarded(reward=reward, **settings)[0][0]

    alone = {name: rollout(name).rewards for name in weights}
    mixed, plain = rollout(*(f"{name}={weight}" for name, weight in weights.items())), rollout()
    assert all(rewards.any() for rewards in alone.values())
    np.testing.assert_allclose(mixed.rewards, sum(weights[name] * alone[name] for name in alone), atol=1e-4)
    np.testing.assert_equal(mixed.observations, plain.observations)


@pytest.mark.parametrize(
    "words",
    [["area", "novelty=0.1"], ["novelty=1e-1,area=1"], ["area + novelty = .1"], ["area+novelty=0.01e+1"]],
)
def test_every_spelling_is_the_same_setting(words):
    assert reward_weights(words) == {"area": 1, "novelty": 0.1}
    assert RewardConfig(reward=words).reward == ("area", "novelty=0.1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward": "novelity"}, "Did you mean 'novelty'"),
        ({"reward": "area=much"}, "as in area=0.5"),
        ({"reward": "area=nan"}, "give a weight"),
        ({"reward": "area area=2"}, "twice"),
        ({"reward": "area", "reward_scale": 2}, "--reward-scale is 2"),
        ({"reward_scale": 0.5}, "--reward-scale has no effect without --reward"),
        ({"reward": "area", "curiosity": {"lr": 0.1}}, "no effect without --reward curiosity"),
        ({"reward": "reconstruction"}, "hogwild concepts"),
        (
            {"reward": "reconstruction", "reconstruction": {"predictor": HOUSES}},
            "another kind of file.*hogwild concepts",
        ),
        ({"reward": "curiosity", "curiosity": {"features": "resnet18-imagenet"}}, "add rgb to --sensors"),
        ({"reward": "area", "task": "CartPole-v1"}, "only curiosity"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(settings, message, tmp_path):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(**settings, num_processes=0, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("task", "algo"), [("objectnav", "ppo"), ("explore", "a3c")])
def test_other_tasks_train_on_all_the_rewards_at_once(task, algo, predictor_path, tmp_path):
    hogwild.train(
        task=task,
        algo=algo,
        reward=REWARDS,
        reward_scale=0.5,
        reconstruction={"predictor": predictor_path, "skip": 0},
        scenes="generated:train:3",
        envs_per_worker=4,
        steps=1,
        mode="train",
        num_processes=int(task == "explore"),
        run_dir=tmp_path,
    )
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    logged = {name: value for row in rows for name, value in row.items()}
    assert all(logged[f"reward/{name}"] for name in REWARDS) and logged["gradient_norm"] > 0
