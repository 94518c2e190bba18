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
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numba.core.event
import numpy as np
import setproctitle
import threadpoolctl
import torch

from hogwild.processes.channel import Channel
from hogwild.processes.failures import Failure, quarantine
from hogwild.processes.shared_memory import STRIDE, unpickle_shared

# A child's status row, in shared memory. It writes the first three, and the parent the others.
BEATS, COMPILING, CURRENT_INPUT, TURN, ALLOWANCE_MS = range(5)
LOGGERS = ("hogwild", "hogwild_envs")
SHOW_STACK = signal.SIGUSR2


def run_child(name: str, descriptors: list[int]) -> None:
    """A child's main function. The first descriptor is its channel, and the rest are shared memory."""
    setproctitle.setproctitle(f"hogwild: {name}")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # standard output is the parent's, and may be promised to a JSON reader
    faulthandler.enable(2)
    faulthandler.register(SHOW_STACK, 2)
    threadpoolctl.threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # moments of idle weights decay into numbers that are slow to multiply

    link = ParentLink(Channel(socket.socket(fileno=descriptors[0])))
    numba.core.event.register("numba:compiler_lock", _ShowCompiling(link))
    for logger in map(logging.getLogger, LOGGERS):
        logger.handlers, logger.propagate = [_LogToParent(link)], False
        logger.setLevel(logging.INFO)
    status = 0
    try:
        assignment: Assignment = link.receive()
        assignment.take_on_parents_state()  # first, as unpickling imports the user's modules
        row, shared = unpickle_shared(assignment.shared, descriptors[1:])
        link.row = row.numpy().data
        quarantine.connect(link.send, link.row[CURRENT_INPUT:], assignment.quarantined)
        pickle.loads(assignment.job)(link, shared)
    except BaseException as error:
        link.send(Failure.of(error))
        status = 1
    sys.stdout.flush()
    os._exit(status)  # without waiting for threads that an environment left running


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """A child's first message. The fork server may be older than the parent's present state."""

    job: bytes  # a pickled `job(link, shared)`
    shared: bytes  # the child's status row and the job's `shared`, from `pickle_shared`
    quarantined: frozenset[str]
    folder: str = field(default_factory=os.getcwd)
    import_path: list[str] = field(default_factory=lambda: [entry or str(Path.cwd()) for entry in sys.path])
    arguments: list[str] = field(default_factory=lambda: sys.argv)
    variables: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    # An environment may hold a proxy of a `multiprocessing` manager, which asks for this.
    authkey: bytes = field(default_factory=lambda: bytes(multiprocessing.current_process().authkey))

    def take_on_parents_state(self) -> None:
        os.chdir(self.folder)
        sys.path, sys.argv = self.import_path, self.arguments
        os.environ.update(self.variables)
        multiprocessing.current_process().authkey = self.authkey


@dataclass(frozen=True)
class LogLine:
    """For the parent to write."""

    level: int
    text: str


class ParentLink:
    """A child's connection to its parent."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._received: deque[Any] = deque()
        self._sending = threading.RLock()  # an environment's threads may log
        self.row = np.zeros(STRIDE, np.int64).data  # until the shared one has arrived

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
    def __init__(self, link: ParentLink) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        self._link.send(LogLine(record.levelno, record.getMessage()))


class _ShowCompiling(numba.core.event.Listener):
    """So that a child which compiles for a minute is not taken for hung."""

    def __init__(self, link: ParentLink) -> None:
        self._link, self._pid = link, os.getpid()  # its forks share the row

    def on_start(self, event: Any) -> None:
        if os.getpid() == self._pid:
            self._link.row[COMPILING] += 1

    def on_end(self, event: Any) -> None:
        if os.getpid() == self._pid:
            self._link.heartbeat()
            self._link.row[COMPILING] -= 1


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute here as a child would. On a policy's small batches, more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
