"""Start children from a private fork server.

A plain fork hangs once thread pools have started, and spawning imports torch again for each child.
The standard fork server would run the user's script again in each child, is shared with whatever
else the program starts, and blocks its caller until it answers; this one does none of that.
"""

import atexit
import io
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import (
    connection,
    context,
    forkserver,
    popen_forkserver,
    reduction,
    resource_tracker,
    util,
)
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from hogwild.processes.reaper import bear, kill_bearers, new_mark
from hogwild.processes.signals import STOP_SIGNALS
from hogwild_envs.errors import InputError

LOST = 255  # the exit status of a child whose fork server has died, whether or not the child has
LONGEST_SOCKET_FOLDER = 70  # a socket's whole path must fit in about a hundred bytes

_server: Any


def _new_server() -> None:
    global _server
    _server = forkserver.ForkServer()
    _server.set_forkserver_preload(["hogwild.preload"])


_new_server()
os.register_at_fork(after_in_child=_new_server)  # a fork of this process can neither wait for ours nor end it


def start_server() -> None:
    """Returns at once; the server does its imports while the caller gets on with its own."""
    try:
        folder = tempfile.gettempdir()
        # Python would look for modules in the current folder, which may be someone else's run.
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "PYTHONSAFEPATH": os.environ.get("PYTHONSAFEPATH") or "hogwild",
        }
        with _stop_signals_blocked(), mock.patch.dict(os.environ, variables):
            resource_tracker.ensure_running()  # apart, because it unblocks them
        with (
            _stop_signals_blocked(),
            mock.patch.dict(os.environ, variables),
            mock.patch.object(
                tempfile, "tempdir", folder if len(os.fsencode(folder)) <= LONGEST_SOCKET_FOLDER else "/tmp"
            ),
        ):
            _server.ensure_running()
    except OSError as error:
        raise InputError(
            f"The fork server cannot start: {error}. Set TMPDIR to a short path that you can write to, or "
            "use --num-processes 0."
        ) from None


def server_pid() -> int | None:
    return _server._forkserver_pid


@atexit.register
def kill_server() -> None:
    """The next child to be started gets a new one."""
    if pid := server_pid():
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            _server._stop()
        _server._forkserver_pid = None


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """A new process inherits the block, so a Ctrl-C cannot hit it before it has chosen to ignore that."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Popen(popen_forkserver.Popen):
    """The server answers with the child's id, and later with its exit status."""

    _fds: list[int]
    pid: Any = None
    handle: psutil.Process | None = None  # unlike an id, it cannot come to mean another process

    def _launch(self, process: Any) -> None:
        folder = str(Path.cwd())
        path = [entry or folder for entry in sys.path]
        content = io.BytesIO()
        context.set_spawning_popen(self)
        try:
            reduction.dump({"sys_path": path, "sys_argv": sys.argv, "dir": folder}, content)
            reduction.dump(process, content)
        finally:
            context.set_spawning_popen(None)

        start_server()
        self.sentinel, lifeline = _server.connect_to_new_process(self._fds)
        ends = (lifeline, self.sentinel)
        self.finalizer = util.Finalize(self, util.close_fds, ends)  # type: ignore[attr-defined]
        with suppress(BrokenPipeError), open(lifeline, "wb", closefd=False) as pipe:
            pipe.write(content.getbuffer())

    def poll(self, flag: int = os.WNOHANG) -> int | None:
        while self.returncode is None and connection.wait([self.sentinel], 0):
            try:
                answer = forkserver.read_signed(self.sentinel)
            except (OSError, EOFError):
                self.returncode = LOST
                break
            if self.pid is None:
                self.pid = answer
                with suppress(psutil.Error):
                    self.handle = psutil.Process(answer)
            else:
                self.returncode = answer
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        deadline = time.monotonic() + (timeout or 0)
        while self.poll() is None and (left := deadline - time.monotonic()) > 0:
            connection.wait([self.sentinel], left)
        return self.returncode


class Process(context.ForkServerProcess):
    """Shared tensors among its arguments are passed by descriptor, as torch.multiprocessing arranges.

    It ends when its lifeline is cut, by `release` or by the death of this process, and so does all that
    it has started.
    """

    _popen: Any

    @staticmethod
    def _Popen(process: Any) -> _Popen:
        return _Popen(process)

    def start(self) -> None:
        """Also from a daemon, such as a member of a sweep's pool: these children cannot be orphaned."""
        self.daemon, self._mark = False, new_mark()
        with mock.patch.dict(multiprocessing.current_process()._config, daemon=False):  # type: ignore[attr-defined]
            super().start()
        multiprocessing.process._children.discard(self)  # type: ignore[attr-defined]

    def run(self) -> None:
        bear(self._mark)
        super().run()

    @property
    def forked(self) -> bool:
        self._popen.poll()
        return self._popen.pid is not None

    @property
    def handle(self) -> psutil.Process | None:
        self._popen.poll()
        return self._popen.handle

    def kill(self) -> None:
        """With any processes of its own, such as a simulator's."""
        if (handle := self.handle) and self.exitcode in (None, LOST):
            family = [handle]
            with suppress(psutil.Error):
                family += handle.children(recursive=True)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()

    def release(self) -> None:
        if self.forked:
            self.join(2)  # if it is stuck in the kernel, it ends when it comes out
        self._popen.close()
        kill_bearers(self._mark)
