"""Compiling kernels on several cores, when the cache lacks them.

numba compiles on one thread. So a process that knows what it will soon need forks for each large kernel, and
gets on with the others. When it comes to such a kernel, it waits for the fork and loads the result.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
import setproctitle

from hogwild.processes.machine import usable_cores
from hogwild.processes.reaper import die_with_parent
from hogwild.processes.signals import STOP_SIGNALS
from hogwild_envs.jit import missing_file

_may_fork = False


@contextmanager
def on_all_cores() -> Iterator[None]:
    """Lets `compile_aside` fork. Only our own processes do that, since a user's may not survive it."""
    global _may_fork
    before, _may_fork = _may_fork, usable_cores() > 1
    try:
        yield
    finally:
        _may_fork = before


def compile_aside(kernel: Any, *examples: Any) -> None:
    """Have `kernel` compiled for arguments like these, by another process. It is only ever a head start."""
    if not (_may_fork and missing_file(kernel, signature := tuple(map(numba.typeof, examples)))):
        return
    kernel.targetctx.refresh()  # slow, and every fork would need it
    with suppress(OSError):
        lifeline, held = os.pipe()
        try:
            if (pid := os.fork()) == 0:
                _compile_and_exit(kernel, signature, lifeline)
        except OSError:
            os.close(held)
            raise
        finally:
            os.close(lifeline)
        threading.Thread(target=_bury, args=(pid, held), daemon=True).start()


def _compile_and_exit(kernel: Any, signature: tuple[Any, ...], lifeline: int) -> None:
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        os.closerange(3, lifeline)  # so that it holds no channel or claim open
        os.closerange(lifeline + 1, os.sysconf("SC_OPEN_MAX"))
        die_with_parent(lifeline)
        setproctitle.setproctitle("hogwild: compiler")
        kernel.compile(signature)
    finally:
        os._exit(0)  # an error is the parent's to meet


def _bury(pid: int, held: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    os.close(held)
