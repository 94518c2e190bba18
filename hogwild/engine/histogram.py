"""A histogram on fixed logarithmic bins, so that those of different processes add up."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

SMALLEST = 1e-9  # bins are linear below about this size, and 10% wide above it
BINS_PER_E = 10


@dataclass
class Histogram:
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

    def buckets(self) -> tuple[list[float], list[int]]:
        """Upper edges and counts, with one empty bucket before each gap's end."""
        bins = sorted({*self.bins, *(index - 1 for index in self.bins)})
        return [SMALLEST * math.sinh(index / BINS_PER_E) for index in bins], [self.bins[i] for i in bins]

    def quantiles(self) -> dict[str, float]:
        """A compact form: the extremes exactly, and five percentiles to the width of a bin."""
        edges, counts = self.buckets()
        cumulative = np.cumsum(counts)
        found = {
            f"p{percent}": min(self.high, edges[int(np.searchsorted(cumulative, percent / 100 * self.count))])
            for percent in (5, 25, 50, 75, 95)
        }
        return {
            name: float(f"{value:.4g}")
            for name, value in {"min": self.low, **found, "max": self.high}.items()
        }
