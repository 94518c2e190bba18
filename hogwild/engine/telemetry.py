"""The one path for metrics: a process records into a `Telemetry`, and the parent merges its reports."""

import math
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from hogwild.engine.histogram import Histogram
from hogwild.engine.tracing import Tracer, TraceReport

_UNTRACED = nullcontext()


@dataclass
class Report:
    """What was recorded over some time, by one process or by several."""

    means: dict[str, list[float]] = field(default_factory=dict)  # name: [sum, count]
    spreads: dict[str, Histogram] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    levels: dict[str, float] = field(default_factory=dict)
    trace: TraceReport | None = None

    def merge(self, other: "Report") -> None:
        """Add another's means, spreads and histograms; counts and levels are kept by sender."""
        for name, (total, count) in other.means.items():
            mine = self.means.setdefault(name, [0.0, 0])
            mine[0] += total
            mine[1] += count
        for ours, theirs in ((self.spreads, other.spreads), (self.histograms, other.histograms)):
            for name, histogram in theirs.items():
                ours.setdefault(name, Histogram()).merge(histogram)


class Telemetry:
    """Values that are not finite are left out."""

    def __init__(self, *, trace: bool = False, debug_histograms: bool = False) -> None:
        self.debug_histograms = debug_histograms
        self._tracer = Tracer() if trace else None
        self._report = Report()
        self._samples: dict[str, list[float]] = defaultdict(list)

    def mean(self, name: str, value: float) -> None:
        """Logged as the mean over workers and the logging interval."""
        if math.isfinite(value):
            entry = self._report.means.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def spread(self, name: str, values: list[float]) -> None:
        """Logged as a mean, minimum, maximum, deviation and histogram."""
        self._samples[name] += values

    def histogram(self, name: str, values: np.ndarray) -> None:
        """Logged as a histogram alone. Costly ones should wait for `debug_histograms`."""
        self._report.histograms.setdefault(name, Histogram()).add(values)

    def count(self, name: str, amount: float = 1) -> None:
        """Logged as a running total over all workers."""
        self._report.counts[name] += amount

    def level(self, name: str, value: float) -> None:
        """Logged as the sum of each worker's latest value."""
        self._report.levels[name] = value

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Time a `with` block under `--trace`. Stages may nest; each is charged its own share."""
        return self._tracer.stage(name) if self._tracer else _UNTRACED

    def drain(self) -> Report:
        report, self._report = self._report, Report()
        for name, values in self._samples.items():
            report.spreads.setdefault(name, Histogram()).add(np.array(values))
        self._samples.clear()
        report.trace = self._tracer.drain() if self._tracer else None
        return report
