"""Start children from a private fork server.

A plain fork hangs once thread pools have started, and spawning imports torch again for each child.
The standard fork server would run the user's script again in each child, and is shared with whatever
else the program starts; this one does neither.
"""

import atexit
import io
import os
import signal
import sys
from contextlib import suppress
from multiprocessing import connection, context, forkserver, popen_forkserver, reduction, spawn, util
from typing import Any
from unittest import mock

START_SECONDS = 300  # importing torch from a busy network file system can take minutes

_server: Any = forkserver.ForkServer()
_server.set_forkserver_preload(["hogwild.preload"])


def start_server() -> None:
    """Returns at once; the server does its imports while the caller gets on with its own."""
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, sys.path))):
        _server.ensure_running()


@atexit.register
def _kill_server() -> None:
    if _server._forkserver_pid is not None:
        with suppress(OSError):
            os.kill(_server._forkserver_pid, signal.SIGKILL)
            _server._stop()
        _server._forkserver_pid = None


class _Popen(popen_forkserver.Popen):
    _fds: list[int]

    def _launch(self, process: Any) -> None:
        preparation = spawn.get_preparation_data(process.name)
        for rerun_of_main in ("init_main_from_name", "init_main_from_path"):
            preparation.pop(rerun_of_main, None)
        content = io.BytesIO()
        context.set_spawning_popen(self)
        try:
            reduction.dump(preparation, content)
            reduction.dump(process, content)
        finally:
            context.set_spawning_popen(None)

        start_server()
        self.sentinel, lifeline = _server.connect_to_new_process(self._fds)
        self.finalizer = util.Finalize(self, util.close_fds, (lifeline, self.sentinel))
        if not connection.wait([self.sentinel], START_SECONDS):
            _kill_server()
            raise TimeoutError(f"the fork server did not answer within {START_SECONDS} seconds")
        self.pid = forkserver.read_signed(self.sentinel)
        with suppress(BrokenPipeError), open(lifeline, "wb", closefd=False) as pipe:
            pipe.write(content.getbuffer())


class Process(context.ForkServerProcess):
    """Shared tensors among its arguments are passed by descriptor, as torch.multiprocessing arranges."""

    @staticmethod
    def _Popen(process: Any) -> _Popen:
        return _Popen(process)
