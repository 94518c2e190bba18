"""How long children that have been asked to leave are waited for."""

import time

import pytest
from numba.core import compiler_lock

from hogwild.processes.supervisor import Supervisor

pytestmark = pytest.mark.slow


class Compiler:
    """The role of a child that compiles for so many seconds, and then reports."""

    def __init__(self, seconds):
        self._seconds, self.heard = seconds, []

    def job(self, child):
        seconds = self._seconds

        def work(link, shared):
            with compiler_lock.global_compiler_lock:
                link.send("compiling")
                time.sleep(seconds)
            link.send("report")

        return work

    def on_message(self, child, message):
        self.heard.append(message)

    def on_start(self, child):
        pass

    def on_death(self, child):
        pass


def heard_from(role, *, hang_seconds, signalled):
    with Supervisor(1, hang_seconds=hang_seconds) as supervisor:
        supervisor.stopping = lambda: signalled
        child = supervisor.add("worker 0", role)
        while not role.heard:
            supervisor.poll(0.05)
        supervisor.stop([child], grace_seconds=1.5)
    return role.heard


def test_compiling_is_waited_for_so_that_a_short_first_run_makes_its_update():
    assert heard_from(Compiler(2.5), hang_seconds=60, signalled=False) == ["compiling", "report"]


@pytest.mark.parametrize(("hang_seconds", "signalled"), [(60, True), (2, False)])
def test_but_not_after_a_signal_nor_for_longer_than_a_hang(hang_seconds, signalled):
    assert heard_from(Compiler(30), hang_seconds=hang_seconds, signalled=signalled) == ["compiling"]
