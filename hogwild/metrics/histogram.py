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
