"""A user's `AlgorithmSpec`: examples/own_off_policy.py, copied to a folder of the user's and run there."""

import dataclasses
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import hogwild
from hogwild.cli.main import main

ROOT = Path(__file__).parents[3]
ALGO, TASK = "my_dqn:SPEC", "algorithms.toy_envs:Patience-v0"
STARTS = np.float32([[-1, -1], [1, -1]])  # the first observation, with each cue
TRAIN = ["train", "--algo", ALGO, "--task", TASK, "--eval-episodes", 10, "--replay.seed-steps", 200]
QUICK = {"algo": ALGO, "task": TASK, "num_processes": 0, "eval_episodes": 10, "replay": {"seed_steps": 200}}


def command(folder, *words):
    """The standard output of `hogwild`, in a process of its own."""
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-P", "-m", "hogwild", *map(str, words)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    shutil.copy(ROOT / "examples/own_off_policy.py", folder / "my_dqn.py")
    return folder


@pytest.fixture
def my_dqn(folder, monkeypatch):
    """The module, imported here as from the user's folder."""
    monkeypatch.syspath_prepend(folder)
    yield __import__("my_dqn")
    del sys.modules["my_dqn"]


@pytest.fixture(scope="module")
def run(folder):
    flags = ["--mine.gamma", 0.9, "--steps", 6000, "--num-processes", 2, "--replay.keep"]
    command(folder, *TRAIN, *flags, "--run-dir", "run")
    return folder / "run"


def q_values(network):
    """Of the first step, for repeating the cue and for stopping."""
    q = network({"observation": torch.from_numpy(STARTS)})
    return [q.diagonal().mean().item(), q.flip(1).diagonal().mean().item()]


@pytest.mark.slow
def test_two_workers_learn_to_wait_and_what_that_is_worth(run, my_dqn):
    summary, model = json.loads((run / "summary.json").read_text()), hogwild.load_model(run)
    assert summary["eval"]["return"] == 4 and summary["worker_restarts"] == 0
    for network in (model.online, model.target):
        assert q_values(network) == pytest.approx([4 * 0.9**2, 1], abs=0.15)


@pytest.mark.slow
def test_its_own_setting_changes_the_answer(my_dqn, tmp_path):
    summary = hogwild.train(**QUICK, mine={"gamma": 0.3}, steps=4000, run_dir=tmp_path)
    assert summary["eval"]["return"] == 1
    assert q_values(hogwild.load_model(tmp_path).online) == pytest.approx([4 * 0.3**2, 1], abs=0.15)


@pytest.mark.slow
def test_its_settings_are_stored_with_the_run(run):
    stored = tomllib.loads((run / "config.toml").read_text())
    assert stored["algo"] == ALGO and stored["mine"] == {"gamma": 0.9, "epsilon": 0.1, "target_period": 25}


@pytest.mark.slow
def test_it_resumes_with_its_settings_and_its_replay(run, my_dqn, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hogwild")
    again, before = shutil.copytree(run, tmp_path / "run"), json.loads((run / "summary.json").read_text())
    steps = before["env_steps"]
    after = hogwild.train(run_dir=again, steps=steps + 32, num_processes=0, mine={"epsilon": 0.2})
    assert f"Restored {steps:,} steps of replay" in caplog.text
    assert after["updates"] > before["updates"] and after["eval"]["return"] == 4
    stored = tomllib.loads((again / "config.toml").read_text())["mine"]
    assert (stored["gamma"], stored["epsilon"]) == (0.9, 0.2)


@pytest.mark.slow
def test_a_resume_refuses_to_change_a_setting_that_is_not_resumable(run, my_dqn):
    with pytest.raises(hogwild.InputError, match=r"--mine.gamma was 0.9 and is now 0.5"):
        hogwild.train(run_dir=run, steps=10_000, mine={"gamma": 0.5})


@pytest.mark.slow
def test_it_is_scored_by_a_new_process(folder, run):
    scores = command(folder, "eval", "--checkpoint", run, "--episodes", 10, "--num-processes", 0, "--json")
    assert json.loads(scores)["return"] == 4


@pytest.mark.slow
def test_it_is_reported_exported_and_loaded(run, my_dqn, tmp_path):
    (run / "report.html").unlink()
    main(["report", str(run)])
    assert re.search(r"gamma.{0,40}0\.9\b", (run / "report.html").read_text())
    main(["export", str(run)])
    logits = onnxruntime.InferenceSession(run / "policy.onnx").run(None, {"observation": STARTS})[0]
    assert logits.argmax(1).tolist() == [hogwild.load_policy(run).act(seen) for seen in STARTS] == [0, 1]


@pytest.mark.slow
def test_a_checkpoint_brings_its_algorithm_to_a_new_run(run, my_dqn, tmp_path):
    summary = hogwild.train(checkpoint=run, task=TASK, steps=1, num_processes=0, run_dir=tmp_path)
    assert summary["eval"]["return"] == 4


@pytest.mark.slow
def test_code_inside_the_run_folder_is_imported_only_on_trust(folder, run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "copy")
    shutil.copy(folder / "my_dqn.py", copy)
    monkeypatch.syspath_prepend(copy)
    with pytest.raises(hogwild.InputError, match="--trust-code"):
        hogwild.evaluate(copy, episodes=2, num_processes=0)
    assert hogwild.evaluate(copy, episodes=2, num_processes=0, trust_code=True)["return"] == 4
    del sys.modules["my_dqn"]


def test_its_flags_are_in_the_help_and_in_the_printed_config(my_dqn, capsys):
    main([*map(str, TRAIN), "--mine.gamma", "0.5", "--print-config"])
    printed = tomllib.loads(capsys.readouterr().out)
    assert (printed["mine"]["gamma"], printed["lr"]) == (0.5, 2e-3)
    main(["train", "--algo", ALGO, "--task", TASK, "--help", "mine"])
    assert "--mine.target-period 25" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mine": {"gamma": 2}}, "mine.gamma is 2"),
        ({"mine": {"gama": 0.9}}, "Did you mean '.*gamma'"),
        ({"dqn": {"gamma": 0.9}}, "--dqn.gamma has no effect"),
        ({"algo": "dqn", "mine": {"gamma": 0.9}}, "mine"),
        ({"model": "gru"}, "no --model gru"),
        ({"task": "Pendulum-v1"}, "chooses one of a few actions"),
    ],
)
def test_bad_settings_are_refused_as_a_built_in_algorithms_are(my_dqn, tmp_path, settings, message):
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(QUICK | settings, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def never_yields(self):
    pass


def yields_a_count(self):
    yield 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("update", "message"),
    [(never_yields, "QLearner.update never yields"), (yields_a_count, "yielded 8; .* groups: q")],
)
def test_a_mistaken_update_is_explained(my_dqn, tmp_path, monkeypatch, update, message):
    monkeypatch.setattr(my_dqn.QLearner, "update", update)
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(QUICK, steps=400, run_dir=tmp_path)


def test_a_spec_without_the_replays_section_is_explained(my_dqn, tmp_path):
    my_dqn.SPEC = dataclasses.replace(my_dqn.SPEC, sections=(my_dqn.MyConfig,))
    with pytest.raises(hogwild.InputError, match=r"reads ReplayConfig\. Add that"):
        hogwild.train(algo=ALGO, task=TASK, num_processes=0, run_dir=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@dataclass(frozen=True, kw_only=True)", "", "Put @dataclass"),
        ('section = "mine"', "", "MyConfig.section is ''"),
        ('section = "mine"', 'section = "dqn"', "MyConfig.section is 'dqn'"),
        ("SPEC =", "OTHER =", "no such AlgorithmSpec"),
    ],
)
def test_a_slip_in_the_module_is_explained(folder, tmp_path, monkeypatch, old, new, message):
    (tmp_path / "slipped.py").write_text((folder / "my_dqn.py").read_text().replace(old, new))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(hogwild.InputError, match=message):
        hogwild.train(QUICK | {"algo": "slipped:SPEC"}, run_dir=tmp_path / "run")
    del sys.modules["slipped"]
