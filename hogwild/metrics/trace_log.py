"""What `--trace` found: each stage's cost in each process, as a table, stages.json and trace.json."""

import dataclasses
import itertools
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from hogwild.metrics.telemetry import TelemetryReport
from hogwild.metrics.tracing import COMPILING, NOT_WORK, START_UP, MemorySnapshot, StageCost, TraceReport

log = logging.getLogger("hogwild")

STAGES_VERSION = 1
MAX_SNAPSHOTS = 100  # for each process
REPLAY_BYTES = "replay/bytes"

Key = tuple[str, str]  # a kind of process, and a stage


# For judging whether memory keeps growing.
PERIODS = 5  # that a process's life is cut into; the first is warm-up
LEAST_SNAPSHOTS = 2 * PERIODS
LEAST_GROWTH_BYTES = 4 * 2**20
STEADINESS = 0.4  # each period's rise is at least this share of the mean rise
LEAST_SHARE = 0.1  # of the process's growth
MAX_CANDIDATES = 10

MAX_CALLS = 40_000  # over all processes: 1.6 MB in memory, and about 6 MB in the file
MOST_BURSTS, LEAST_BURSTS = 256, 8  # for each process

_Item = TypeVar("_Item")


class TraceLog:
    """At the end, `save` is given the contents of stages.json and trace.json."""

    def __init__(self, save: Callable[[bytes, bytes], None]) -> None:
        self._save, self._timeline = save, Timeline()
        self._processes: dict[str, _Process] = defaultdict(_Process)
        self._shard_bytes: dict[str, float] = {}  # by worker

    def absorb(self, sender: str, report: TelemetryReport) -> None:
        if report.trace:
            self._processes[sender].absorb(report, self._cached_bytes(sender, report))
            self._timeline.add(sender, report.trace)

    def _cached_bytes(self, sender: str, report: TelemetryReport) -> float:
        """What fills up by design. Workers sample every shard of a replay, and the parent saves them all."""
        held = {name: value for name, value in report.levels.items() if name.endswith("/bytes")}
        if REPLAY_BYTES in held:
            self._shard_bytes[sender] = held[REPLAY_BYTES]
        if _kind(sender) in ("workers", "parent"):
            held[REPLAY_BYTES] = sum(self._shard_bytes.values())
        return sum(held.values())

    def close(self) -> None:
        """Log the table, and write the files."""
        names = sorted(self._processes, key=lambda name: (_kind(name) != "workers", len(name), name))
        growing = {name: self._processes[name].growing() for name in names}
        totals: dict[Key, StageCost] = defaultdict(StageCost)
        stages = []
        for name in names:
            for stage, cost in self._processes[name].costs.items():
                totals[_kind(name), stage].add(cost)
                figures = dataclasses.asdict(cost)
                stages.append({"process": name, "stage": stage, **figures, "growing": stage in growing[name]})
        memory = {name: self._processes[name].snapshots() for name in names}
        grown = {(_kind(name), stage) for name in names for stage in growing[name]}
        judged = any(len(memory[name]) >= LEAST_SNAPSHOTS for name in names if _kind(name) == "workers")
        log.info("Time and memory by stage:\n%s\n%s", _table(totals, grown), _verdict(totals, grown, judged))

        content = json.dumps({"format_version": STAGES_VERSION, "stages": stages}, indent=1)
        self._save(content.encode() + b"\n", self._timeline.to_json(memory))


class _Process:
    """One name's costs, over all the processes that have had it. Growth is judged in each life."""

    def __init__(self) -> None:
        self.costs: dict[str, StageCost] = defaultdict(StageCost)
        self.memory: EvenSample[tuple[MemorySnapshot, float]] = EvenSample(MAX_SNAPSHOTS)
        self._pid = 0
        self._grew_before: set[str] = set()

    def absorb(self, report: TelemetryReport, cached_bytes: float) -> None:
        assert report.trace
        if report.trace.pid != self._pid:
            self._grew_before, self._pid = self.growing(), report.trace.pid
            self.memory = EvenSample(MAX_SNAPSHOTS)
        for name, cost in report.trace.costs.items():
            self.costs[name].add(cost)
        for snapshot in report.trace.snapshots:
            self.memory.add((snapshot, cached_bytes))

    def snapshots(self) -> list[MemorySnapshot]:
        return [snapshot for snapshot, _ in self.memory.items]

    def growing(self) -> set[str]:
        cached_bytes = [cached for _, cached in self.memory.items]
        return self._grew_before | growing_stages(self.snapshots(), cached_bytes)


def _kind(process: str) -> str:
    return "workers" if process.startswith("worker ") else process


def _share_of_work(totals: dict[Key, StageCost], key: Key) -> str:
    work_s = sum(c.wall_s for (kind, stage), c in totals.items() if kind == key[0] and stage not in NOT_WORK)
    return "" if key[1] in NOT_WORK or not work_s else f"{totals[key].wall_s / work_s:.1%}"


def _table(totals: dict[Key, StageCost], grown: set[Key]) -> str:
    kinds = [kind for kind, _ in totals]
    rows = [("process", "stage", "calls", "wall s", "of work", "CPU s", "memory MB", "")]
    for key in sorted(totals, key=lambda key: (kinds.index(key[0]), key[1] in NOT_WORK, -totals[key].wall_s)):
        cost = totals[key]
        times = f"{cost.wall_s:.2f}", _share_of_work(totals, key), f"{cost.cpu_s:.2f}"
        memory = f"{cost.memory_bytes / 2**20:+.1f}", "growing" if key in grown else ""
        rows.append((*key, f"{cost.calls:,}", *times, *memory))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if k < 2 else '>'}{widths[k]}}" for k, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _verdict(totals: dict[Key, StageCost], grown: set[Key], judged: bool) -> str:
    lines = []
    if work := [key for key in totals if key[1] not in NOT_WORK]:
        kind, stage = key = max(work, key=lambda key: totals[key].wall_s)
        share = _share_of_work(totals, key)
        lines.append(f"Costliest stage: {stage} ({kind}), {totals[key].wall_s:.2f} s, {share} of the work.")
    lines += [f"Memory keeps growing in: {stage} ({kind})." for kind, stage in sorted(grown)]
    if not grown:
        lines.append("No stage keeps taking memory." if judged else "The run was too short to judge memory.")
    return "\n".join(lines)


def growing_stages(snapshots: Sequence[MemorySnapshot], cached_bytes: Sequence[float]) -> set[str]:
    """The stages that account for a steady rise in a process's memory, if there is one.

    `cached_bytes` is what bounded caches held at each snapshot, which is not counted as growth.
    """
    if len(snapshots) < LEAST_SNAPSHOTS:
        return set()
    rises = _rises(np.array([snapshot.resident_bytes for snapshot in snapshots]) - cached_bytes)
    growth = rises.sum()
    if growth < LEAST_GROWTH_BYTES or rises.min() < STEADINESS * rises.mean():
        return set()
    by_stage = {
        name: _rises([snapshot.by_stage.get(name, 0) for snapshot in snapshots]).sum()
        for name in snapshots[-1].by_stage
        if name not in (COMPILING, START_UP)
    }
    candidates = sorted(
        (name for name, rise in by_stage.items() if rise >= LEAST_SHARE * growth), key=by_stage.__getitem__
    )[-MAX_CANDIDATES:]
    # A stage whose memory another frees also rises for ever, so find those that add up to the growth.
    groups = (
        group for size in range(1, len(candidates) + 1) for group in itertools.combinations(candidates, size)
    )
    return set(min(groups, key=lambda group: abs(sum(map(by_stage.__getitem__, group)) - growth), default=()))


def _rises(series: Sequence[float] | np.ndarray) -> np.ndarray:
    """From each period's median to the next, after the warm-up."""
    return np.diff([np.median(period) for period in np.array_split(np.asarray(series), PERIODS)[1:]])


class EvenSample(Generic[_Item]):
    """At most `limit` items, evenly spaced over all that were added."""

    def __init__(self, limit: int) -> None:
        self.items: list[_Item] = []
        self._limit, self._stride, self._seen = limit, 1, 0

    def add(self, item: _Item) -> None:
        if self._seen % self._stride == 0:
            self.items.append(item)
            if len(self.items) > self._limit:
                self.halve()
        self._seen += 1

    def halve(self) -> None:
        del self.items[1::2]
        self._stride *= 2


class Timeline:
    """trace.json, in Chrome's trace format: bursts of consecutive calls from all through a run."""

    def __init__(self, max_calls: int = MAX_CALLS) -> None:
        self._max_calls, self._began_s = max_calls, time.monotonic()
        self._stage_numbers: dict[str, int] = {}
        self._bursts: dict[str, EvenSample[np.ndarray]] = defaultdict(lambda: EvenSample(MOST_BURSTS))
        self._sizes: dict[str, int] = {}

    def add(self, process: str, report: TraceReport) -> None:
        if not report.calls:
            return
        numbers = self._stage_numbers
        rows = [(numbers.setdefault(name, len(numbers)), *costs) for name, *costs in report.calls]
        self._bursts[process].add(np.array(rows))
        self._measure(process)
        while sum(self._sizes.values()) > self._max_calls:
            self._thin(max(self._sizes, key=self._sizes.__getitem__))

    def to_json(self, memory: Mapping[str, Sequence[MemorySnapshot]]) -> bytes:
        """`memory` names the processes in order, with the points of each one's memory curve."""
        events = (json.dumps(event, separators=(",", ":")) for event in self._events(memory))
        return ('{"displayTimeUnit":"ms","traceEvents":[\n' + ",\n".join(events) + "\n]}\n").encode()

    def _thin(self, process: str) -> None:
        bursts = self._bursts[process]
        if len(bursts.items) >= 2 * LEAST_BURSTS:
            bursts.halve()
        else:
            length = max(map(len, bursts.items)) // 2
            bursts.items = [burst[:length].copy() for burst in bursts.items]
        self._measure(process)

    def _measure(self, process: str) -> None:
        self._sizes[process] = sum(map(len, self._bursts[process].items))

    def _events(self, memory: Mapping[str, Sequence[MemorySnapshot]]) -> Iterator[dict[str, Any]]:
        stages = list(self._stage_numbers)
        for number, (process, snapshots) in enumerate(memory.items(), 1):
            track = {"pid": number, "tid": number}  # not the real ids: a replacement keeps its track
            yield {"ph": "M", "name": "process_name", **track, "args": {"name": process}}
            for snapshot in snapshots:
                when, level = self._microseconds(snapshot.time_s), round(snapshot.resident_bytes / 2**20, 2)
                yield {"ph": "C", "name": "resident memory", **track, "ts": when, "args": {"MB": level}}
            calls = [call for burst in self._bursts[process].items for call in burst.tolist()]
            for stage, start_s, wall_s, cpu_s, memory_bytes in sorted(calls, key=lambda call: call[1]):
                start, end = self._microseconds(start_s), self._microseconds(start_s + wall_s)
                yield {
                    "ph": "X",
                    "name": stages[int(stage)],
                    **track,
                    "ts": start,
                    "dur": end - start,
                    "args": {"cpu_us": round(cpu_s * 1e6), "memory_bytes": int(memory_bytes)},
                }

    def _microseconds(self, time_s: float) -> int:
        return round((time_s - self._began_s) * 1e6)
