"""Means and 95% intervals over episodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from hogwild.tasks.task import INFO, NON_FINITE_REWARD, Row
from hogwild_envs.errors import InputError

Z_95 = 1.959964
# How the names of such metrics begin:
YES_OR_NO = ("success", "is_success", "untouched", "contact", "timeout", "accuracy", "r_T_", "r_e_", "stop_")
SHARES = ("spl", "soft_spl", "coverage")  # lie between 0 and 1
AMOUNTS = (  # are never negative
    *("steps", "collisions", "distance_to_goal", "area_m2", "objects", "landmarks"),
    *("time_s", "least_clearance_m", "reversals_per_s"),
)
# Of the scores, and of the metrics under eval/.
OTHER_KEYS = (
    *("episodes", "invalid_episodes", "cut_episodes", "ci95", "curves", "scenes", "seen_in_training"),
    *("sliding", "episode_file", "env_steps", "seconds", "return_min", "return_max", "return_std"),
)


def summarise(rows: Sequence[Row], metrics: Sequence[str]) -> dict[str, Any]:
    """Episodes that have no score are left out, and counted by cause. Those cut at the step limit count.

    A metric is averaged over the episodes that have it. Results called NAME@STEP become `curves`.
    """
    played = [row for row in rows if "invalid" not in row]
    invalid = dict(Counter(row["invalid"] for row in rows if "invalid" in row))
    if not played and NON_FINITE_REWARD not in invalid:
        raise InputError(
            f"None of the episodes can be played: {invalid}. Check that they belong to these scenes."
        )
    keys = {name: name for name in metrics} | _info_keys(played, taken={*metrics, *OTHER_KEYS})
    columns = {
        name: np.array([row[key] for row in played if key in row], float) for name, key in keys.items()
    }
    columns = {name: values for name, values in columns.items() if len(values)}
    return {
        **{name: float(values.mean()) for name, values in columns.items()},
        "episodes": len(played),
        "invalid_episodes": invalid,
        "cut_episodes": sum(bool(row.get("cut")) for row in played),
        "ci95": {name: interval(name, values) for name, values in columns.items()},
        **_curves(played),
    }


def _info_keys(played: Sequence[Row], taken: set[str]) -> dict[str, str]:
    """A number from the environment's info is scored under its own name, unless that is taken."""
    keys = dict.fromkeys(key for row in played for key in row if key.startswith(INFO))
    return {key if (name := key.removeprefix(INFO)) in taken else name: key for key in keys}


def _curves(played: Sequence[Row]) -> dict[str, Any]:
    means: dict[str, dict[int, float]] = defaultdict(dict)
    for key in played[0] if played else ():
        name, _, step = key.partition("@")
        if step.isdecimal():
            means[name][int(step)] = float(np.mean([row[key] for row in played]))
    if not means:
        return {}
    steps = list(next(iter(means.values())))
    return {"curves": {"steps": steps, **{name: list(curve.values()) for name, curve in means.items()}}}


def curve_points(scores: dict[str, Any]) -> dict[str, float]:
    """The curves as scalars again."""
    curves = dict(scores.get("curves", {}))
    steps = curves.pop("steps", ())
    return {f"{name}@{step}": curve[k] for name, curve in curves.items() for k, step in enumerate(steps)}


def interval(name: str, values: np.ndarray) -> list[float]:
    """Wilson's interval for a yes or a no, and Student's for the rest."""
    count, mean = len(values), float(values.mean())
    if name.startswith(YES_OR_NO) and 0 <= values.min() <= values.max() <= 1:
        pull = Z_95**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        reach = Z_95 * math.sqrt(mean * (1 - mean) / count + pull / (4 * count)) / (1 + pull)
        return [max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))]
    if count < 2:
        return [0.0, 1.0] if name in SHARES else [mean, mean]
    reach = float(scipy.special.stdtrit(count - 1, 0.975) * values.std(ddof=1)) / math.sqrt(count)
    low, high = mean - reach, mean + reach
    return [max(0.0, low) if name in SHARES + AMOUNTS else low, min(1.0, high) if name in SHARES else high]
