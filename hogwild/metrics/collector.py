"""The parent's side of the metrics: children's reports come in, and go out as rows of metrics.jsonl."""

import io
import json
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from hogwild.metrics.telemetry import Histogram, Telemetry, TelemetryReport
from hogwild.metrics.trace_log import TraceLog
from hogwild.metrics.tracing import NOT_WORK

log = logging.getLogger("hogwild")

BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class MetricsRecord:
    """What happened since the last record of an earlier step, up to `env_steps`."""

    env_steps: int
    scalars: dict[str, float]
    histograms: dict[str, Histogram]


class Sink(Protocol):
    def write(self, record: MetricsRecord) -> None: ...

    def close(self) -> None: ...


class MetricsCollector:
    """Merges reports, and writes a record to every sink at each `flush`. A sink may fail; the run goes on."""

    def __init__(
        self,
        sinks: Sequence[Sink],
        totals: Mapping[str, float],
        env_steps: int,
        seconds: float,
        trace: TraceLog | None = None,
    ) -> None:
        self.totals: dict[str, float] = defaultdict(float, totals)
        self.telemetry = Telemetry(trace=trace is not None)  # the parent's own
        self._sinks, self._trace = sinks, trace
        self._failing: set[int] = set()
        self._merged, self._flushed = TelemetryReport(), TelemetryReport()  # since the last record, and in it
        self._scalars: dict[str, float] = {}
        self._levels: dict[str, dict[str, float]] = defaultdict(dict)
        self._worker_steps: dict[int, int] = {}  # at the last record
        self._work_s: dict[str, float] = defaultdict(float)  # by stage, since the last record
        self._time_shares: dict[str, float] = {}
        self.env_steps, self.seconds = env_steps, seconds  # of the last record

    def absorb(self, sender: str, report: TelemetryReport) -> None:
        with self.telemetry.stage("merging reports"):
            self._absorb(sender, report)

    def _absorb(self, sender: str, report: TelemetryReport) -> None:
        self._merged.merge(report)
        if self._trace:
            self._trace.absorb(sender, report)
        if report.trace and sender.startswith("worker"):
            for stage, cost in report.trace.costs.items():
                if stage not in NOT_WORK:
                    self._work_s[stage] += cost.wall_s
        for name, amount in report.counts.items():
            if name.startswith("non_finite/") and not self.totals[name]:
                log.warning(
                    "%s met NaN or infinite %s; they are counted, and not learned from",
                    sender,
                    name.partition("/")[2],
                )
            self.totals[name] += amount
        for name, value in report.levels.items():
            self._levels[name][sender] = value

    def note(self, scalars: Mapping[str, float]) -> None:
        """Add the parent's own values to the next record."""
        self._scalars |= scalars

    def flush(self, env_steps: int, seconds: float, worker_steps: Sequence[int] = ()) -> MetricsRecord:
        """`worker_steps` are each worker's steps since this object was made."""
        self._absorb("parent", self.telemetry.drain())
        if env_steps == self.env_steps:  # this record replaces the last, so it must cover that time too
            self._flushed.merge(self._merged)
            self._merged = self._flushed
        scalars = {"seconds": seconds, "time": time.time()}
        if (elapsed := seconds - self.seconds) > 0 and env_steps > self.env_steps:
            scalars["steps_per_second"] = (env_steps - self.env_steps) / elapsed
            for index, steps in enumerate(worker_steps):
                taken = steps - self._worker_steps.get(index, 0)
                scalars[f"steps_per_second/worker_{index}"] = taken / elapsed
        self._worker_steps = dict(enumerate(worker_steps))
        scalars |= self._latest_time_shares()
        scalars |= {name: total / count for name, (total, count) in self._merged.means.items()}
        for name, histogram in self._merged.spreads.items():
            scalars |= {f"{name}_{statistic}": value for statistic, value in histogram.statistics().items()}
        scalars |= {name: sum(by_sender.values()) for name, by_sender in self._levels.items()}
        histograms = {
            name: h for name, h in (self._merged.spreads | self._merged.histograms).items() if h.count
        }
        record = MetricsRecord(env_steps, scalars | self.totals | self._scalars, histograms)
        self._flushed, self._merged, self._scalars = self._merged, TelemetryReport(), {}
        self.env_steps, self.seconds = env_steps, seconds
        for index, sink in enumerate(self._sinks):
            try:
                sink.write(record)
                self._failing.discard(index)
            except OSError as error:
                if index not in self._failing:
                    log.warning("Metrics are not being written (%s); training goes on", error)
                self._failing.add(index)
        return record

    def _latest_time_shares(self) -> dict[str, float]:
        """Stages that were not seen this time get zero; with no report at all, the last shares stand."""
        if total_s := sum(self._work_s.values()):
            self._time_shares = {f"time/{stage}": wall_s / total_s for stage, wall_s in self._work_s.items()}
            self._work_s.update(dict.fromkeys(self._work_s, 0.0))
        return self._time_shares

    def close(self) -> None:
        self._absorb("parent", self.telemetry.drain())
        for output in (self._trace, *self._sinks):
            try:
                if output:
                    output.close()
            except OSError as error:
                log.warning("The last metrics were not written (%s)", error)


class JsonLinesSink:
    """metrics.jsonl. Its `env_steps` strictly increase: rows after the step resumed from are dropped."""

    def __init__(self, path: Path, env_steps: int) -> None:
        self._last: dict[str, Any] = {}
        self._last_start = self._end = 0
        for start, line in lines_backwards(path):
            if (row := parsed_row(line)) and row["env_steps"] <= env_steps:
                self._last, self._last_start, self._end = row, start, start + len(line)
                break
        path.touch()
        self._file = path.open("r+b", buffering=0)
        self._file.truncate(self._end)

    def last_record(self) -> MetricsRecord | None:
        """The last row's scalars."""
        scalars = {
            name: value for name, value in self._last.items() if name not in ("env_steps", "histograms")
        }
        return MetricsRecord(self._last["env_steps"], scalars, {}) if self._last else None

    def write(self, record: MetricsRecord) -> None:
        again = self._last.get("env_steps") == record.env_steps
        earlier, start = (self._last, self._last_start) if again else ({}, self._end)
        row: dict[str, Any] = {**earlier, "env_steps": record.env_steps, **record.scalars}
        if record.histograms:
            quantiles = {name: histogram.quantiles() for name, histogram in record.histograms.items()}
            row["histograms"] = earlier.get("histograms", {}) | quantiles
        line = json.dumps(row).encode() + b"\n"
        self._end = start  # if the disk is full, no half line stays
        try:
            self._file.seek(start)
            while line:
                line = line[self._file.write(line) :]
            self._last, self._last_start, self._end = row, start, self._file.tell()
        finally:
            self._file.truncate(self._end)

    def close(self) -> None:
        self._file.close()


def read_metrics(path: Path) -> list[dict]:
    """Every whole row, also of a run in progress."""
    return list(rows_of(path))


def rows_of(path: Path) -> Iterator[dict]:
    if path.exists():
        with path.open("rb") as file:
            yield from filter(None, map(parsed_row, file))


def last_row(path: Path, having: str = "env_steps") -> dict[str, Any]:
    """The newest whole row that has this name, or an empty one. Nothing before it is read."""
    rows = (parsed_row(line) for _, line in lines_backwards(path, json.dumps(having).encode()))
    return next((row for row in rows if row and having in row), {})


def lines_backwards(path: Path, holding: bytes = b"") -> Iterator[tuple[int, bytes]]:
    """Each line that holds these bytes, and where it starts, from the last to the first."""
    if not path.exists():
        return
    with path.open("rb") as file:
        start, rest = file.seek(0, os.SEEK_END), b""
        while start:
            size = min(start, max(BLOCK_BYTES, len(rest)))
            start = file.seek(start - size)
            block = file.read(size) + rest
            cut = (block.find(b"\n") + 1 or len(block)) if start else 0  # its first line may begin earlier
            rest, end = block[:cut], start + len(block)
            if holding in block:
                for line in reversed(io.BytesIO(block[cut:]).readlines()):
                    end -= len(line)
                    if holding in line:
                        yield end, line


def parsed_row(line: bytes) -> dict[str, Any] | None:
    """None for a line that is damaged, or still being written."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    whole = line.endswith(b"\n") and isinstance(row, dict) and isinstance(row.get("env_steps"), int)
    return row if whole else None
