"""`--sweep`: every combination of some settings' values, each with its flags and a folder's name."""

import csv
import dataclasses
import itertools
import math
import re
import typing
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hogwild.config.run import flag
from hogwild_envs.errors import InputError, suggest

MOST_RUNS = 1000  # Slurm's usual limit on an array
LONGEST_NAME = 120
FIXED = ("run_dir", "nodes", "mode")  # all the jobs of an array have one shape
TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class SweepPoint:
    name: str  # empty without a sweep
    flags: tuple[str, ...]


def variants(sweeps: Sequence[str], settings: type) -> list[SweepPoint]:
    """`settings` is the dataclass whose fields may be swept. The last sweep varies fastest."""
    kinds = dict(_kinds(settings))
    axes: dict[str, list[SweepPoint]] = {}
    for sweep in sweeps:
        name, values = _split(sweep, kinds)
        if name in axes:
            raise InputError(f"{name} is swept twice; list all its values in one --sweep.")
        axes[name] = [
            SweepPoint(f"{name}={_label(value)}", _flags(name, value, kinds[name])) for value in values
        ]
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise InputError(f"This sweep has {count:,} runs, and the most is {MOST_RUNS:,}. Split it.")
    combinations = list(itertools.product(*axes.values()))
    names = [",".join(part.name for part in parts)[:LONGEST_NAME] for parts in combinations]
    uses = Counter(name.lower() for name in names)
    return [
        SweepPoint(
            name if uses[name.lower()] == 1 else f"{name},{number}",
            tuple(word for part in parts for word in part.flags),
        )
        for number, (name, parts) in enumerate(zip(names, combinations, strict=True))
    ]


def _kinds(settings: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, kind in typing.get_type_hints(settings).items():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            yield from _kinds(kind, f"{prefix}{name}.")
        else:
            yield prefix + name, kind


def _split(sweep: str, kinds: dict[str, Any]) -> tuple[str, list[str]]:
    written, _, listed = sweep.partition("=")
    name = written.strip().lstrip("-").replace("-", "_")
    try:
        values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True))]
    except csv.Error:
        values = []
    if not values or "" in values:
        raise InputError(f"--sweep {sweep!r} lacks a value. Write it like seed=1,2,3.")
    if name not in kinds:
        raise InputError(f"--sweep: there is no setting {written!r}. {suggest(name, kinds)}")
    if name in FIXED:
        raise InputError(f"{flag(name)} cannot be swept. Submit once for each value.")
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"--sweep {written} lists {repeated[0]!r} twice; keep one.")
    return name, values


def _flags(name: str, value: str, kind: Any) -> tuple[str, ...]:
    options = (kind, *typing.get_args(kind))
    if bool in options:
        if value.lower() not in TRUTHS:
            raise InputError(f"--sweep {name} has {value!r}; give true or false.")
        section, dot, switch = name.rpartition(".")
        return (flag(name if TRUTHS[value.lower()] else f"{section}{dot}no_{switch}"),)
    is_list = any(typing.get_origin(option) is tuple for option in options)
    return (flag(name), *(value.split() if is_list else [value]))


def _label(value: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", value.rstrip("/").rpartition("/")[2])
