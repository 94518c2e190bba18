"""Children and parents that are killed or frozen."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hogwild
from hogwild.metrics.collector import read_metrics
from hogwild.processes.failures import MAX_FRUITLESS_KILLS
from hogwild.processes.machine import LONGEST_TICK_SECONDS, AwakeClock
from hogwild.runs.checkpoint import read_checkpoint
from processes import troubled
from processes.live import PROMISED_SECONDS, is_alive, logged_steps, summary, wait_until


def replace(run, title, number):
    victim = run.child(title)
    victim.send_signal(number)
    run.until(lambda: run.children().get(title, victim) != victim and not is_alive(victim))


def every_worker_steps_again(run, workers):
    earlier = len(logged_steps(run.folder)) + 1

    def have_stepped():
        rows = read_metrics(run.folder / "metrics.jsonl")[earlier:]
        return all(any(row.get(f"steps_per_second/worker_{i}") for row in rows) for i in range(workers))

    run.until(have_stepped)


@pytest.mark.slow
def test_killed_and_frozen_children_are_named_and_replaced(start, folder):
    run = start("--max-active", 1, "--eval-seconds", 1000)
    every_worker_steps_again(run, 2)
    assert set(run.children()) == {"worker 0", "worker 1", "evaluator", "fork server"}

    for title, number, words in (
        ("worker 0", signal.SIGKILL, "was killed by SIGKILL"),
        ("worker 1", signal.SIGSTOP, "was frozen"),
        ("evaluator", signal.SIGSTOP, "was frozen"),
    ):
        replace(run, title, number)
        assert f"{title} {words}" in run.output
    for _ in range(MAX_FRUITLESS_KILLS + 1):  # an idle evaluator is never to blame
        replace(run, "evaluator", signal.SIGKILL)
    assert "evaluator was killed by SIGKILL" in run.output
    every_worker_steps_again(run, 2)

    run.parent.terminate()
    assert run.status() == 128 + signal.SIGTERM
    assert summary(folder)["worker_restarts"] == 2
    assert summary(folder)["evaluator_restarts"] == MAX_FRUITLESS_KILLS + 2


@pytest.mark.slow
def test_a_killed_or_frozen_fork_server_is_replaced(start):
    run = start("--mode", "train")
    for number in (signal.SIGKILL, signal.SIGSTOP):
        every_worker_steps_again(run, 2)
        before = run.children().values()
        replace(run, "fork server", number)
        wait_until(lambda before=before: not any(map(is_alive, before)))
    every_worker_steps_again(run, 2)
    assert "fork server was frozen" in run.output


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["die_in_the_optimizer", "freeze_in_the_optimizer"])
def test_the_claim_on_summing_gradients_does_not_stay_with_the_dead(train, tmp_path, fault):
    task = troubled.register(fault=fault, once=tmp_path / "struck")
    result = train(task=task, num_processes=1, gradients_per_step=2, steps=20 * 128, mode="train")
    assert result["worker_restarts"] == 1
    assert result["updates"] >= 9


@pytest.mark.slow
def test_a_worker_that_is_killed_every_time_stops_the_run(train):
    with pytest.raises(hogwild.RunError, match=r"worker [01] keeps failing.*SIGKILL.*memory"):
        train(task=troubled.register(fault="run_out_of_memory"), mode="train")


@pytest.mark.slow
def test_a_killed_parent_leaves_nothing_and_the_same_command_resumes(start, folder, tmp_path):
    flags = ("--save-seconds", 0.5, "--num-processes", 3)
    (temporary := tmp_path / "temporary").mkdir()
    run = start(*flags, variables={"TMPDIR": temporary})
    run.until(lambda: list(folder.glob("checkpoints/step-*.pt")))
    run.child("worker 2").suspend()
    shared = {
        Path(region.path.removesuffix(" (deleted)"))
        for region in run.child("worker 0").memory_maps()
        if region.path.startswith("/dev/shm")
    }
    run.parent.kill()
    assert run.status(PROMISED_SECONDS) == -signal.SIGKILL
    assert shared and not any(path.exists() for path in shared)
    assert not list(temporary.iterdir())
    assert json.loads((folder / ".claim").read_text())["pid"] == run.parent.pid

    saved = read_checkpoint(folder / "checkpoints/latest.pt").env_steps
    with (folder / "metrics.jsonl").open("a") as metrics:  # as if the kill had come long after the save
        metrics.write(f'\n{{"env_steps": {saved + 10**6}}}\n{{"env_st')
    assert start(*flags, "--steps", saved + 2000).status() == 0
    assert summary(folder)["resumed_from_step"] == saved
    steps = [json.loads(line)["env_steps"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert steps == sorted(set(steps)) and steps[-1] == summary(folder)["env_steps"]


@pytest.mark.slow
def test_a_parent_killed_while_it_starts_leaves_nothing(launch):
    starting = "from hogwild.processes.forkserver import start_server; start_server(); input()"
    run = launch(sys.executable, "-c", starting, stdin=subprocess.PIPE)
    run.child("fork server").suspend()  # as if its imports took for ever
    run.parent.kill()
    assert run.status() == -signal.SIGKILL


def test_a_night_suspended_does_not_count_as_a_hang(monkeypatch):
    clock, morning = AwakeClock(), time.monotonic() + 8 * 3600
    monkeypatch.setattr(time, "monotonic", lambda: morning)
    assert clock.now() == LONGEST_TICK_SECONDS < hogwild.TrainConfig().hang_seconds


@pytest.mark.slow
@pytest.mark.parametrize(("max_active", "company"), [(1, False), (3, True)])
def test_only_so_many_workers_compute_at_once_and_each_gets_a_turn(train, tmp_path, max_active, company):
    task = troubled.register(fault="look_for_company", notes=tmp_path)
    for minutes in (0.025, 0.1, 0.5):  # a busy machine may need longer to start them all
        train(task=task, num_processes=3, max_active=max_active, steps=None, minutes=minutes, mode="train")
        if everyone := len(list(tmp_path.glob("stepped in *"))) == 3:
            break
    assert everyone
    assert (tmp_path / "company").exists() == company
