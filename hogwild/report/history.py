"""metrics.jsonl as curves, thinned so that a run of weeks reads as quickly as one of an hour."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.metrics.collector import parsed_row

STRETCHES = 600  # of a long file; each gives its first row and its first evaluation
HURRIED_SEARCH_BYTES = 1 << 15  # in each stretch, for that evaluation
MAX_POINTS = 150
CLOCKS = ("env_steps", "seconds", "time")


@dataclass(frozen=True)
class Series:
    env_steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, points: Iterable[tuple[float, float, float]]) -> "Series":
        """Neighbours are averaged down to MAX_POINTS; the first and the last stay as they are."""
        table = np.array(sorted(points), float).reshape(-1, 3)
        if len(table) > MAX_POINTS:
            starts = np.linspace(1, len(table) - 1, MAX_POINTS - 1).astype(int)
            starts = np.append(0, starts)
            table = np.add.reduceat(table, starts) / np.diff(starts, append=len(table))[:, None]
        return cls(*table.T)


@dataclass(frozen=True)
class History:
    series: dict[str, Series]
    last: dict[str, float]  # the newest value of each scalar


def read_history(path: Path, *, hurried: bool = False) -> History:
    rows = {row["env_steps"]: row for row in map(_parsed, _sampled_lines(path, hurried)) if row}
    points, last = defaultdict(list), dict[str, float]()
    for _, row in sorted(rows.items()):
        last |= row
        now = row["env_steps"], row.get("seconds", 0.0)
        scored = row.get("eval/env_steps", now[0]), row.get("eval/seconds", now[1])  # when the weights were
        for name, value in row.items():
            if name.removeprefix("eval/") not in CLOCKS:
                points[name].append((*(scored if name.startswith("eval/") else now), value))
    return History({name: Series.of(found) for name, found in points.items()}, last)


def _sampled_lines(path: Path, hurried: bool) -> Iterator[bytes]:
    if not path.is_file():
        return
    stride = path.stat().st_size // STRETCHES
    with path.open("rb") as file:
        for start in range(0, stride * (STRETCHES - 1), max(stride, 1)):
            if file.tell() < start:
                file.seek(start - 1)
                file.readline()
            end = start + (min(stride, HURRIED_SEARCH_BYTES) if hurried else stride)
            if file.tell() >= start + stride:
                continue
            yield (line := file.readline())
            while line and b'"eval/' not in line and file.tell() < end:
                if b'"eval/' in (line := file.readline()):
                    yield line
        file.seek(max(0, stride * (STRETCHES - 1) - HURRIED_SEARCH_BYTES))
        yield from file


def _parsed(line: bytes) -> dict[str, Any]:
    """The finite numbers in a whole row."""
    row = parsed_row(line) or {}
    return {
        name: value for name, value in row.items() if type(value) in (int, float) and math.isfinite(value)
    }
