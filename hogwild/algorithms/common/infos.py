"""The numbers that a vector environment puts in `info`, as metrics."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

MOST_NAMES = 64  # an environment may invent a new one at every step
# The last is the wall-clock time that RecordEpisodeStatistics adds, which would make scores differ.
_NOT_METRICS = ("final_obs", "action_mask", "episode/t")


class InfoNumbers:
    """Follows `count` environments. Nested names are joined by "/", and `known` ones are passed over."""

    def __init__(self, count: int, known: Collection[str] = ()) -> None:
        self._count, self._ignored = count, {*known, *_NOT_METRICS}
        self._latest: dict[str, np.ndarray] = {}  # in each episode under way; NaN until it has been given
        self._sums: dict[str, list[float]] = {}

    def add(self, info: Mapping[str, Any], counted: np.ndarray) -> None:
        """Take one step's, from the rows that are `counted`."""
        for name, values, given in self._numbers(info, "", counted) if info else ():
            if name not in self._latest and len(self._latest) < MOST_NAMES:
                self._latest[name] = np.full(self._count, np.nan)
            if name in self._latest:
                given = given & np.isfinite(values)
                np.copyto(self._latest[name], values, where=given)
                sums = self._sums.setdefault(name, [0.0, 0])
                sums[0] += float(np.add.reduce(values, where=given, dtype=np.float64))
                sums[1] += np.count_nonzero(given)

    def end_episode(self, row: int) -> dict[str, float]:
        """The last value of each number in this row's episode."""
        found = {name: float(values[row]) for name, values in self._latest.items()}
        for values in self._latest.values():
            values[row] = np.nan
        return {name: value for name, value in found.items() if value == value}

    def drain(self) -> dict[str, list[float]]:
        """The sum of each number since the last call, and how often it was given."""
        sums, self._sums = self._sums, {}
        return {name: pair for name, pair in sums.items() if pair[1]}

    def _numbers(
        self, info: Mapping[str, Any], prefix: str, rows: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for key, values in info.items():
            if str(key).startswith("_") or (name := f"{prefix}{key}") in self._ignored:
                continue
            given = rows & info[f"_{key}"] if f"_{key}" in info else rows
            if isinstance(values, Mapping):
                yield from self._numbers(values, "" if name == "final_info" else f"{name}/", given)
            elif isinstance(values, np.ndarray | np.generic | int | float):
                values = np.asarray(values)
                if values.dtype.kind in "biuf" and values.shape in ((), (self._count,), (self._count, 1)):
                    yield name, values.ravel() if values.shape else np.full(self._count, values), given
