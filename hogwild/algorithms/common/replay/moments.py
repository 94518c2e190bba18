"""The mean and deviation of all that the workers have seen."""

import numpy as np

from hogwild.engine.shared_arrays import Shape, SharedArrays


class Moments:
    """Each worker adds to a row of its own, so none is lost to a race. The last row holds the past."""

    def __init__(self, workers: int, count: float, mean: np.ndarray, variance: np.ndarray) -> None:
        self._arrays = SharedArrays({"sums": Shape((workers + 1, 1 + 2 * len(mean)), "float64")})
        mean = mean.astype(np.float64)
        self._arrays["sums"][-1] = count * np.concatenate([[1], mean, variance + mean**2])

    def add(self, worker: int, values: np.ndarray) -> None:
        """`values` is [B, size]."""
        values = values.astype(np.float64)
        self._arrays["sums"][worker] += np.concatenate([[len(values)], values.sum(0), (values**2).sum(0)])

    def read(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The count, mean and variance."""
        sums = self._arrays["sums"].sum(0)
        mean, square = (sums[1:] / max(sums[0], 1)).reshape(2, -1)
        return float(sums[0]), mean, np.maximum(square - mean**2, 0)
