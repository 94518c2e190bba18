"""Environments as people have them: arguments, wrappers, functions, masks, infos and breaches."""

import functools
import subprocess
import sys
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

import hogwild
from cli.commands import command
from hogwild.metrics.collector import read_metrics
from hogwild.runs.folder import read_episode_table
from hogwild.tasks.gymnasium import probe
from tasks.awkward_envs import Cue, Masked, MaskedPair, Pendulum, make_cue

pytestmark = pytest.mark.slow

ID = "tasks.awkward_envs:Awkward{}-v0".format
BRIEF = {"steps": 64, "envs_per_worker": 2, "eval_episodes": 2, "ppo": {"rollout_steps": 16}}
REPLAY = {"steps": 400, "replay": {"seed_steps": 100}}


def test_arguments_arrive_as_they_were_given_and_are_stored(train_awkward):
    given = {"a": None, "b": (1, 2), "c": [1.0, "x"], "d": {"e": 2.0}, "f": Path("m.txt"), "g": {3: 4}}
    run = train_awkward("NeedsArgument", {"expected": repr(given), **given}, **BRIEF)["run_dir"]
    assert hogwild.evaluate(run, episodes=2, num_processes=1)["episodes"] == 2
    assert hogwild.train(f"{run}/config.toml", run_dir=f"{run}-again")["status"] == "finished"


def test_arguments_as_flags_add_to_those_of_a_file(capfd, tmp_path):
    (tmp_path / "a.toml").write_text('task = "FrozenLake-v1"\n[env.kwargs]\nmap_name = "8x8"\n')
    flags = ["--config", tmp_path / "a.toml", "--env.kwargs", "is_slippery=false", "success_rate=1e-1"]
    status, out, _ = command(capfd, "train", *flags, "--print-config")
    assert status == 0
    assert tomllib.loads(out)["env"]["kwargs"] == {
        "map_name": "8x8",
        "is_slippery": False,
        "success_rate": 0.1,
    }


def test_scoring_may_change_an_argument_and_keeps_the_others(train_awkward):
    run = train_awkward("Cue", {"offset": 100.0, "prize": 2.0})["run_dir"]
    assert hogwild.evaluate(run, num_processes=0, episodes=5, env={"kwargs": {"prize": 3.0}})["return"] == 30


@pytest.mark.parametrize(
    "task",
    [make_cue, Pendulum, functools.partial(make_cue, 1.0), lambda: Cue()],
    ids=["function", "class", "partial", "lambda"],
)
def test_a_function_is_a_task(train_awkward, task):
    summary = train_awkward(task, num_processes=1)
    assert summary["eval"]["return"] == 10
    assert hogwild.evaluate(summary["run_dir"], episodes=3, num_processes=0)["return"] == 10


def test_a_lambdas_run_loads_anywhere_and_resumes_when_it_is_given_again(train_awkward):
    run = train_awkward(lambda: Cue(), **BRIEF)["run_dir"]
    assert train_awkward(lambda: Cue(), **BRIEF | {"steps": 128}, run_dir=run)["resumed_from_step"] == 64
    code = f"import hogwild; print(hogwild.load_policy({run!r}).act([1.0])); hogwild.evaluate({run!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() in ("0", "1") and "Give it again from Python" in done.stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "os:mkdir"},
        {"env": {"wrappers": ["os:mkdir"]}},
        {"task": "hogwild_envs.files:make_writable_folder"},
    ],
)
def test_a_strangers_checkpoint_cannot_call_installed_functions(train_awkward, tmp_path, settings):
    path = Path(train_awkward("Cue", **BRIEF)["run_dir"], "checkpoints/latest.pt")
    content = torch.load(path)
    content["config"] |= {"env": {"kwargs": {"path": str(tmp_path / "made")}}} | settings
    torch.save(content, path)
    with pytest.raises(hogwild.InputError, match="has no"):
        hogwild.evaluate(path, num_processes=0)
    assert not (tmp_path / "made").exists()


def test_a_function_that_is_bound_to_other_values_does_not_resume_a_run(train_awkward):
    def paying(prize):
        return lambda: Cue(prize=prize)

    for make in (paying, lambda prize: functools.partial(make_cue, prize=prize)):
        run = train_awkward(make(1.0), **BRIEF)["run_dir"]
        with pytest.raises(hogwild.InputError, match="other settings"):
            train_awkward(make(7.0), **BRIEF, run_dir=run)


def test_a_function_must_make_a_new_environment_each_time(train_awkward):
    env = Cue()
    with pytest.raises(hogwild.InputError, match="same environment twice"):
        train_awkward(lambda: env, **BRIEF)


def test_wrappers_apply_in_order_with_their_arguments(train_awkward):
    wrappers = [
        "gymnasium.wrappers:TimeLimit(max_episode_steps=4)",
        lambda env: gymnasium.wrappers.FrameStackObservation(env, 3),
    ]
    summary = train_awkward("Cue", env={"wrappers": wrappers}, **BRIEF)
    assert summary["eval"]["steps"] == 4
    assert hogwild.load_policy(summary["run_dir"]).description["inputs"]["observation"]["shape"] == [
        "batch",
        3,
        1,
    ]


def test_minigrid_trains_with_a_stock_wrapper(capfd, tmp_path):
    pytest.importorskip("minigrid")
    flags = ["train", "--task", "minigrid:MiniGrid-Empty-5x5-v0", "--algo", "ppo", "--num-processes", 0]
    status, _, error = command(capfd, *flags, "--run-dir", tmp_path)
    assert status == 2 and (cure := "--env.wrappers minigrid.wrappers:ImgObsWrapper") in error
    assert command(capfd, *flags, *cure.split(), "--steps", "12k", "--run-dir", tmp_path)[0] == 0
    assert read_metrics(tmp_path / "metrics.jsonl")[-1]["eval/return"] > 0.9


@pytest.mark.parametrize("where", ["observation", "info", "method"])
def test_masks_are_obeyed_in_training_scoring_loading_and_export(train_awkward, where):
    summary = train_awkward("Masked", {"where": where}, steps=8000)
    assert summary["eval"]["return"] > 9
    random = {"policy": "random", "task": ID("Masked"), "env": {"kwargs": {"where": where}}}
    assert hogwild.evaluate(random, num_processes=0)["return"] == pytest.approx(5, abs=1)

    env, policy = Masked(where), hogwild.load_policy(summary["run_dir"], greedy=False, seed=0)
    session = onnxruntime.InferenceSession(hogwild.export_policy(summary["run_dir"]))
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        assert env.mask[policy.act(observation, None if where == "observation" else env.mask)]
        inputs = {
            node.name: np.float32([env.mask if "mask" in node.name else env.prizes])
            for node in session.get_inputs()
        }
        assert session.run(None, inputs)[0][0] @ env.mask == pytest.approx(1)
    if where != "observation":
        with pytest.raises(hogwild.InputError, match="trained with an action mask"):
            policy.act(observation)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a3c", "model": "gru", "steps": 1000},
        {"algo": "ppo", "model": "lstm", "steps": 1000},
        {"algo": "ppo", "model": "algorithms.toy_envs:OwnModel", "steps": 1000},
        {"algo": "dqn", **REPLAY},
        {"algo": "rainbow", **REPLAY},
        {"algo": "efficientzero", **REPLAY},
        {"algo": "efficientzero", "efficientzero": {"search": "puct", "simulations": 8}, **REPLAY},
    ],
    ids=str,
)
def test_no_algorithm_takes_an_illegal_action(train_awkward, settings):
    summary = train_awkward("Masked", {"where": "info"}, **settings)
    assert (
        summary["updates"] and summary["eval"]["episodes"] == 20 and not any(summary["non_finite"].values())
    )


def test_a_target_values_only_legal_actions(train_awkward):
    run = train_awkward("Masked", algo="dqn", dqn={"gamma": 0.5}, steps=4000)["run_dir"]
    assert read_metrics(Path(run, "metrics.jsonl"))[-1]["value_max"] < 2.5  # 1 + ½ + ¼ + ...


def test_each_part_of_an_action_has_its_mask(train_awkward):
    summary = train_awkward("MaskedPair", **BRIEF)
    assert summary["eval"]["return"] == 10
    policy, (observation, _) = hogwild.load_policy(summary["run_dir"]), MaskedPair().reset(seed=0)
    for mask in (([0, 1], [0, 0, 1]), [[0, 1], [0, 0, 1]], [0, 1, 0, 0, 1]):
        assert policy.act(observation, mask).tolist() == [1, 2]
    for mask in ([], [[1, [0]], [1]], [1, 2]):
        with pytest.raises(hogwild.InputError, match="action_mask"):
            policy.act(observation, mask)


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP", "DISABLED"])
def test_an_environment_that_is_a_batch_has_masks_too(train_awkward, mode):
    assert train_awkward("Batch", {"mode": mode}, **BRIEF)["eval"]["steps"] == 7


def test_masks_can_be_switched_off(train_awkward):
    with pytest.raises(AssertionError, match="is illegal"):
        train_awkward("Masked", env={"action_masks": False}, **BRIEF)


def test_numbers_in_info_become_metrics(train_awkward):
    summary = train_awkward("Chatty", steps=2000)
    wanted = {"tick": 10, "midway": 3, "is_success": 1, "info/steps": 7, "parts/a": 0.5}
    assert set(summary["eval"]["ci95"]) == {"return", "steps", *wanted}
    assert {name: summary["eval"][name] for name in wanted} == wanted and summary["eval"]["steps"] == 10
    run = Path(summary["run_dir"])
    last = read_metrics(run / "metrics.jsonl")[-1]
    assert (last["episode/tick"], last["episode/midway"], last["episode/is_success"]) == (10, 3, 1)
    assert last["eval/is_success"] == 1 and last["info/tick"] == pytest.approx(5.5, abs=0.2)
    assert read_episode_table(run / "episodes.csv")[0]["info/is_success"] == "1.0"
    assert "Is success" in (run / "report.html").read_text()


@pytest.mark.parametrize("processes", [None, 0])
def test_a_simulator_that_allows_one_instance_is_trained_and_scored(train_awkward, tmp_path, processes):
    kwargs = {"lock": str(lock := tmp_path / "lock")}
    summary = train_awkward("OneClient", kwargs, num_processes=processes, steps=1000, eval_seconds=0.1)
    assert (summary["eval"]["return"], summary["worker_restarts"], summary["evaluator_restarts"]) == (
        10,
        0,
        0,
    )
    lock.write_text("")
    assert hogwild.evaluate(summary["run_dir"], episodes=25)["episodes"] == 25
    assert lock.read_text().count("opened") == 2  # for its spaces, and for all the episodes
    random = {"policy": "random", "task": ID("OneClient"), "env": {"kwargs": kwargs}}
    assert hogwild.evaluate(random, episodes=12)["episodes"] == 12


def test_a_second_instance_that_waits_for_ever_is_noticed(train_awkward, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 0.2)
    summary = train_awkward("OneClient", {"lock": str(tmp_path / "lock"), "waits": True}, steps=64)
    assert summary["eval"]["episodes"] == 20 and "had not opened" in caplog.text


@pytest.mark.parametrize(
    ("name", "arguments", "expected", "came"),
    [
        ("Broken", ["method=reset", "fault=no info"], "reset() to return 2 values", "shape (1,)"),
        ("Broken", ["method=step", "fault=four values"], "step() to return 5 values", "4 values"),
        ("Broken", ["method=reset", "fault=wrong shape"], "shape (1,)", "shape (3,)"),
        ("Broken", ["method=step", "fault=wrong shape"], "shape (1,)", "shape (3,)"),
        ("Broken", ["method=step", "fault=no observation"], "the observation to be in Box", "None"),
        ("Broken", ["method=step", "fault=two rewards"], "one number as reward", "shape (2,)"),
        ("Broken", ["method=step", "fault=no reward"], "one number as reward", "None"),
        ("Broken", ["method=step", "fault=info is none"], "a dict as its info", "None"),
        ("Broken", ["method=step", "fault=flags"], "one bool as terminated", "2 values"),
        ("Broken", ["method=step", "fault=ragged reward"], "one number as reward", "2 values"),
        ("Fractions", [], "uint8", "float32"),
        ("Masked", ["where=reset only"], "after every reset() and step()", "missing"),
        ("NoSeed", [], "seed=None, options=None", "reset()"),
        ("OutOfRange", [], "Discrete(2, start=1)", "got 0"),
        ("Masked", ["where=info", "entries=5"], "6 entries", "has 5"),
        ("Masked", ["entries=7"], "6 entries", "has 7"),
        ("Masked", ["where=steps only"], "in the info of reset()", "that of step()"),
        ("NeedsArgument", [], "--env.kwargs", "'expected'"),
        ("Cue", ["size=3"], "--env.kwargs", "'size'"),
    ],
)
def test_a_breach_exits_2_with_what_was_expected_and_what_came(
    capfd, tmp_path, name, arguments, expected, came
):
    flags = ["--task", ID(name), "--env.kwargs", *arguments, "--num-processes", 0, "--run-dir", tmp_path]
    if "where=steps only" in arguments:
        flags += ["--env.wrappers", f"{__name__}:AnyAction"]
    status, _, error = command(capfd, "train", *flags)
    assert status == 2 and expected in error and came in error and "Traceback" not in error


class AnyAction(gymnasium.ActionWrapper):
    def action(self, action):
        return self.unwrapped.mask.argmax()


def test_lone_numbers_may_come_as_arrays(train_awkward):
    assert train_awkward("Broken", {"method": "step", "fault": "arrays"})["eval"]["return"] == 10


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("gymnasium.wrappers:TimeLimit", "max_episode_steps.*Write arguments"),
        ("gymnasium.wrappers.vector:ClipReward", "wrong kind of wrapper"),
        ("gymnasium.wrappers:Nothing", "has no wrapper called 'Nothing'"),
        ("gymnasium.wrappers:TimeLimit(max_episode_steps=exit())", "plain values"),
        ("TimeLimit", "module:Class"),
    ],
)
def test_a_wrong_wrapper_is_explained(train_awkward, wrapper, words):
    with pytest.raises(hogwild.InputError, match=words):
        train_awkward("Cue", env={"wrappers": [wrapper]})


def test_a_partial_of_an_environment_class_is_a_task_with_its_arguments():
    task = functools.partial(CartPoleEnv, sutton_barto_reward=True)  # 0 a step, and -1 for the fall
    assert hogwild.evaluate(policy="random", task=task, episodes=2, num_processes=0)["return"] == -1
