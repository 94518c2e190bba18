"""The parent's side of supervision: start children, hear them, and replace those that die or stall."""

import functools
import logging
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import psutil
import torch

from hogwild.errors import RunError
from hogwild.processes.channel import Channel, pickled, wait
from hogwild.processes.child import (
    BEATS,
    COMPILING,
    CURRENT_INPUT,
    SHOW_STACK,
    Assignment,
    LogLine,
    ParentLink,
    run_child,
)
from hogwild.processes.failures import CrashCounts, Failure, FailureCounts, InputName
from hogwild.processes.forkserver import LOST, ForkedProcess, kill_server, server_pid
from hogwild.processes.machine import AwakeClock, check_shared_memory, reserve_open_files
from hogwild.processes.shared_memory import STRIDE, nameless_shared_memory, pickle_shared
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

INSPECTION_SECONDS = 0.5
FROZEN_INSPECTIONS = 4  # in a row; the processes of a job that was suspended wake up one by one
START_SECONDS = 300  # importing torch from a busy network file system can take minutes


class Role(Protocol):
    """What a kind of child does, and what the parent does about it."""

    def job(self, child: "Child") -> Callable[[ParentLink, Any], None]:
        """What to run in the child; asked again for each replacement."""
        ...

    def on_start(self, child: "Child") -> None: ...

    def on_message(self, child: "Child", message: Any) -> None: ...

    def on_death(self, child: "Child") -> None: ...

    def on_give_up(self, child: "Child", error: Exception) -> None: ...


@dataclass(eq=False)
class _Life:
    """One process of a child, from its start to its death."""

    process: ForkedProcess
    channel: Channel
    born: float
    last_beat: float
    beats: int = 0
    seen_stopped: int = 0
    cpu_seconds: float = 0.0
    failure: Failure | None = None
    input_names: dict[int, str] = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class Child:
    """A named child, such as "worker 3". A process that fails is replaced by another under the same name."""

    name: str
    role: Role
    index: int  # among the children of its role
    row: memoryview  # its status, in shared memory
    shared: Any
    life: _Life | None = None
    restarts: int = 0
    cpu_seconds: float = 0.0  # of all its lives, as last inspected
    busy: bool = False  # set by its role while heartbeats are due
    productive: bool = False  # set by its role once this life has got something done
    failures: FailureCounts = field(default_factory=FailureCounts)

    def send(self, message: Any) -> None:
        if self.life:
            self.life.channel.send(message)


class Supervisor:
    """For at most `capacity` children. It acts only inside `poll` and `stop`, in the caller's thread."""

    def __init__(self, capacity: int, *, hang_seconds: float) -> None:
        reserve_open_files(capacity)
        check_shared_memory(capacity * STRIDE * 8)
        with nameless_shared_memory():
            self._rows = torch.zeros(capacity, STRIDE, dtype=torch.int64).share_memory_()
        self._hang_seconds = hang_seconds
        self._children: list[Child] = []
        self._unstarted: list[Child] = []
        self._clock = AwakeClock()
        self._inspected = 0.0
        self._server_seen_stopped = 0
        self._first_to_fail: dict[str, Child] = {}
        self._logged: set[str] = set()
        self._crashes = CrashCounts()
        self.stopping: Callable[[], bool] = lambda: False  # whether a signal has asked the run to end

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(self._children, grace_seconds=0)

    @property
    def cpu_seconds(self) -> float:
        """What the machine has really given to the children, and to the thread that asks."""
        return time.thread_time() + sum(child.cpu_seconds for child in self._children)

    def add(self, name: str, role: Role, index: int = 0, shared: Any = None) -> Child:
        """Add a child; `poll` starts it. `shared` may hold shared tensors, which the job may not."""
        row = self._rows.numpy()[len(self._children)].data
        child = Child(name=name, role=role, index=index, row=row, shared=shared)
        self._children.append(child)
        self._unstarted.append(child)
        return child

    def restart(self, child: Child) -> None:
        """Give a child that has no process a new one, ahead of any others that are waiting."""
        if child.life is None and child not in self._unstarted:
            self._unstarted.insert(0, child)

    def poll(self, timeout: float) -> None:
        """Deliver messages to the roles, and start a child that is waiting."""
        if self._unstarted:
            timeout = min(timeout, 0.01)
            # One at a time, as descriptors on their way to the fork server count as open files.
            if all(child.life.process.pid for child in self._children if child.life):
                self._start(self._unstarted.pop(0))
        self._listen(self._children, timeout)
        if self._clock.now() - self._inspected >= INSPECTION_SECONDS:
            self._inspected = self._clock.now()
            self._inspect_server()
            for child in self._children:
                if child.life and (failure := self._inspect(child, child.life)):
                    self._replace(child, failure)

    def stop(self, children: list[Child], *, grace_seconds: float) -> None:
        """End children for good. Those that have been asked to leave get time to report first."""
        self._unstarted = [child for child in self._unstarted if child not in children]
        began = time.monotonic()
        deadline = began + grace_seconds
        while any(child.life for child in children) and (now := time.monotonic()) < deadline:
            compiling = any(child.life and child.row[COMPILING] for child in children)
            if compiling and not self.stopping() and now - began < self._hang_seconds:
                deadline = now + grace_seconds  # a short first run ends while its update is being compiled
            self._listen(children, 0.05, replace=False)
        for child in children:
            if child.life:
                child.life.process.kill()
        for child in children:
            self._clean_up(child)

    def _start(self, child: Child) -> None:
        child.row[BEATS] = child.row[COMPILING] = child.row[CURRENT_INPUT] = 0
        child.busy = child.productive = False
        job = pickled(child.role.job(child))
        shared, descriptors = pickle_shared((self._rows[self._children.index(child)], child.shared))
        try:
            assignment = Assignment(job=job, shared=shared, quarantined=self._crashes.quarantined)
            ours, theirs = socket.socketpair()
            with theirs, ExitStack() as on_error:
                on_error.callback(ours.close)
                process = ForkedProcess(
                    functools.partial(run_child, child.name), [theirs.fileno(), *descriptors]
                )
                on_error.pop_all()
        except OSError as error:
            failure = Failure(f"could not be started ({error})", "start")
            child.failures.add(failure, busy=False, productive=False, seconds=0)
            self._restart_or_give_up(child, failure)
            return
        now = self._clock.now()
        child.life = _Life(process, Channel(ours), born=now, last_beat=now)
        child.send(assignment)
        child.role.on_start(child)

    def _listen(self, children: list[Child], timeout: float, *, replace: bool = True) -> None:
        owners = {child.life.channel: (child, child.life) for child in children if child.life}
        for channel in wait(list(owners), timeout):
            child, life = owners[channel]
            for message in channel.receive():
                if isinstance(message, Failure):
                    life.failure = message
                elif isinstance(message, LogLine):
                    self._log_once(message)
                elif isinstance(message, InputName):
                    life.input_names[message.number] = message.name
                else:
                    child.role.on_message(child, message)
            if (channel.closed or life.failure) and child.life is life:
                if replace:
                    self._replace(child, life.failure or _cause_of_exit(life.process))
                else:
                    self._clean_up(child)

    def _log_once(self, line: LogLine) -> None:
        if line.text not in self._logged and len(self._logged) < 10_000:
            self._logged.add(line.text)
            log.log(line.level, "%s", line.text)

    def _inspect(self, child: Child, life: _Life) -> Failure | None:
        now = self._clock.now()
        if life.process.exit_status is not None:  # its own children may be keeping the channel open
            self._listen([child], 0)
            return _cause_of_exit(life.process) if child.life is life else None
        if life.process.pid is None:
            life.last_beat = now
            if now - life.born < START_SECONDS:
                return None
            kill_server()
            return Failure(f"was not started by the fork server within {START_SECONDS} seconds", "start")
        moved, life.beats = child.row[BEATS] != life.beats, child.row[BEATS]
        if moved or child.busy:  # the others are asleep
            _count_cpu_time(child, life)
        if moved or child.row[COMPILING] or not child.busy:
            life.last_beat = now
        life.seen_stopped = life.seen_stopped + 1 if not moved and _is_stopped(life.process.pid) else 0
        if life.seen_stopped >= FROZEN_INSPECTIONS:
            return Failure("was frozen by a stop signal", from_outside=True)
        if now - life.last_beat >= self._hang_seconds:
            _show_stack(child.name, life.process)
            summary = f"hung for {self._hang_seconds:g} seconds (if it is only slow, raise --hang-seconds)"
            return Failure(summary, "hung")
        return None

    def _inspect_server(self) -> None:
        self._server_seen_stopped = self._server_seen_stopped + 1 if _is_stopped(server_pid()) else 0
        if self._server_seen_stopped >= FROZEN_INSPECTIONS:
            log.warning("The fork server was frozen by a stop signal; replacing it")
            kill_server()

    def _clean_up(self, child: Child) -> None:
        if life := child.life:
            child.life = None
            life.process.close()
            life.channel.close()
            child.role.on_death(child)

    def _replace(self, child: Child, failure: Failure) -> None:
        assert child.life
        if failure.crashed and (culprit := child.life.input_names.get(child.row[CURRENT_INPUT])):
            failure = self._crashes.blame(culprit, failure)
        seconds = child.life.last_beat - child.life.born
        child.failures.add(failure, busy=child.busy, productive=child.productive, seconds=seconds)
        self._clean_up(child)
        self._restart_or_give_up(child, failure)

    def _restart_or_give_up(self, child: Child, failure: Failure) -> None:
        if failure.bad_input:
            child.role.on_give_up(child, InputError(failure.summary))
        elif child.failures.too_many:
            message = f"{child.name} keeps failing; it {failure.summary}\n\n{failure.details}"
            child.role.on_give_up(child, RunError(message.rstrip()))
        elif failure.from_outside and self.stopping():  # schedulers signal every process of a job
            self.restart(child)
        else:
            # Children that start together meet the same fault together.
            first = self._first_to_fail.setdefault(failure.summary, child)
            if first is child or failure.from_outside or any(each.productive for each in self._children):
                log.warning("%s %s; replacing it", child.name, failure.summary)
            if failure.details:
                self._log_once(LogLine(logging.WARNING, failure.details.rstrip()))
            child.restarts += 1
            self.restart(child)


def _count_cpu_time(child: Child, life: _Life) -> None:
    if handle := life.process.handle:
        with suppress(psutil.Error):
            times = handle.cpu_times()
            child.cpu_seconds += times.user + times.system - life.cpu_seconds
            life.cpu_seconds = times.user + times.system


def _is_stopped(pid: int | None) -> bool:
    try:
        return pid is not None and psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def _show_stack(name: str, process: ForkedProcess) -> None:
    if process.handle:
        log.info("%s is stuck here:", name)
        with suppress(psutil.Error):
            process.handle.send_signal(SHOW_STACK)
            time.sleep(0.1)


def _cause_of_exit(process: ForkedProcess) -> Failure:
    status = process.wait(1)
    if process.pid is None:  # if the server dies of its imports, it will do so every time
        return Failure("was not started, as the fork server ended first", "start")
    if status is None or status == LOST:
        return Failure("lost its connection or its fork server", from_outside=True)
    return Failure.of_exit(status)
