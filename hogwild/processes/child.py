"""The child's side of supervision: how it starts, shows that it is alive, reports and dies."""

import faulthandler
import logging
import multiprocessing
import os
import pickle
import select
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import forkserver
from typing import Any

import numba.core.event
import numpy as np
import setproctitle
import threadpoolctl
import torch
import torch.multiprocessing  # teaches pickle to pass shared tensors by descriptor

from hogwild.processes.channel import Channel
from hogwild.processes.failures import Failure, quarantine
from hogwild.processes.reaper import die_when_cut

# A child's row of the shared board. It writes the first three, and the parent the others.
BEATS, COMPILING, SUSPECT, TURN, ALLOWANCE_MS = range(5)
LOGGERS = ("hogwild", "hogwild_envs")
SHOW_STACK = signal.SIGUSR2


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
                _wait_until(self._channel, select.POLLOUT)
                self._channel.flush()

    def receive(self) -> Any:
        while not self._received:
            _wait_until(self._channel, select.POLLIN)
            self._received += self._channel.receive()
            if self._channel.closed:
                os._exit(1)
        return self._received.popleft()


def _wait_until(channel: Channel, event: int) -> None:
    poller = select.poll()
    poller.register(channel, event)
    poller.poll()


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
    """The first message holds environment variables, inputs set aside and a pickled `job(link, shared)`."""
    _die_with_parent()
    setproctitle.setproctitle(f"hogwild: {name}")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # standard output is the parent's, and may be promised to a JSON reader
    faulthandler.enable(2)
    faulthandler.register(SHOW_STACK, 2)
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
        variables, set_aside, job = link.receive()
        quarantine.connect(link.send, link.row[SUSPECT:], set_aside)
        os.environ.update(variables)  # first, as unpickling imports the user's modules
        pickle.loads(job)(link, shared)
    except BaseException as error:
        link.send(Failure.of(error))
        status = 1
    sys.stdout.flush()
    os._exit(status)  # without waiting for threads that an environment left running


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    die_when_cut(parent.sentinel)
    # The fork server lives while anyone holds this, and an environment's own processes would inherit it.
    os.close(forkserver._forkserver._forkserver_alive_fd)  # type: ignore[attr-defined]


@contextmanager
def one_thread() -> Iterator[None]:
    """On a policy's small batches more threads only wait for each other, and on busy cores for long."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
