"""The units of a Gymnasium task's observations and rewards do not matter."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformReward

import hogwild
from algorithms.toy_envs import OwnModel, Patience
from hogwild.config.resolve import resolve
from hogwild.metrics.collector import read_metrics
from hogwild.runs.checkpoint import find_checkpoint
from tasks.awkward_envs import Battery, Bounds, Counting, Cue, Ray, RunningScale

pytestmark = pytest.mark.slow

QUICK = {"replay": {"seed_steps": 200}, "steps": 3000}
SETTINGS = {
    "a3c": {"steps": 12_000},
    "ppo": {},
    "dqn": QUICK | {"dqn": {"gamma": 0.5}},
    "rainbow": QUICK | {"dqn": {"gamma": 0.5}},
    "sac": QUICK | {"sac": {"gamma": 0.5}},
}


def checkpoint_of(summary):
    return find_checkpoint(Path(summary["run_dir"])).checkpoint


@pytest.mark.parametrize("prize", [1e-4, 1e5])
@pytest.mark.parametrize("algo", SETTINGS)
def test_a_task_in_any_units_is_learned_and_scored_in_them(train_awkward, algo, prize):
    units = {"offset": 3000.0, "scale": 1000.0 if prize > 1 else 0.1, "prize": prize}
    summary = train_awkward("Dial" if algo == "sac" else "Cue", units, algo=algo, **SETTINGS[algo])
    assert summary["eval"]["return"] == pytest.approx(10 * prize)
    last = read_metrics(Path(summary["run_dir"]) / "metrics.jsonl")[-1]
    assert 3 * prize < last["episode/return_mean"] <= 10.001 * prize


@pytest.mark.parametrize("factor", [1e-4, 1e5])
def test_efficientzeros_support_fits_the_task(train_awkward, factor):
    def make():
        return TransformReward(Patience(), lambda reward: factor * reward)

    summary = train_awkward(make, algo="efficientzero", efficientzero={"gamma": 0.9}, steps=2000)
    assert summary["eval"]["return"] == pytest.approx(4 * factor)
    assert read_metrics(Path(summary["run_dir"]) / "metrics.jsonl")[-1]["value/out_of_range"] == 0


def test_statistics_are_those_of_all_workers_and_go_on_after_a_resume(train_awkward, tmp_path):
    settings = {"num_processes": 2, "run_dir": tmp_path / "run", "ppo": {"gamma": 0.5}}
    for steps in (4000, 8000):
        summary = train_awkward("Cue", {"offset": 50.0, "scale": 2.0}, steps=steps, **settings)
        model = checkpoint_of(summary).model
        assert summary["env_steps"] < model["features.normaliser.count"] < 1.3 * summary["env_steps"]
        assert model["features.normaliser.mean"].item() == pytest.approx(50, abs=0.2)
        assert model["features.normaliser.variance"].item() == pytest.approx(4, abs=0.05)
        assert model["return_scale.largest"].item() == pytest.approx(2, abs=0.01)  # 1 + ½ + ¼ + ...


def test_a_loaded_model_gives_values_in_the_tasks_units(train_awkward):
    summary = train_awkward("Cue", {"prize": 1000.0}, algo="dqn", dqn={"gamma": 0.0}, lr=0.02, steps=5000)
    _, values, _ = hogwild.load_model(summary["run_dir"])(
        {"observation": torch.ones(1, 1)}, torch.zeros(1, 0)
    )
    assert values.item() == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    "kwargs", [{"high": 1, "lit": 1}, {"high": 255, "lit": 255}, {"high": 255, "lit": 2}]
)
def test_bytes_are_learned_whatever_their_bounds(train_awkward, kwargs):
    assert train_awkward("ByteGrid", kwargs)["eval"]["return"] == 10


def test_infinity_inside_the_space_is_a_reading_everywhere(train_awkward):
    summary = train_awkward("Ray", steps=10_000)
    assert summary["eval"]["return"] == 10 and not any(summary["non_finite"].values())
    policy = hogwild.load_policy(summary["run_dir"])
    assert [policy.act([reading]) for reading in (0.5, np.inf)] == [0, 1]
    with pytest.raises(hogwild.InputError, match="NaN"):
        policy.act([np.nan])
    session = onnxruntime.InferenceSession(hogwild.export_policy(summary["run_dir"]))
    assert session.run(None, {"observation": np.float32([[0.5], [np.inf]])})[0].argmax(1).tolist() == [0, 1]


def test_infinity_outside_the_space_is_still_a_fault(train_awkward):
    summary = train_awkward(lambda: Ray(high=5), steps=500, mode="train")
    assert summary["non_finite"]["observations"] > 200


def test_a_users_own_algorithm_gets_raw_numbers(train_awkward):
    train_awkward("Cue", {"offset": 3000.0, "prize": 100.0}, algo=f"{__name__}:watch", steps=64, mode="train")
    assert {"observations": {2999, 3001}, "rewards": {0, 100}} == SEEN
    config = resolve({"task": "CartPole-v1", "model": f"{OwnModel.__module__}:OwnModel"}).values
    assert not config.get("normalise.observations") and not config["normalise.returns"]


SEEN = {}


def watch(model, worker):
    for rollout in worker.rollouts(4):
        SEEN["observations"] = set(rollout.observations["observation"].flatten().tolist())
        SEEN["rewards"] = set(rollout.rewards.flatten().tolist())
        yield rollout.env_steps


def test_a_given_return_range_is_in_the_tasks_units():
    rainbow = {"task": "CartPole-v1", "algo": "rainbow"}
    assert resolve(rainbow).values["normalise.returns"]
    assert not resolve(rainbow | {"dqn.return_range": (0, 20)}).values["normalise.returns"]


@pytest.mark.parametrize("wrapper", [NormalizeObservation, RunningScale])
def test_a_normalising_wrapper_keeps_its_statistics(train_awkward, wrapper):
    settings = {"env": {"wrappers": [wrapper, Counting]}, "envs_per_worker": 4, "steps": 8000}
    summary = train_awkward("Battery", **settings)
    run = summary["run_dir"]
    assert summary["eval"]["return"] > 9.5
    assert hogwild.evaluate(run, episodes=20, num_processes=0)["return"] == summary["eval"]["return"]

    env = wrapper(Battery())
    hogwild.load_policy(run).restore_wrappers(env)
    assert (env.mean if wrapper is RunningScale else env.obs_rms.mean) == pytest.approx([43], abs=0.3)
    described = json.loads(hogwild.export_policy(run).with_suffix(".json").read_text())["wrapper_statistics"]
    assert {name.partition(".")[0] for name in described} == {wrapper.__name__}

    count = f"{wrapper.__name__}.{'n' if wrapper is RunningScale else 'obs_rms.count'}"
    resumed = train_awkward("Battery", **settings | {"steps": 9000}, run_dir=run)
    assert checkpoint_of(resumed).wrapper_state[count] > described[count] > 2000


def test_a_wrappers_tensors_and_lists_are_kept_too(train_awkward):
    summary = train_awkward("Battery", env={"wrappers": [Bounds]}, envs_per_worker=4, steps=6000)
    assert summary["eval"]["return"] > 9.5


def test_one_outlying_reward_does_not_drown_the_rest(train_awkward):
    summary = train_awkward("Outlier", algo="a3c", steps=20_000)
    assert 10 < checkpoint_of(summary).model["return_scale.largest"] < 100
    assert hogwild.evaluate(summary["run_dir"], task=Cue, num_processes=0)["return"] == 10


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_the_policy_stays_random_until_there_is_a_reward(train_awkward, algo):
    summary = train_awkward("Cue", {"prize": 0.0}, algo=algo, steps=3000)
    logits, _, _ = hogwild.load_model(summary["run_dir"])(
        {"observation": torch.ones(1, 1)}, torch.zeros(1, 0)
    )
    assert logits.softmax(1)[0].tolist() == pytest.approx([0.5, 0.5], abs=0.02)


def test_normalised_rewards_score_the_same_as_in_training(train_awkward):
    summary = train_awkward("Cue", env={"wrappers": [NormalizeReward]}, steps=12_000, eval_steps=4000)
    last = read_metrics(Path(summary["run_dir"]) / "metrics.jsonl")[-1]
    assert last["eval/return"] == pytest.approx(last["episode/return_mean"], rel=0.1)
