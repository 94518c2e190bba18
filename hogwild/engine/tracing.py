"""Wall time, CPU time and resident memory, by stage, within one process."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

EVENTS_PER_REPORT = 400  # the first of each report: short unbroken stretches read best on a timeline


@dataclass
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


@dataclass
class TraceReport:
    costs: dict[str, StageCost] = field(default_factory=dict)
    # Name, start on the monotonic clock, wall time, CPU time and memory change, inner stages included.
    events: list[tuple[str, float, float, float, int]] = field(default_factory=list)


class Tracer:
    def __init__(self) -> None:
        self._report = TraceReport()
        self._inner = [StageCost()]
        self._process = psutil.Process()
        self._page_bytes = os.sysconf("SC_PAGE_SIZE")
        # Rereading an open file is twenty times quicker than asking psutil.
        self._statm = Path("/proc/self/statm").open("rb", buffering=0) if psutil.LINUX else None  # noqa: SIM115

    def _resident_bytes(self) -> int:
        if self._statm is None:
            return self._process.memory_info().rss
        return int(os.pread(self._statm.fileno(), 64, 0).split()[1]) * self._page_bytes

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._inner.append(StageCost())
        memory, cpu, start = self._resident_bytes(), time.thread_time(), time.monotonic()
        try:
            yield
        finally:
            wall, cpu = time.monotonic() - start, time.thread_time() - cpu
            memory = self._resident_bytes() - memory
            inner = self._inner.pop()
            self._inner[-1].add(StageCost(1, wall, cpu, memory))
            own = StageCost(1, wall - inner.wall_s, cpu - inner.cpu_s, memory - inner.memory_bytes)
            self._report.costs.setdefault(name, StageCost()).add(own)
            if len(self._report.events) < EVENTS_PER_REPORT:
                self._report.events.append((name, start, wall, cpu, memory))

    def drain(self) -> TraceReport:
        report, self._report = self._report, TraceReport()
        return report
