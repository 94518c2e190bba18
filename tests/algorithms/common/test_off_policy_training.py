"""Whole runs, as a user makes them."""

import json
import logging
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import hogwild
from algorithms.helpers import ALGORITHMS, TICKS, Clock, ManualRun, small
from hogwild import builders
from hogwild.export.onnx_file import write_onnx
from hogwild.runs.checkpoint import CheckpointDir, read_checkpoint
from hogwild.runs.trained import load_trained
from hogwild_envs.errors import InputError
from processes.live import Live

HOUSES = str(Path(__file__).parents[3] / "data/samples/houses.h5")
NAVIGATION = {"task": "pointnav", "scenes": HOUSES, "eval_scenes": HOUSES, "sim": {"max_steps": 10}}
STAGES = (
    *("replay sampling", "device transfer", "n-step buffering", "TD errors"),
    *("priority update", "model update", "target update"),
)


@pytest.fixture
def train(tmp_path, caplog, monkeypatch):
    """Without the report, which takes longer than such a run."""
    caplog.set_level(logging.INFO, "hogwild")
    monkeypatch.setattr("hogwild.report.page.write_report_after_training", lambda *_, **__: None)

    def train(algo, folder="", **settings):
        caplog.clear()
        return hogwild.train(
            small(algo, **{"mode": "train", "steps": 80} | settings), run_dir=tmp_path / folder
        )

    return train


def restored_steps(log):
    return int(re.search(r"Restored ([\d,]+) steps of replay", log)[1].replace(",", ""))


@pytest.fixture(scope="module", params=ALGORITHMS)
def finished(request, tmp_path_factory):
    """The algorithm, folder and summary of a traced run with two worker processes."""
    run = tmp_path_factory.mktemp(request.param)
    settings = small(request.param, num_processes=2, trace=True, steps=100, replay={"keep": True})
    return request.param, run, hogwild.train(settings, run_dir=run)


@pytest.mark.slow
def test_each_stage_shows_its_time_and_memory(finished):
    _, run, _ = finished
    rows = json.loads((run / "stages.json").read_text())["stages"]
    for stage in STAGES:
        assert sum(row["wall_s"] for row in rows if row["stage"] == stage) > 0
        assert re.search(rf"workers +{stage} +\d.* [+-]\d+\.\d\b", (run / "train.log").read_text())
        assert stage in (run / "report.html").read_text()


@pytest.mark.slow
def test_evaluation_repeats_the_summarys_scores(finished):
    _, run, summary = finished
    assert summary["worker_restarts"] == 0 and summary["eval"]["return"] == TICKS
    assert hogwild.evaluate(run, episodes=2, num_processes=0) == summary["eval"]


@pytest.mark.slow
def test_python_and_onnx_act_alike(finished):
    algo, run, _ = finished
    policy, session = hogwild.load_policy(run), onnxruntime.InferenceSession(write_onnx(run)[0])
    seen = np.random.default_rng(0).normal(0, 5, (20, 2)).astype(np.float32)
    outputs, continuous = session.run(None, {"observation": seen})[0], algo in ("sac", "svg")
    actions = [policy.act(observation) for observation in seen]
    assert np.array(actions) == pytest.approx(outputs if continuous else 5 + outputs.argmax(1), abs=1e-5)
    assert all(action in Clock(continuous).action_space for action in actions)


@pytest.mark.slow
def test_a_resume_with_other_workers_has_the_replay_and_learns_at_once(finished, train, tmp_path, caplog):
    algo, run, before = finished
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    steps = before["env_steps"]
    after = train(algo, mode="train+eval", steps=steps + 6, envs_per_worker=6)
    assert after["resumed_from_step"] == restored_steps(caplog.text) == steps
    assert after["updates"] > before["updates"]
    if algo in ("sac", "svg"):
        counts = [load_trained(path).model.normaliser.normaliser.count for path in (run, tmp_path)]
        assert steps <= counts[0] <= steps + 4 and counts[1] == counts[0] + 12  # with the first observations


@pytest.mark.slow
def test_the_replay_is_deleted_at_the_end_and_gathered_anew_if_the_run_is_extended(train, tmp_path, caplog):
    before = train("dqn", save_steps=20)
    assert not (tmp_path / "replay").exists()
    assert train("dqn", steps=84)["updates"] == before["updates"]
    assert "No replay was kept" in caplog.text
    assert train("dqn", steps=120)["updates"] > before["updates"]


@pytest.mark.slow
def test_a_damaged_replay_does_not_stop_a_resume(train, tmp_path, caplog):
    before = train("sac", replay={"keep": True})
    (tmp_path / "replay/index.npz").write_bytes(b"PK")
    assert train("sac", steps=120)["updates"] > before["updates"]
    assert "index.npz is unusable" in caplog.text
    train("sac", steps=122)
    assert restored_steps(caplog.text) == 40


@pytest.mark.slow
def test_a_replay_that_cannot_be_saved_does_not_stop_the_run(train, tmp_path, caplog):
    (tmp_path / "replay").touch()
    assert train("dqn", save_steps=20, replay={"keep": True})["env_steps"] == 80
    assert "The replay could not be saved" in caplog.text


@pytest.mark.slow
def test_the_replay_outlives_a_killed_worker_and_a_killed_run(train, tmp_path, caplog):
    endless = {"num_processes": 2, "steps": 10**9, "replay": {"capacity": 10**6}}
    settings = small("rainbow", mode="train", save_seconds=0.2, log_seconds=0.1, **endless)
    run = tmp_path / "run"
    script = f"import hogwild; hogwild.train({settings}, run_dir={str(run)!r})"
    live = Live([sys.executable, "-c", script], run, tmp_path / "output.txt")
    try:
        live.advance(200)
        worker = live.child("worker 0")
        worker.kill()
        live.until(lambda: live.children().get("worker 0", worker) != worker)
        live.advance(200)
        steps, index, saves = live.steps, run / "replay/index.npz", set()
        live.until(index.exists)
        live.until(lambda: saves.add(index.stat().st_mtime_ns) or len(saves) > 2)  # one began after `steps`
        live.parent.kill()
        assert live.status() == -signal.SIGKILL
    finally:
        live.close()
    saved = read_checkpoint(CheckpointDir(run / "checkpoints").latest).env_steps
    train("rainbow", "run", **endless | {"num_processes": 0, "steps": saved + 8})
    assert restored_steps(caplog.text) >= steps


@pytest.mark.slow
def test_best_latest_and_numbered_checkpoints(train, tmp_path):
    summary = train("svg", task="Pendulum-v1", mode="train+eval", steps=60, save_steps=20, keep_checkpoints=2)
    checkpoint_dir = CheckpointDir(tmp_path / "checkpoints")
    assert [
        read_checkpoint(path).env_steps for path in (*checkpoint_dir.numbered(), checkpoint_dir.latest)
    ] == [40, 60, 60]
    best = read_checkpoint(checkpoint_dir.best)
    assert best.best == read_checkpoint(checkpoint_dir.latest).best
    scores = hogwild.evaluate(checkpoint_dir.best, episodes=2, num_processes=0)
    assert scores["return"] == best.best["score"] >= summary["eval"]["return"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "shape"),
    [("rainbow", {"dqn": {"dueling": False, "return_range": (-3.0, 9.0)}}), ("svg", {"svg": {"width": 5}})],
)
def test_a_checkpoint_brings_its_network_to_a_new_run(train, tmp_path, algo, shape):
    train(algo, "first", **shape)
    plain = {name: small(algo)[name] for name in ("task", "num_processes")}
    hogwild.train(checkpoint=tmp_path / "first", run_dir=tmp_path / "second", steps=1, mode="train", **plain)
    first, second = (load_trained(tmp_path / name) for name in ("first", "second"))
    before, after = first.model.state_dict(), second.model.state_dict()
    count = next(name for name in before if name.endswith("normaliser.count"))  # which goes on
    assert after[count] == before[count] + 2 * second.env_steps  # one step, and the observation before it
    weights = [name for name in before if "normaliser." not in name]
    torch.testing.assert_close([after[name] for name in weights], [before[name] for name in weights])
    assert second.config.values.get("dqn.return_range") == first.config.values.get("dqn.return_range")
    with pytest.raises(InputError, match=f"trained with --algo {algo}"):
        hogwild.train(checkpoint=tmp_path / "first", run_dir=tmp_path / "third", algo="ppo", **plain)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_twin_on_a_device_learns_exactly_what_the_local_model_would(train, tmp_path, monkeypatch, algo):
    train(algo, "plain", fused=False)
    monkeypatch.setattr(builders, "gpus_for", lambda device: ["cpu"])
    train(algo, "twin", device="cuda")
    torch.testing.assert_close(
        *(load_trained(tmp_path / name).model.state_dict() for name in ("twin", "plain"))
    )


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_gpu_makes_as_many_updates(train, algo):
    assert train(algo, "gpu", device="cuda")["updates"] == train(algo, "cpu")["updates"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "sensors"),
    [("dqn", ["scan"]), ("rainbow", ["depth", "rgb"]), ("sac", ["scan"]), ("svg", ["depth"])],
)
def test_pointnav_by_steps_and_by_velocity(train, tmp_path, algo, sensors):
    summary = train(algo, mode="train+eval", sensors=sensors, steps=48, replay={"keep": True}, **NAVIGATION)
    assert summary["updates"] and summary["eval"]["episodes"] == 2
    description = json.loads(write_onnx(tmp_path)[0].with_suffix(".json").read_text())
    assert description["actions"]["kind"] == ("continuous" if algo in ("sac", "svg") else "discrete")
    with np.load(tmp_path / "replay/00000001.npz") as part:
        assert all(part[f"observation/{name}"].dtype == np.uint8 for name in set(sensors) - {"scan"})


@pytest.mark.slow
def test_atari_frames_are_stored_once_and_come_back_as_they_were_seen(monkeypatch):
    pytest.importorskip("ale_py")
    monkeypatch.setattr("hogwild.tasks.gymnasium.atari.MAX_FRAMES", 100)
    manual = ManualRun(
        "rainbow", task="ALE/Pong-v5", envs_per_worker=1, atari={"screen_size": 42, "frames": 4}
    )
    learner, seen = manual.learner()[0], set()
    choose = learner.choose
    learner.choose = lambda stack, *rest: seen.add(stack["observation"].tobytes()) or choose(stack, *rest)
    stacks = manual.work(48).sample().observations["observation"][0]
    assert manual.replay.arrays["observation/observation"][0].nbytes == 42 * 42
    assert {stack.tobytes() for stack in stacks} == seen and len(seen) > 10 and manual.updates("online")


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["sac", "svg"])
def test_mujoco(algo):
    pytest.importorskip("mujoco")
    manual = ManualRun(algo, task="Hopper-v5").work(100)
    assert manual.sample().terminal.any() and manual.updates("actor") == 15


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("dqn", {"task": "Pendulum-v1"}, "one of a few actions.*sac or svg"),
        ("sac", {"task": "CartPole-v1"}, "needs continuous actions"),
        ("dqn", {"model": "gru"}, "no --model gru"),
        ("dqn", {"a3c": {"gamma": 0.9}}, "--a3c.gamma has no effect with --algo dqn"),
        ("dqn", {"ppo": {"epochs": 3}}, "--ppo.epochs has no effect with --algo dqn"),
        ("dqn", {"imitation": {"dagger": 0.5}}, "--imitation.dagger has no effect with --algo dqn"),
        ("dqn", {"sac": {"gamma": 0.9}}, "--sac.gamma has no effect with --algo dqn"),
        ("sac", {"svg": {"horizon": 2}}, "choose --algo svg"),
        ("sac", {"sac": {"num_initial_states": 2}, **NAVIGATION}, "no effect without a Gymnasium task"),
        ("rainbow", {"dqn": {"return_range": (1, -1)}}, "give the least and the greatest"),
        ("svg", {"replay": {"updates_per_step": 0}}, "replay.updates_per_step is 0"),
        ("dqn", {"replay": {"capacity": 10**6, "memory_mb": 5}}, "1 worker × 2 environments × 500,003 steps"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(train, tmp_path, algo, settings, message):
    with pytest.raises(InputError, match=message):
        train(algo, "run", **settings)
    assert not (tmp_path / "run").exists()
