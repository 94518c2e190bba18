"""Whole runs of PPO on problems whose answers are known."""

import json

import pytest

import hogwild

TOYS = "algorithms.toy_envs"
QUICK = {"algo": "ppo", "num_processes": 0, "lr": 0.01, "optimizer": {"kind": "adam", "beta1": 0.5}}


def logged(run, name):
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row[name] for row in rows if name in row]


@pytest.mark.slow
@pytest.mark.parametrize(("quiz", "steps"), [("Continuous", 8000), ("Several", 1500), ("Nested", 2000)])
def test_each_kind_of_action_is_learned(quiz, steps, tmp_path):
    ppo = {"rollout_steps": 8, "epochs": 3}
    gentler = QUICK | {"lr": 3e-3} if quiz == "Nested" else QUICK  # its image would saturate the first layer
    summary = hogwild.train(task=f"{TOYS}:{quiz}Quiz-v0", steps=steps, ppo=ppo, run_dir=tmp_path, **gentler)
    assert summary["eval"]["return"] > 0.85


@pytest.mark.slow
def test_a_cue_is_recalled_across_rollouts(tmp_path):
    """Episodes last four steps and rollouts six, so every third episode straddles two."""
    ppo = {"rollout_steps": 6, "epochs": 2}
    summary = hogwild.train(
        task=f"{TOYS}:Recall-v0", model="gru", steps=5000, ppo=ppo, run_dir=tmp_path, **QUICK
    )
    assert summary["eval"]["return"] == 1


@pytest.mark.slow
def test_it_learns_while_other_workers_move_the_weights_between_its_epochs(tmp_path):
    summary = hogwild.train(
        task=f"{TOYS}:Recall-v0",
        model="gru",
        steps=60_000,
        ppo={"rollout_steps": 8, "epochs": 8, "max_kl": 0.02},
        max_active=4,
        gradients_per_step=1,
        log_seconds=1000,  # means over the whole run, however slow the machine
        eval_seconds=1000,
        run_dir=tmp_path,
        **QUICK | {"num_processes": 4, "lr": 0.001},  # at five times this, the policy sometimes collapses
    )
    assert summary["eval"]["return"] == 1
    assert summary["staleness_mean"] > 0
    assert 1 <= min(logged(tmp_path, "epochs")) < 8
    assert 0 < max(logged(tmp_path, "kl")) < 0.2 and 0 < max(logged(tmp_path, "clip_fraction")) < 0.6


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"clip": 0}, {"max_kl": -1}, {"gamma": 2}], ids=str)
def test_settings_out_of_range_are_named(setting):
    with pytest.raises(hogwild.InputError, match=f"ppo.{next(iter(setting))} is"):
        hogwild.TrainConfig(ppo=setting)
