"""Runs in processes of their own, for tests that interfere from outside."""

import functools
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hogwild.metrics.collector import read_metrics

TESTS = Path(__file__).resolve().parents[1]
BATCH = {"envs_per_worker": 8, "a3c": {"rollout_steps": 16}}  # tests count on 128 steps for each gradient
CALM = "processes.troubled:Calm-v0"
PROMISED_SECONDS = 10
PATIENCE_SECONDS = 120
HOGWILD = (sys.executable, "-m", "hogwild")


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.02)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def logged_steps(folder):
    return [row["env_steps"] for row in read_metrics(folder / "metrics.jsonl")]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@functools.cache
def _unshare():
    for command in (("unshare", "-m"), ("unshare", "-rm")):
        with suppress(OSError):
            trial = subprocess.run([*command, "mount", "-t", "tmpfs", "trial", TESTS], capture_output=True)
            if trial.returncode == 0:
                return command
    return None


def after_mounting(script):
    """A prefix that runs a command in a private mount namespace, which `script` has prepared."""
    if _unshare() is None:
        pytest.skip("`unshare -m` cannot make a private mount namespace here")
    return (*_unshare(), "sh", "-ec", f'{script}\nexec "$@"', "sh")


class Live:
    """A command in a session of its own, by which all that it starts can be found."""

    def __init__(self, command, folder, output, variables=None, **options):
        self.folder, self._output = folder, output
        variables = (
            os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))}
            | (variables or {})
        )
        with output.open("wb") as file:
            self.parent = subprocess.Popen(
                [str(word) for word in command],
                env={name: str(value) for name, value in variables.items() if value is not None},
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "cwd": output.parent}
                | options,
            )

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    @property
    def steps(self):
        return max(logged_steps(self.folder), default=0)

    def processes(self):
        members = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if os.getsid(pid) == self.parent.pid and is_alive(process := psutil.Process(pid)):
                    members.append(process)
        return members

    def children(self):
        """By title, without its "hogwild: "."""
        titled = {}
        for process in self.processes():
            with suppress(psutil.Error):
                if (title := " ".join(process.cmdline()).strip()).startswith("hogwild: "):
                    titled[title.removeprefix("hogwild: ")] = process
        return titled

    def until(self, condition, seconds=PATIENCE_SECONDS):
        def holds():
            ended = self.parent.poll() is not None
            found = condition()
            assert found or not ended, f"it ended with status {self.parent.returncode}:\n{self.output}"
            return found

        return wait_until(holds, seconds)

    def child(self, title):
        return self.until(lambda: self.children().get(title))

    def advance(self, steps=1):
        goal = self.steps + steps
        self.until(lambda: self.steps >= goal)

    def status(self, seconds=PATIENCE_SECONDS):
        """Wait for the end, and check that nothing is left."""
        status = self.parent.wait(seconds)
        wait_until(lambda: not self.processes(), PROMISED_SECONDS)
        return status

    def close(self):
        self.parent.kill()
        self.parent.wait()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        print(self.output[-3000:])
