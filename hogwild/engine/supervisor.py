"""The parent's side of supervision: start children, hear them, and replace those that die or stall."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import psutil
import torch

from hogwild.engine.atomics import STRIDE
from hogwild.engine.channel import Channel, wait
from hogwild.engine.child import BEATS, COMPILING, Failure, Link, Notice, run_child
from hogwild.engine.clock import AwakeClock
from hogwild.engine.forkserver import Process
from hogwild.engine.machine import check_shared_memory, reserve_open_files
from hogwild.errors import RunError
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

INSPECTION_SECONDS = 0.5
FROZEN_SECONDS = 1.5
STRIKES = 3  # failures of one kind in a row, before a child is given up
OUTSIDE_STRIKES = 10  # the same for kills, counted only while the child gets nothing done
HEALTHY_SECONDS = 300.0  # a child that worked this long has its earlier failures forgiven


class Role(Protocol):
    """What a kind of child does, and what the parent does about it."""

    def job(self, child: "Child") -> Callable[[Link, Any], None]:
        """What to run in the child; asked again for each replacement."""
        ...

    def on_start(self, child: "Child") -> None: ...

    def on_message(self, child: "Child", message: Any) -> None: ...

    def on_death(self, child: "Child") -> None: ...

    def on_give_up(self, child: "Child", error: Exception) -> None: ...


@dataclass(eq=False)
class _Life:
    process: Process
    channel: Channel
    born: float
    last_beat: float
    last_awake: float
    beats: int = 0
    failure: Failure | None = None


@dataclass(eq=False, kw_only=True)
class Child:
    """A seat, which one process after another fills."""

    name: str
    role: Role
    index: int  # among the children of its role
    seat: int
    row: memoryview
    shared: Any
    life: _Life | None = None
    restarts: int = 0
    busy: bool = False  # set by its role while heartbeats are due
    productive: bool = False  # set by its role once this life has got something done
    strikes: int = 0
    last_failure: str = ""

    def send(self, message: Any) -> None:
        if self.life:
            self.life.channel.send(message)


class Supervisor:
    def __init__(self, seats: int, *, hang_seconds: float) -> None:
        reserve_open_files(seats)
        check_shared_memory(seats * STRIDE * 8)
        self._board = torch.zeros(seats, STRIDE, dtype=torch.int64).share_memory_()
        self._hang_seconds = hang_seconds
        self._children: list[Child] = []
        self._vacant: list[Child] = []
        self._clock = AwakeClock()
        self._inspected = 0.0
        self._noticed: set[str] = set()

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss(self._children, grace_seconds=0)

    def add(self, name: str, role: Role, index: int = 0, shared: Any = None) -> Child:
        """Seat a child; `poll` starts it. `shared` may hold shared tensors, which the job may not."""
        seat = len(self._children)
        row = self._board.numpy()[seat].data
        child = Child(name=name, role=role, index=index, seat=seat, row=row, shared=shared)
        self._children.append(child)
        self._vacant.append(child)
        return child

    def poll(self, timeout: float) -> None:
        """Deliver messages to the roles, and fill a vacant seat."""
        if self._vacant:
            self._start(self._vacant.pop(0))
            timeout = 0
        self._listen(self._children, timeout)
        if self._clock.now() - self._inspected >= INSPECTION_SECONDS:
            self._inspected = self._clock.now()
            for child in self._children:
                if child.life and (failure := self._inspect(child, child.life)):
                    self._replace(child, failure)

    def dismiss(self, children: list[Child], *, grace_seconds: float) -> None:
        """End children for good. Those that have been asked to leave get time to report first."""
        self._vacant = [child for child in self._vacant if child not in children]
        deadline = time.monotonic() + grace_seconds
        while any(child.life for child in children) and time.monotonic() < deadline:
            self._listen(children, 0.05, replace=False)
        for child in children:
            if child.life:
                _kill(child.life.process)
        for child in children:
            self._bury(child)

    def _start(self, child: Child) -> None:
        child.row[BEATS] = child.row[COMPILING] = 0
        child.busy = child.productive = False
        ours, theirs = socket.socketpair()
        with theirs:
            process = Process(
                target=run_child,
                name=child.name,
                args=(child.name, theirs, self._board, child.seat, child.shared),
            )
            try:
                process.start()
            except (OSError, EOFError) as error:
                ours.close()
                self._judge(child, Failure(f"could not be started ({error!r})", "start"), lived=0)
                return
        now = self._clock.now()
        child.life = _Life(process, Channel(ours), now, now, now)
        child.send(dict(os.environ))
        child.send(child.role.job(child))
        child.role.on_start(child)

    def _listen(self, children: list[Child], timeout: float, *, replace: bool = True) -> None:
        owners = {child.life.channel: (child, child.life) for child in children if child.life}
        for channel in wait(list(owners), timeout):
            child, life = owners[channel]
            for message in channel.receive():
                if isinstance(message, Failure):
                    life.failure = message
                elif isinstance(message, Notice):
                    self._log_once(message)
                else:
                    child.role.on_message(child, message)
            if (channel.closed or life.failure) and child.life is life:
                if replace:
                    self._replace(child, life.failure or _cause_of_exit(life.process))
                else:
                    self._bury(child)

    def _log_once(self, notice: Notice) -> None:
        if notice.text not in self._noticed and len(self._noticed) < 10_000:
            self._noticed.add(notice.text)
            log.log(notice.level, "%s", notice.text)

    def _inspect(self, child: Child, life: _Life) -> Failure | None:
        now = self._clock.now()
        if life.process.exitcode is not None:  # its own children may be keeping the channel open
            self._listen([child], 0)
            return _cause_of_exit(life.process) if child.life is life else None
        if child.row[BEATS] != life.beats or child.row[COMPILING] or not child.busy:
            life.last_beat = now
        if child.row[BEATS] != life.beats or not _is_stopped(life.process):
            life.last_awake = now
        life.beats = child.row[BEATS]
        if now - life.last_awake >= FROZEN_SECONDS:
            return Failure("was frozen by a stop signal", "outside", from_outside=True)
        if now - life.last_beat >= self._hang_seconds:
            summary = f"hung for {self._hang_seconds:g} seconds (if it is only slow, raise --hang-seconds)"
            return Failure(summary, "hung")
        return None

    def _bury(self, child: Child) -> None:
        if life := child.life:
            child.life = None
            _kill(life.process)
            life.process.join(2)
            life.channel.close()
            with suppress(ValueError):  # stuck in the kernel; it ends when it comes out
                life.process.close()
            child.role.on_death(child)

    def _replace(self, child: Child, failure: Failure) -> None:
        assert child.life
        lived = child.life.last_beat - child.life.born
        self._bury(child)
        self._judge(child, failure, lived)

    def _judge(self, child: Child, failure: Failure, lived: float) -> None:
        if failure.bad_input:
            child.role.on_give_up(child, InputError(failure.summary))
            return
        if child.productive and (failure.from_outside or lived >= HEALTHY_SECONDS):
            child.strikes = 0
        # Failures of varying kinds count for less, but must not go on for ever either.
        repeated = failure.kind == child.last_failure or child.strikes == 0
        child.strikes += OUTSIDE_STRIKES if repeated and not failure.from_outside else STRIKES
        child.last_failure = failure.kind
        if child.strikes >= STRIKES * OUTSIDE_STRIKES:
            message = f"{child.name} keeps failing; it {failure.summary}\n\n{failure.details}"
            child.role.on_give_up(child, RunError(message.rstrip()))
            return
        log.warning("%s %s; replacing it", child.name, failure.summary)
        if failure.details:
            self._log_once(Notice(logging.WARNING, failure.details.rstrip()))
        child.restarts += 1
        self._vacant.insert(0, child)


def _kill(process: Process) -> None:
    # 255 is also what a child seems to return when only its fork server has died.
    if process.exitcode in (None, 255) and process.pid:
        with suppress(psutil.Error):
            victim = psutil.Process(process.pid)
            if process.exitcode is None or victim.name().startswith("hogwild"):
                victim.kill()


def _is_stopped(process: Process) -> bool:
    try:
        return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def _cause_of_exit(process: Process) -> Failure:
    process.join(1)
    status = process.exitcode
    if status is None or status == 255:
        return Failure("lost its connection or its fork server", "outside", from_outside=True)
    if status >= 0:
        return Failure(f"exited with status {status}", f"status {status}")
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    if name == "SIGKILL":
        return Failure(
            "was killed by SIGKILL (by someone, or for lack of memory)", "outside", from_outside=True
        )
    return Failure(f"was killed by {name}", name, from_outside=name == "SIGTERM")
