"""The one path for metrics: a process records into a `Telemetry`, and the parent merges its reports."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

import numpy as np

from hogwild.metrics.tracing import OTHER, START_UP, Stopwatch, Tracer, TraceReport

TIMED_SHARE = 0.005  # of a worker's iterations, without --trace; timing can slow one by a third
FEW_ITERATIONS = 10  # between reports; where they are that slow, the first after each report is timed too

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_UNTIMED = nullcontext()

SMALLEST = 1e-9  # bins are linear below about this size, and 10% wide above it
BINS_PER_E = 10


@dataclass
class Histogram:
    """Its bins are fixed and logarithmic, so that those of different processes add up."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    bins: Counter[int] = field(default_factory=Counter)

    def add(self, values: np.ndarray) -> None:
        values = np.asarray(values, dtype=np.float64).ravel()
        values = values[np.abs(values) < 1e100]
        if not values.size:
            return
        bins, counts = np.unique(np.ceil(np.arcsinh(values / SMALLEST) * BINS_PER_E), return_counts=True)
        filled = Counter(dict(zip(bins.astype(int).tolist(), counts.tolist(), strict=True)))
        sums = float(values.sum()), float(np.square(values).sum())
        self.merge(Histogram(values.size, *sums, float(values.min()), float(values.max()), filled))

    def merge(self, other: "Histogram") -> None:
        self.count += other.count
        self.total += other.total
        self.squares += other.squares
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.bins.update(other.bins)

    def statistics(self) -> dict[str, float]:
        if not self.count:
            return {}
        mean = self.total / self.count
        deviation = math.sqrt(max(0.0, self.squares / self.count - mean * mean))
        return {"mean": mean, "min": self.low, "max": self.high, "std": deviation}

    def equal_bins(self, count: int = 64) -> tuple[list[float], list[float]]:
        """Counts and edges from the least value to the greatest, as `np.histogram` gives them."""
        if self.low == self.high:
            return [self.count], [self.low - 0.5, self.high + 0.5]
        edges = np.linspace(self.low, self.high, count + 1)
        below = np.interp(edges, *self._cumulative())
        below[0], below[-1] = 0, self.count
        return np.diff(below).tolist(), edges.tolist()

    def quantiles(self) -> dict[str, float]:
        """A compact form: the extremes exactly, and five percentiles to the width of a bin."""
        edges, below = self._cumulative()
        found = {f"p{n}": np.interp(n / 100 * self.count, below, edges) for n in (5, 25, 50, 75, 95)}
        return {
            name: float(f"{value:.4g}")
            for name, value in {"min": self.low, **found, "max": self.high}.items()
        }

    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Both edges of each filled bin, and how many values lie at or below each."""
        bins = sorted({*self.bins, *(index - 1 for index in self.bins)})
        edges = SMALLEST * np.sinh(np.array(bins) / BINS_PER_E)
        return edges.clip(self.low, self.high), np.cumsum([self.bins[index] for index in bins])


@dataclass
class TelemetryReport:
    """What was recorded over some time, by one process or by several."""

    means: dict[str, list[float]] = field(default_factory=dict)  # name: [sum, count]
    spreads: dict[str, Histogram] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    levels: dict[str, float] = field(default_factory=dict)
    wrapper_state: dict[str, np.ndarray] = field(default_factory=dict)  # for the checkpoints
    trace: TraceReport | None = None

    def merge(self, other: "TelemetryReport") -> None:
        """Add another's means, spreads and histograms; counts and levels are kept by sender."""
        for name, (total, count) in other.means.items():
            mine = self.means.setdefault(name, [0.0, 0])
            mine[0] += total
            mine[1] += count
        for ours, theirs in ((self.spreads, other.spreads), (self.histograms, other.histograms)):
            for name, histogram in theirs.items():
                ours.setdefault(name, Histogram()).merge(histogram)


class Telemetry:
    """What one process records between two reports. Values that are not finite are left out."""

    def __init__(self, *, trace: bool = False, debug_histograms: bool = False) -> None:
        self.debug_histograms = debug_histograms
        self._trace = trace
        self._stopwatch = Tracer() if trace else Stopwatch()
        self.timing = trace
        self._time_next, self._iterations = True, 0
        self._random = random.Random(0)  # a fixed stride could fall in step with an algorithm's own
        self._before_report: list[Callable[[], None]] = []
        self._report = TelemetryReport()
        self._samples: dict[str, list[float]] = defaultdict(list)

    def mean(self, name: str, value: float, *, weight: float = 1) -> None:
        """Logged as the mean over workers and the logging interval."""
        if math.isfinite(value):
            entry = self._report.means.setdefault(name, [0.0, 0])
            entry[0] += weight * value
            entry[1] += weight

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

    def save_wrapper_state(self, state: dict[str, np.ndarray]) -> None:
        """Checkpoints hold the latest that any worker has reported."""
        self._report.wrapper_state = state

    def before_report(self, record: Callable[[], None]) -> None:
        """Call `record` once for each report, about every second: for what is too costly to record often."""
        self._before_report.append(record)

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Time a `with` block. Stages may nest; each is charged its own share."""
        return self._stopwatch.stage(name) if self.timing else _UNTIMED

    def staged(self, name: str, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """`function` as a stage, for this iteration's inner loop: it costs nothing unless it is timed."""

        def timed(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            with self.stage(name):
                return function(*arguments, **keywords)

        return timed if self.timing else function

    def start_up(self) -> AbstractContextManager[None]:
        return self._stopwatch.outer_stage(START_UP) if self._trace else _UNTIMED

    def iteration(self) -> AbstractContextManager[None]:
        """One round of work. Without `trace`, stages are timed in only a few."""
        self._iterations += 1
        if self._trace or self._time_next or self._random.random() < TIMED_SHARE:
            return self._timed_iteration()
        return _UNTIMED

    @contextmanager
    def _timed_iteration(self) -> Iterator[None]:
        self.timing, self._time_next = True, False
        try:
            with self._stopwatch.outer_stage(OTHER):
                yield
        finally:
            self.timing = self._trace

    def drain(self) -> TelemetryReport:
        for record in self._before_report:
            record()
        report, self._report = self._report, TelemetryReport()
        for name, values in self._samples.items():
            report.spreads.setdefault(name, Histogram()).add(np.array(values))
        self._samples.clear()
        report.trace = self._stopwatch.drain()
        self._time_next, self._iterations = self._iterations < FEW_ITERATIONS, 0
        return report
