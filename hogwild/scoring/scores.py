"""Means and 95% intervals over episodes, and the table of the episodes themselves."""

import csv
import io
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from hogwild.tasks.task import Row
from hogwild_envs.errors import InputError

Z_95 = 1.959964
SHARES = ("spl", "soft_spl")  # lie between 0 and 1
AMOUNTS = ("steps", "collisions", "distance_to_goal")  # are never negative


def summarise(rows: Sequence[Row], metrics: Sequence[str]) -> dict[str, Any]:
    """Episodes that could not be played are left out, and counted by cause."""
    played = [row for row in rows if "invalid" not in row]
    invalid = dict(Counter(row["invalid"] for row in rows if "invalid" in row))
    if not played:
        raise InputError(
            f"None of the episodes can be played: {invalid}. Check that they belong to these scenes."
        )
    columns = {name: np.array([row[name] for row in played], float) for name in metrics}
    return {
        **{name: float(values.mean()) for name, values in columns.items()},
        "episodes": len(played),
        "invalid_episodes": invalid,
        "ci95": {name: interval(name, values) for name, values in columns.items()},
    }


def interval(name: str, values: np.ndarray) -> list[float]:
    """Wilson's interval for success, and Student's for the rest."""
    count, mean = len(values), float(values.mean())
    if name == "success":
        pull = Z_95**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        reach = Z_95 * math.sqrt(mean * (1 - mean) / count + pull / (4 * count)) / (1 + pull)
        return [max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))]
    if count < 2:
        return [0.0, 1.0] if name in SHARES else [mean, mean]
    reach = float(scipy.special.stdtrit(count - 1, 0.975) * values.std(ddof=1)) / math.sqrt(count)
    low, high = mean - reach, mean + reach
    return [max(0.0, low) if name in SHARES + AMOUNTS else low, min(1.0, high) if name in SHARES else high]


def as_csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
