"""Real children that die in native code, as they may in habitat-sim."""

import ctypes
import os
import resource
import signal

import pytest

from hogwild.errors import RunError
from hogwild.processes.pool import run_requests

pytestmark = pytest.mark.slow


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def answers(handler, requests):
    return run_requests(handler, requests, ["worker 0"], hang_seconds=120)


def visitor(die):
    def visit(name, heartbeat):
        from hogwild.processes.failures import quarantine

        if quarantine.is_quarantined(name):
            return "skipped"
        with quarantine.working_on(name):
            die(name)
        return "visited"

    return visit


def test_inputs_that_keep_crashing_are_named_and_set_aside(caplog):
    visit = visitor(lambda name: name.startswith("bad") and segfault())
    # Four crashes of one kind in one child would otherwise end the run.
    assert answers(visit, ["a", "bad 1", "b", "bad 2", "a"]) == ["visited", "skipped"] * 2 + ["visited"]
    assert caplog.text.count("killed by SIGSEGV in bad 1; replacing it") == 2
    assert caplog.text.count("Setting aside bad 1") == caplog.text.count("Setting aside bad 2") == 1


def test_one_crash_costs_one_restart_and_kills_from_outside_blame_nothing(tmp_path, caplog):
    def die(name):
        lives = len(list(tmp_path.iterdir()))
        (tmp_path / str(lives)).touch()
        if lives == 0:
            segfault()
        if lives < 3:
            os.kill(os.getpid(), signal.SIGKILL)

    assert answers(visitor(die), ["a"]) == ["visited"]
    assert caplog.text.count("replacing it") == 3 and "Setting aside" not in caplog.text


def test_a_crash_after_the_work_is_the_childs_own():
    def visit(name, heartbeat):
        visitor(lambda _: None)(name, heartbeat)
        segfault()

    with pytest.raises(RunError, match=r"keeps failing; it was killed by SIGSEGV$"):
        answers(visit, ["a"])
