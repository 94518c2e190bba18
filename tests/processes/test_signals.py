"""Ctrl-C and schedulers' signals."""

import os
import signal
import time

import pytest

from hogwild.errors import Interrupted
from hogwild.processes.signals import StopSignals
from hogwild.runs.checkpoint import read_checkpoint
from processes.live import PROMISED_SECONDS, summary


def stop(run, number, send=os.killpg):
    send(run.parent.pid, number)
    assert run.status(PROMISED_SECONDS) == 128 + number
    assert f"stopped by {number.name}" in run.output
    assert "Traceback" not in run.output and "replacing" not in run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.killpg), (signal.SIGUSR1, os.kill)]
)
def test_a_signal_saves_and_exits(start, folder, number, send):
    run = start("--save-seconds", 1000, "--eval-seconds", 1000)
    run.advance()
    reached = run.steps
    stop(run, number, send)
    assert read_checkpoint(folder / "checkpoints/latest.pt").env_steps >= reached
    assert summary(folder)["status"] == "interrupted"


@pytest.mark.slow
def test_a_frozen_worker_and_evaluator_do_not_hold_up_the_exit(start, folder):
    run = start()
    run.advance()
    run.child("worker 0").suspend()
    run.child("evaluator").suspend()
    stop(run, signal.SIGTERM, os.kill)
    assert read_checkpoint(folder / "checkpoints/latest.pt").env_steps > 0


@pytest.mark.slow
def test_a_signal_stops_an_environment_that_hangs_in_the_parent(start, folder):
    run = start("--task", "processes.troubled:Hanging-v0", "--num-processes", 0, "--mode", "train")
    run.until(lambda: "hanging" in run.output)
    stop(run, signal.SIGTERM)
    assert read_checkpoint(folder / "checkpoints/latest.pt").env_steps > 0


@pytest.mark.slow
def test_a_signal_during_the_imports(start):
    run = start()
    run.until(lambda: len(run.processes()) >= 2)  # the fork server has only just been started
    stop(run, signal.SIGINT)


@pytest.mark.slow
def test_a_signal_while_the_parent_compiles(start, tmp_path):
    run = start("--task", "pointnav", variables={"NUMBA_CACHE_DIR": tmp_path})
    run.until(lambda: list(tmp_path.glob("hogwild/*.kernel")))
    stop(run, signal.SIGINT)


@pytest.mark.slow
def test_a_signal_while_a_worker_compiles(start, tmp_path, folder):
    run = start(variables={"NUMBA_CACHE_DIR": tmp_path})
    run.until(lambda: list(tmp_path.glob("hogwild/*.kernel")))
    stop(run, signal.SIGTERM, os.kill)
    read_checkpoint(folder / "checkpoints/latest.pt")


def test_a_signal_that_lands_in_a_finaliser_is_not_lost():
    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGUSR1)

    slept = False
    with pytest.raises(Interrupted), StopSignals():
        Unlucky()
        time.sleep(PROMISED_SECONDS)
        slept = True
    assert not slept


def test_a_signal_that_a_library_turns_into_another_error_is_still_a_signal():
    with pytest.raises(Interrupted, match="SIGUSR1"), StopSignals():
        try:
            signal.raise_signal(signal.SIGUSR1)
        except BaseException as error:
            raise ImportError("initialisation failed") from error
