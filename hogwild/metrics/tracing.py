"""Wall time, CPU time and resident memory, by stage, within one process."""

import functools
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba.core.event

WAITING, COMPILING, START_UP, OTHER = "waiting", "compiling", "start-up", "other"
NOT_WORK = (WAITING, COMPILING, START_UP)

CALLS_PER_REPORT = 200  # the first of each report: short unbroken bursts read best on a timeline
SNAPSHOT_SECONDS = 0.1


@dataclass(slots=True)
class StageCost:
    """A stage's own cost, without that of the stages inside it."""

    calls: int = 0
    wall_s: float = 0.0
    cpu_s: float = 0.0
    memory_bytes: int = 0

    def add(self, other: "StageCost") -> None:
        self.calls += other.calls
        self.wall_s += other.wall_s
        self.cpu_s += other.cpu_s
        self.memory_bytes += other.memory_bytes


class MemorySnapshot(NamedTuple):
    """A process's memory, between stages."""

    time_s: float  # on the monotonic clock, which processes share
    resident_bytes: int
    by_stage: dict[str, int]  # each stage's change since the process began


@dataclass
class TraceReport:
    pid: int = field(default_factory=os.getpid)
    costs: dict[str, StageCost] = field(default_factory=lambda: defaultdict(StageCost))
    # Name, start on the monotonic clock, wall time, CPU time and memory change, inner stages included.
    calls: list[tuple[str, float, float, float, int]] = field(default_factory=list)
    snapshots: list[MemorySnapshot] = field(default_factory=list)


class Stopwatch:
    """Wall time alone. Use it as `with stopwatch.stage(name):`."""

    def __init__(self) -> None:
        self._report = TraceReport()
        self._open: list[list[Any]] = []  # a name, then readings at its start, then its inner stages' costs
        self._next = ""

    def stage(self, name: str) -> "Stopwatch":
        self._next = name
        return self

    def __enter__(self) -> None:
        self._open.append([self._next, time.monotonic(), 0.0])

    def __exit__(self, *_: object) -> None:
        name, start, inner_s = self._open.pop()
        wall_s = time.monotonic() - start
        cost = self._report.costs[name]
        cost.calls += 1
        cost.wall_s += wall_s - inner_s
        if self._open:
            self._open[-1][-1] += wall_s

    @contextmanager
    def outer_stage(self, name: str) -> Iterator[None]:
        """A stage within which numba's work is charged to `compiling`, whichever stage sets it off."""
        with numba.core.event.install_listener("numba:compiler_lock", _Compilation(self)), self.stage(name):
            yield

    def drain(self) -> TraceReport:
        report, self._report = self._report, TraceReport()
        return report


class Tracer(Stopwatch):
    """Adds CPU time, memory, and single calls for a timeline."""

    def __init__(self) -> None:
        super().__init__()
        self._memory_by_stage: Counter[str] = Counter()
        self._snapshot_due = 0.0

        self._page_bytes = os.sysconf("SC_PAGE_SIZE")

    def __enter__(self) -> None:
        memory = self._resident_bytes()
        self._open.append([self._next, time.monotonic(), time.thread_time(), memory, StageCost()])

    def __exit__(self, *_: object) -> None:
        cpu_end, end, resident = time.thread_time(), time.monotonic(), self._resident_bytes()
        name, start, cpu_start, resident_before, inner = self._open.pop()
        whole = StageCost(1, end - start, cpu_end - cpu_start, resident - resident_before)
        own_bytes = whole.memory_bytes - inner.memory_bytes
        cost = self._report.costs[name]
        cost.add(StageCost(1, whole.wall_s - inner.wall_s, whole.cpu_s - inner.cpu_s, own_bytes))
        self._memory_by_stage[name] += own_bytes
        if len(self._report.calls) < CALLS_PER_REPORT or cost.calls == 1:
            self._report.calls.append((name, start, whole.wall_s, whole.cpu_s, whole.memory_bytes))
        if self._open:
            self._open[-1][-1].add(whole)
        elif name != WAITING and end >= self._snapshot_due:
            self._snapshot_due = end + SNAPSHOT_SECONDS
            self._report.snapshots.append(MemorySnapshot(end, resident, dict(self._memory_by_stage)))

    def _resident_bytes(self) -> int:
        return int(os.pread(_statm(self._report.pid), 64, 0).split()[1]) * self._page_bytes


@functools.cache
def _statm(pid: int) -> int:
    """Rereading an open file is twenty times quicker than asking psutil."""
    return os.open("/proc/self/statm", os.O_RDONLY)


class _Compilation(numba.core.event.Listener):
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch, self._thread, self._depth = stopwatch, threading.get_ident(), 0

    def on_start(self, event: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth += 1
            if self._depth == 1:
                self._stopwatch.stage(COMPILING).__enter__()

    def on_end(self, event: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth -= 1
            if self._depth == 0:
                self._stopwatch.__exit__()
