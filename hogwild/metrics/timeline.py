"""trace.json: stretches of calls from all through a run, in Chrome's trace format."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from hogwild.metrics.tracing import Snapshot, TraceReport

MAX_CALLS = 40_000  # over all processes: 1.6 MB in memory, and about 6 MB in the file
MOST_STRETCHES, LEAST_STRETCHES = 256, 8  # for each process

Item = TypeVar("Item")


class EvenSample(Generic[Item]):
    """At most `limit` items, evenly spaced over all that were added."""

    def __init__(self, limit: int) -> None:
        self.items: list[Item] = []
        self._limit, self._stride, self._seen = limit, 1, 0

    def add(self, item: Item) -> None:
        if self._seen % self._stride == 0:
            self.items.append(item)
            if len(self.items) > self._limit:
                self.halve()
        self._seen += 1

    def halve(self) -> None:
        del self.items[1::2]
        self._stride *= 2


class Timeline:
    def __init__(self, max_calls: int = MAX_CALLS) -> None:
        self._max_calls, self._began_s = max_calls, time.monotonic()
        self._stage_numbers: dict[str, int] = {}
        self._stretches: dict[str, EvenSample[np.ndarray]] = defaultdict(lambda: EvenSample(MOST_STRETCHES))
        self._sizes: dict[str, int] = {}

    def add(self, process: str, report: TraceReport) -> None:
        if not report.calls:
            return
        numbers = self._stage_numbers
        rows = [(numbers.setdefault(name, len(numbers)), *costs) for name, *costs in report.calls]
        self._stretches[process].add(np.array(rows))
        self._measure(process)
        while sum(self._sizes.values()) > self._max_calls:
            self._thin(max(self._sizes, key=self._sizes.__getitem__))

    def to_json(self, memory: Mapping[str, Sequence[Snapshot]]) -> bytes:
        """`memory` names the processes in order, with the points of each one's memory curve."""
        events = (json.dumps(event, separators=(",", ":")) for event in self._events(memory))
        return ('{"displayTimeUnit":"ms","traceEvents":[\n' + ",\n".join(events) + "\n]}\n").encode()

    def _thin(self, process: str) -> None:
        stretches = self._stretches[process]
        if len(stretches.items) >= 2 * LEAST_STRETCHES:
            stretches.halve()
        else:
            length = max(map(len, stretches.items)) // 2
            stretches.items = [stretch[:length].copy() for stretch in stretches.items]
        self._measure(process)

    def _measure(self, process: str) -> None:
        self._sizes[process] = sum(map(len, self._stretches[process].items))

    def _events(self, memory: Mapping[str, Sequence[Snapshot]]) -> Iterator[dict[str, Any]]:
        stages = list(self._stage_numbers)
        for number, (process, snapshots) in enumerate(memory.items(), 1):
            track = {"pid": number, "tid": number}  # not the real ids: a replacement keeps its track
            yield {"ph": "M", "name": "process_name", **track, "args": {"name": process}}
            for snapshot in snapshots:
                when, level = self._microseconds(snapshot.time_s), round(snapshot.resident_bytes / 2**20, 2)
                yield {"ph": "C", "name": "resident memory", **track, "ts": when, "args": {"MB": level}}
            calls = [call for stretch in self._stretches[process].items for call in stretch.tolist()]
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
