"""Workers' metrics, on their way from the other nodes to node 0."""

import threading
from collections import Counter, defaultdict
from typing import Any

from hogwild.metrics.histogram import Histogram
from hogwild.metrics.telemetry import Report


class Outbox:
    """Sums up a node's reports, which the parent puts in, until the merging thread takes them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._report = Report()
        self._levels: dict[str, dict[str, float]] = defaultdict(dict)  # by name and sender

    def put(self, sender: str, report: Report) -> None:
        with self._lock:
            self._report.merge(report)
            for name, amount in report.counts.items():
                self._report.counts[name] += amount
            for name, value in report.levels.items():
                self._levels[name][sender] = value

    def take(self) -> dict[str, Any]:
        """In a form that JSON can hold."""
        with self._lock:
            report, self._report = self._report, Report()
            levels = {name: float(sum(by_sender.values())) for name, by_sender in self._levels.items()}
        return {
            "means": {name: [float(number) for number in pair] for name, pair in report.means.items()},
            "spreads": {name: vars(histogram) for name, histogram in report.spreads.items()},
            "histograms": {name: vars(histogram) for name, histogram in report.histograms.items()},
            "counts": {name: float(amount) for name, amount in report.counts.items()},
            "levels": levels,
        }


def unpacked(packed: dict[str, Any]) -> Report:
    """What `Outbox.take` returned, after its trip as JSON."""
    return Report(
        means=packed["means"],
        spreads={name: _histogram(**fields) for name, fields in packed["spreads"].items()},
        histograms={name: _histogram(**fields) for name, fields in packed["histograms"].items()},
        counts=packed["counts"],
        levels=packed["levels"],
    )


def _histogram(bins: dict[str, int], **sums: Any) -> Histogram:
    return Histogram(bins=Counter({int(index): count for index, count in bins.items()}), **sums)
