"""Whole runs on problems whose answers are known."""

import gymnasium
import numpy as np
import pytest
import torch

import hogwild

TOYS = "algorithms.toy_envs"
QUICK = {"num_processes": 0, "lr": 0.01, "a3c": {"rollout_steps": 4}}


def weights(run):
    return torch.load(run / "checkpoints/latest.pt", weights_only=True)["model"]


@pytest.mark.slow
@pytest.mark.parametrize("quiz", ["Vector", "Continuous", "Several", "Switches", "Image", "Nested"])
def test_each_kind_of_space_is_learned_and_its_policy_loads(quiz, tmp_path):
    task = f"{TOYS}:{quiz}Quiz-v0"
    # Clipping draws the best mean towards the bounds, until the deviation has had time to shrink.
    steps, lr = (30_000, 0.015) if quiz == "Continuous" else (4000, 0.003)
    summary = hogwild.train(task=task, steps=steps, run_dir=tmp_path, **QUICK | {"lr": lr})
    assert summary["eval"]["return"] > 0.85

    env, agent = gymnasium.make(task), hogwild.load_policy(tmp_path)
    for seed in range(4):
        agent.reset()
        assert env.step(agent.act(env.reset(seed=seed)[0]))[1] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("model", "remembers"), [("gru", True), ("lstm", True), ("mlp", False)])
def test_only_recurrent_models_recall_a_cue(model, remembers, tmp_path):
    settings = QUICK | {"a3c": {"rollout_steps": 8}, "eval_episodes": 40}
    summary = hogwild.train(task=f"{TOYS}:Recall-v0", model=model, steps=8000, run_dir=tmp_path, **settings)
    assert (summary["eval"]["return"] == 1) == remembers


@pytest.mark.slow
def test_a_users_model_trains_in_workers_with_rmsprop_and_shares_its_buffers(tmp_path):
    summary = hogwild.train(
        task=f"{TOYS}:VectorQuiz-v0",
        model=f"{TOYS}:OwnModel",
        optimizer={"kind": "rmsprop"},
        steps=6000,
        run_dir=tmp_path,
        **QUICK | {"num_processes": 2},
    )
    assert summary["eval"]["return"] == 1
    np.testing.assert_allclose(weights(tmp_path)["norm.running_mean"], 0.5, atol=0.25)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": f"{TOYS}:TextQuiz-v0"}, "observation space Text"),
        ({"task": "CartPole-v1", "model": f"{TOYS}:WrongShape"}, r"values \[B\]"),
        ({"task": "CartPole-v1", "model": "os:system"}, "no subclass of torch.nn.Module"),
        ({"task": "pip.__main__:Env-v0"}, "not a module's name"),
        ({"task": "no_such_module:Env-v0"}, "No module named"),
        ({"task": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"task": "CartPole-v1", "scenes": "generated:val"}, "--scenes has no effect"),
        ({"model": "gruu"}, "Did you mean 'gru'"),
    ],
)
def test_what_cannot_train_is_refused_before_a_folder_is_made(settings, message, tmp_path):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(**settings, num_processes=0, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_without_processes_a_seed_gives_the_same_weights(tmp_path):
    runs = {"first": (1, "train"), "again": (1, "train+eval"), "other": (2, "train")}
    for name, (seed, mode) in runs.items():
        hogwild.train(
            steps=30_000,
            seed=seed,
            mode=mode,
            num_processes=0,
            eval_episodes=4,
            eval_seconds=0.01,
            run_dir=tmp_path / name,
        )
    first, again, other = (weights(tmp_path / name) for name in runs)
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not any(torch.equal(first[name], other[name]) for name in first)


@pytest.mark.slow
def test_many_active_workers_learn_through_averaged_gradients(tmp_path):
    summary = hogwild.train(
        task=f"{TOYS}:VectorQuiz-v0",
        steps=30_000,
        max_active=8,
        run_dir=tmp_path,
        **QUICK | {"num_processes": 8},
    )
    gradients = summary["env_steps"] / (4 * 4)
    assert summary["updates"] <= gradients / 2
    assert summary["eval"]["return"] == 1
