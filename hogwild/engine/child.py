"""The child's side of supervision: how it starts, shows that it is alive, reports and dies."""

import fcntl
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import traceback
from collections import deque
from dataclasses import dataclass
from multiprocessing import connection
from typing import Any

import numba.core.event
import numpy as np
import setproctitle
import threadpoolctl
import torch
import torch.multiprocessing  # teaches pickle to pass shared tensors by descriptor

from hogwild.engine.channel import Channel, wait
from hogwild_envs.errors import InputError

# A child's row of the shared board. It writes the first two, and the parent the last.
BEATS, COMPILING, TURN = range(3)
LOGGERS = ("hogwild", "hogwild_envs")


@dataclass(frozen=True)
class Failure:
    """Why a child ended."""

    summary: str
    kind: str  # the same for failures that happen in the same way
    details: str = ""
    bad_input: bool = False
    from_outside: bool = False  # killed or frozen, perhaps through no fault of its own

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} {place.filename}:{place.lineno}"
        if isinstance(error, InputError):
            return cls(str(error), kind, bad_input=True)
        return cls(
            f"raised {type(error).__name__}: {error}", kind, "".join(traceback.format_exception(error))
        )


@dataclass(frozen=True)
class Notice:
    """A log line for the parent to write."""

    level: int
    text: str


class Link:
    """A child's connection to its parent."""

    def __init__(self, channel: Channel, row: np.ndarray) -> None:
        self._channel = channel
        self._received: deque[Any] = deque()
        self._sending = threading.RLock()  # an environment's threads may log
        self.row = row.data

    def heartbeat(self) -> None:
        self.row[BEATS] += 1

    def send(self, message: Any) -> None:
        with self._sending:
            self._channel.send(message)
            while self._channel.sending:
                self._listen()

    def receive(self) -> Any:
        while not self._received:
            self._listen()
        return self._received.popleft()

    def _listen(self) -> None:
        wait([self._channel], None)
        self._received += self._channel.receive()
        if self._channel.closed:
            os._exit(1)


class _LogToParent(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        self._link.send(Notice(record.levelno, record.getMessage()))


class _ExcuseCompilation(numba.core.event.Listener):
    def __init__(self, link: Link) -> None:
        self._link = link

    def on_start(self, event: Any) -> None:
        self._link.row[COMPILING] += 1

    def on_end(self, event: Any) -> None:
        self._link.heartbeat()
        self._link.row[COMPILING] -= 1


def run_child(name: str, parent: socket.socket, board: torch.Tensor, seat: int, shared: Any) -> None:
    """The parent's first two messages are its environment variables and `job(link, shared)`."""
    _die_with_parent()
    setproctitle.setproctitle(f"hogwild: {name}")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # standard output is the parent's, and may be promised to a JSON reader
    threadpoolctl.threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # moments of idle weights decay into numbers that are slow to multiply

    link = Link(Channel(parent), board.numpy()[seat])
    numba.core.event.register("numba:compiler_lock", _ExcuseCompilation(link))
    for logger in map(logging.getLogger, LOGGERS):
        logger.handlers, logger.propagate = [_LogToParent(link)], False
        logger.setLevel(logging.INFO)
    status = 0
    try:
        os.environ.update(link.receive())
        link.receive()(link, shared)
    except BaseException as error:
        link.send(Failure.of(error))
        status = 1
    sys.stdout.flush()
    os._exit(status)  # without waiting for threads that an environment left running


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    lifeline = parent.sentinel

    def exit_when_cut(timeout: float | None) -> None:
        if connection.wait([lifeline], timeout):
            os._exit(1)

    if sys.platform == "linux":
        # The kernel kills us when the parent's end closes, even if we are frozen or deep in C code.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
        exit_when_cut(0)
    else:
        threading.Thread(target=exit_when_cut, args=(None,), daemon=True).start()
