"""No process outlives its run: neither a child, nor anything that a child has started.

Each child takes a mark of its own as its limit on file locks, which Linux does not enforce. Unlike a parent,
a process group or a variable, a limit is inherited through any fork, exec or `setsid`. So the children can
stay in the terminal's process group, where Ctrl-Z reaches them.

Run as a program, this file is the reaper: it waits for the end of the process that started it, and kills
whatever has one of that process's marks. It imports only the standard library, to stay small.
"""

import atexit
import fcntl
import os
import resource
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RLIMIT_LOCKS = 10  # which `resource` has no name for
MARKS_PER_PARENT = 2**22
DYING_SECONDS = 2.0  # a process that is stuck in the kernel ends when it comes out


class _Reaper:
    def __init__(self) -> None:
        self._first = 2**62 + secrets.randbits(40) * MARKS_PER_PARENT
        self._issued = 0
        self._process: subprocess.Popen | None = None

    def new_mark(self) -> int:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, str(self._first)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # to survive a kill of our process group
            )
        self._issued += 1
        return self._first + self._issued % MARKS_PER_PARENT

    def disconnect(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def finish(self) -> None:
        self.disconnect()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(DYING_SECONDS)


_reaper = _Reaper()


def _forget_reaper() -> None:
    global _reaper
    _reaper.disconnect()  # or the reaper would wait for this fork too
    _reaper = _Reaper()


os.register_at_fork(after_in_child=_forget_reaper)
atexit.register(lambda: _reaper.finish())


def die_with_parent(lifeline: int) -> None:
    """`lifeline` reads from an empty pipe, whose other end the parent holds open.

    The kernel kills this process when that end closes, even if it is frozen or deep in C code.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(lifeline, 1)  # returns only if the parent has already gone
        os._exit(1)


def new_mark() -> int:
    """Whatever is given this mark ends with this process at the latest."""
    return _reaper.new_mark()


def set_mark(mark: int) -> None:
    """Mark this process, and all that it starts from now on."""
    with suppress(ValueError, OSError):  # a hard limit leaves no room for marks
        resource.setrlimit(RLIMIT_LOCKS, (mark, resource.getrlimit(RLIMIT_LOCKS)[1]))


@contextmanager
def reaping_subprocesses() -> Iterator[None]:
    """Whatever any thread of this process starts in the block ends with it."""
    mark, before = new_mark(), resource.getrlimit(RLIMIT_LOCKS)[0]
    set_mark(mark)
    try:
        yield
    finally:
        set_mark(before)
        kill_marked(mark)


def kill_marked(first: int, count: int = 1) -> None:
    """Returns once they are dead, so that their ports and locks are free."""
    marks, deadline = range(first, first + count), time.monotonic() + DYING_SECONDS
    while _kill_once(marks) and time.monotonic() < deadline:
        time.sleep(0.005)


def _kill_once(marks: range) -> bool:
    """Whether any was still alive, and so may have started another meanwhile."""
    found = False
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError):  # it has gone, or is another user's
            if resource.prlimit(pid, RLIMIT_LOCKS)[0] in marks:
                os.kill(pid, signal.SIGKILL)
                found |= b"\nState:\tZ" not in Path(f"/proc/{pid}/status").read_bytes()
    return found


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # schedulers signal every process
    sys.stdin.buffer.read()
    kill_marked(int(sys.argv[1]), MARKS_PER_PARENT)
