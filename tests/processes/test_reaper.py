"""What an environment starts ends with the process that it lives in, and nothing else does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import psutil
import pytest

import hogwild
from processes.live import PROMISED_SECONDS, is_alive, wait_until

pytestmark = pytest.mark.slow

# One child stays. Another leaves its parent, its session and its variables, as a daemon does.
SIMULATORS = 'echo $$ >> "$0"; (env -i setsid sleep 300 & echo $! >> "$0"); echo; exec sleep 300'
OWNER = f"""
import os, signal, subprocess, sys, time

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored

def own(notes, _=None):
    subprocess.Popen(["sh", "-c", {SIMULATORS!r}, notes], stdout=subprocess.PIPE).stdout.readline()
    print("started", flush=True)
    time.sleep(300)
"""


def start_simulators(notes):
    subprocess.Popen(["sh", "-c", SIMULATORS, notes], stdout=subprocess.PIPE).stdout.readline()


def survivors(notes):
    pids = set(map(int, notes.read_text().split()))
    return [process for process in psutil.process_iter() if process.pid in pids and is_alive(process)]


class Untidy(gymnasium.Env):
    """It never ends its simulators. With `fault`, a signal, it dies of that at its first step, once."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def __init__(self, notes, fault=None):
        self.notes, self.fault = notes, fault
        if fault == signal.SIGTERM and notes.exists():
            assert not survivors(notes), "those of the last life would still hold their ports"
        start_simulators(notes)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if self.fault and not (struck := self.notes.with_name("struck")).exists():
            struck.touch()
            signal.raise_signal(self.fault)
        return 0, 0.0, True, False, {}


@pytest.fixture
def notes(tmp_path):
    yield tmp_path / "pids"
    for process in survivors(tmp_path / "pids"):
        process.kill()


@pytest.fixture
def untidy(notes):
    def register(**arguments):
        gymnasium.register("Untidy-v0", Untidy, kwargs={"notes": notes, **arguments})
        return "Untidy-v0"

    yield register
    del gymnasium.registry["Untidy-v0"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGTERM])
def test_a_dead_workers_simulators_end_before_its_replacement_starts(train, untidy, notes, fault):
    task, env = untidy(fault=fault), {"single_instance": False}
    summary = train(task=task, env=env, num_processes=1, envs_per_worker=1, steps=32, mode="train")
    assert summary["worker_restarts"] == 1
    assert len(notes.read_text().split()) == 2 * 3 and not survivors(notes)  # the check, and two lives


def test_a_run_and_an_evaluation_leave_no_simulator_and_spare_the_callers_processes(train, untidy, notes):
    task = untidy()
    with subprocess.Popen(["sleep", "300"]) as bystander:
        try:
            assert train(task=task, envs_per_worker=1, steps=64)["eval"]["episodes"] == 2
            assert not survivors(notes)
            hogwild.evaluate(task=task, policy="random", episodes=1, num_processes=1)
            assert not survivors(notes) and bystander.poll() is None
        finally:
            bystander.kill()


def test_simulators_end_when_the_whole_process_group_is_killed(launch, notes):
    program = f"""{OWNER}
from hogwild.processes.pool import run_requests
run_requests(own, [sys.argv[1]], ["worker 0"], hang_seconds=300)
"""
    run = launch(sys.executable, "-c", program, notes)
    run.until(lambda: "started" in run.output)
    assert len(survivors(notes)) == 2
    assert os.getpgid(run.child("worker 0").pid) == run.parent.pid  # so Ctrl-Z and Ctrl-C reach it
    os.killpg(run.parent.pid, signal.SIGKILL)
    wait_until(lambda: not survivors(notes), PROMISED_SECONDS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_process_can_answer_for_its_own_subprocesses(launch, notes, number):
    program = f"""{OWNER}
from hogwild.processes.reaper import reaping_subprocesses
subprocess.Popen(["sleep", "301"])
with reaping_subprocesses():
    if not os.fork():  # which holds all of our pipes
        time.sleep(300)
    own(sys.argv[1])
"""
    run = launch(sys.executable, "-c", program, notes)
    run.until(lambda: "started" in run.output)
    run.parent.send_signal(number)
    run.parent.wait(PROMISED_SECONDS)
    wait_until(lambda: not survivors(notes) and len(run.processes()) <= 1, PROMISED_SECONDS)
    assert [process.cmdline() for process in run.processes()] == [["sleep", "301"]]


def test_the_command_leaves_no_simulator_when_an_environment_in_its_own_process_crashes(start, notes):
    task = "processes.test_reaper:Fatal-v0"
    run = start("--task", task, "--num-processes", 0, "--envs-per-worker", 1, "--mode", "train")
    assert run.status() == -signal.SIGKILL
    wait_until(lambda: not survivors(notes), PROMISED_SECONDS)


gymnasium.register("Fatal-v0", Untidy, kwargs={"notes": Path("pids"), "fault": signal.SIGKILL})
