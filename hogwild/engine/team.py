"""The workers of a run, as the parent sees them."""

import dataclasses
import functools
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import threadpoolctl
import torch
from numba.core import event as numba_events

from hogwild.engine.protocols import Algorithm
from hogwild.engine.store import Store
from hogwild.engine.worker import (
    GO,
    LEAVE,
    REPORT_SECONDS,
    TURN_ENDED,
    FirstWorkDone,
    WorkerLoop,
    WorkerPlan,
    run_worker,
)
from hogwild.metrics.telemetry import TelemetryReport
from hogwild.processes.child import COMPILING, TURN, ParentLink
from hogwild.processes.machine import usable_cores
from hogwild.processes.supervisor import Child, Supervisor

TURN_SECONDS = 0.25
TICK_SECONDS, WAITING_SECONDS = 0.1, 0.005
LEAVING_SECONDS = 2.0

OnReport = Callable[[str, TelemetryReport], None]


class Team(Protocol):
    """All the workers of one node: `ProcessTeam`, or with `--num-processes 0`, `InlineTeam`."""

    has_updated: bool  # true from the first update on
    first_work_seconds: float  # what that update and its steps took, without compiling

    def compiling_seconds(self) -> float:
        """How long training has stood still for compiling, since the first update. Ask often."""
        ...

    @property
    def restarts(self) -> int: ...

    @property
    def is_waiting(self) -> bool:
        """Whether the store's pause has come, and every update before it is in."""
        ...

    def switch_to(self, algorithm: Algorithm) -> None:
        """Have each worker make its environments anew. The weights, counters and schedules carry on."""
        ...

    def tick(self) -> float:
        """Do the team's share of the parent's loop, and return how long the parent may now sleep."""
        ...

    def stop(self) -> None: ...


class ProcessTeam:
    """Worker processes, of which at most `max_active` compute at once. They take turns.

    Time-slicing more workers than cores adds staleness and no speed. The parent hands out the turns,
    so there is no lock for a dead worker to hold.
    """

    def __init__(
        self, plan: WorkerPlan, store: Store, supervisor: Supervisor, *, max_active: int, on_report: OnReport
    ) -> None:
        self._plan, self._store, self._supervisor = plan, store, supervisor
        self._max_active, self._on_report = max_active, on_report
        self._waiting: deque[Child] = deque()
        self._turns: dict[Child, float] = {}  # those that have a turn, and when it began
        # Until all have been forked, leave the fork server its share of the cores.
        self._unstarted, self._turn_limit = plan.workers, min(max_active, usable_cores())
        self._outdated: set[Child] = set()  # those that have not been sent the newest plan
        self._stopping = False
        self.has_updated, self.first_work_seconds = False, 0.0
        self._compiling_seconds, self._asked = 0.0, math.inf
        # One for each core starts at once. The rest share the kernels that those load, so they start later.
        self._children: list[Child] = []
        self._add_workers(min(plan.workers, self._turn_limit))

    def compiling_seconds(self) -> float:
        earlier, self._asked = self._asked, time.monotonic()
        if self._turns and all(child.row[COMPILING] for child in self._turns):
            self._compiling_seconds += min(max(0.0, self._asked - earlier), 2 * TICK_SECONDS)
        return self._compiling_seconds

    @property
    def restarts(self) -> int:
        return sum(child.restarts for child in self._children)

    @property
    def is_waiting(self) -> bool:
        return self._store.is_paused() and not self._turns

    def switch_to(self, algorithm: Algorithm) -> None:
        self._plan, self._outdated = dataclasses.replace(self._plan, algorithm=algorithm), set(self._children)
        for child in self._turns:
            child.row[TURN] = 0

    def tick(self) -> float:
        """Give out the free turns, and for each worker that still waits, end a turn that is used up."""
        self._give_turns()
        ending = sum(not child.row[TURN] for child in self._turns)  # told to stop, but not yet stopped
        for child, since in self._turns.items():
            if ending < len(self._waiting) and child.row[TURN] and time.monotonic() - since >= TURN_SECONDS:
                child.row[TURN] = 0
                ending += 1
        return TICK_SECONDS

    def stop(self) -> None:
        self._stopping = True
        for child in self._children:
            child.row[TURN] = 0
            child.send(LEAVE)
        self._supervisor.stop(self._children, grace_seconds=LEAVING_SECONDS)

    def _add_workers(self, total: int) -> None:
        for index in range(len(self._children), total):
            self._children.append(self._supervisor.add(f"worker {index}", self, index, self._store))

    def _give_turns(self) -> None:
        if self._stopping or self._store.is_paused():
            return
        while self._waiting and len(self._turns) < self._turn_limit:
            child = self._waiting.popleft()
            self._turns[child] = time.monotonic()
            child.row[TURN], child.busy = 1, True
            child.send(self._plan if child in self._outdated else GO)
            self._outdated.discard(child)

    # The rest is the supervisor's `Role`.

    def job(self, child: Child) -> Callable[[ParentLink, Any], None]:
        return functools.partial(run_worker, self._plan, child.index, child.restarts)

    def on_start(self, child: Child) -> None:
        if not child.restarts:
            self._unstarted -= 1
        if self._unstarted <= 0:
            self._turn_limit = self._max_active
        if child.restarts:  # a replacement goes first, so that a fault that repeats is soon known
            self._waiting.appendleft(child)
        else:
            self._waiting.append(child)
        self._give_turns()

    def on_message(self, child: Child, message: Any) -> None:
        if message == TURN_ENDED:
            del self._turns[child]
            child.busy = False
            self._waiting.append(child)
            self._give_turns()
        elif isinstance(message, FirstWorkDone):
            if not self.has_updated:
                self.first_work_seconds = message.seconds
            child.productive = self.has_updated = True
            if not self._stopping:
                self._add_workers(self._plan.workers)
        else:
            self._on_report(child.name, message)

    def on_death(self, child: Child) -> None:
        self._store.release(child.index)
        self._turns.pop(child, None)
        if child in self._waiting:
            self._waiting.remove(child)

    def on_give_up(self, child: Child, error: Exception) -> None:
        raise error


class _CompilingClock(numba_events.Listener):
    """In CPU time, which does not run on while the process is suspended."""

    def __init__(self) -> None:
        self.seconds, self._depth, self._began = 0.0, 0, 0.0

    def on_start(self, event: Any) -> None:
        self._depth, self._began = self._depth + 1, self._began if self._depth else time.thread_time()

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        self.seconds += 0.0 if self._depth else time.thread_time() - self._began


class InlineTeam:
    """One worker in the parent itself: deterministic, and open to a debugger."""

    restarts = 0

    def __init__(
        self, plan: WorkerPlan, store: Store, *, on_report: OnReport, heartbeat: Callable[[], None]
    ) -> None:
        self._plan, self._store, self._heartbeat = plan, store, heartbeat
        self._worker = WorkerLoop(plan, store, 0, 0, heartbeat)
        self._on_report = on_report
        self._reported = time.monotonic()
        self._threads = torch.get_num_threads()
        self._thread_limits = threadpoolctl.threadpool_limits(1)
        torch.set_num_threads(1)
        self.has_updated, self.first_work_seconds = False, 0.0
        self._compiling = _CompilingClock()

    def compiling_seconds(self) -> float:
        return self._compiling.seconds

    @property
    def is_waiting(self) -> bool:
        return self._store.is_paused()

    def switch_to(self, algorithm: Algorithm) -> None:
        self._report()
        self._worker.close()
        plan = dataclasses.replace(self._plan, algorithm=algorithm)
        self._worker = WorkerLoop(plan, self._store, 0, 0, self._heartbeat)

    def tick(self) -> float:
        if self.is_waiting:
            return WAITING_SECONDS
        if self.has_updated:
            with numba_events.install_listener("numba:compiler_lock", self._compiling):
                self._worker.work()
        else:
            self.has_updated, self.first_work_seconds = True, self._worker.first_work()
        if time.monotonic() - self._reported >= REPORT_SECONDS or self.is_waiting:
            self._report()
        return 0.0

    def stop(self) -> None:
        self._thread_limits.restore_original_limits()
        torch.set_num_threads(self._threads)
        self._report()
        self._worker.close()

    def _report(self) -> None:
        self._reported = time.monotonic()
        self._on_report("worker 0", self._worker.telemetry.drain())
