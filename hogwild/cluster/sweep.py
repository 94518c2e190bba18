"""`--sweep`: every combination of some settings' values, each with its flags and a folder's name."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import Field, flag

MOST_RUNS = 1000  # Slurm's usual limit on an array
LONGEST_NAME = 120
FIXED = ("run_dir", "nodes", "mode")  # all the jobs of an array have one shape
TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class SweepPoint:
    name: str  # empty without a sweep
    flags: tuple[str, ...]


def sweep_points(sweeps: Sequence[str], fields: Mapping[str, Field]) -> list[SweepPoint]:
    """`fields` are the settings that may be swept. The last sweep varies fastest."""
    axes: dict[str, list[SweepPoint]] = {}
    for sweep in sweeps:
        name, values = _split(sweep, fields)
        if name in axes:
            raise InputError(f"{name} is swept twice; list all its values in one --sweep.")
        axes[name] = [
            SweepPoint(f"{name}={_label(value)}", _flags(name, value, fields[name])) for value in values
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


def swept_name(sweep: str) -> str:
    """The dotted name of the setting in NAME=A,B,C, which may be spelt like a flag."""
    return sweep.partition("=")[0].strip().lstrip("-").replace("-", "_")


def _split(sweep: str, fields: Mapping[str, Field]) -> tuple[str, list[str]]:
    written, _, listed = sweep.partition("=")
    name = swept_name(sweep)
    try:
        values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True))]
    except csv.Error:
        values = []
    if not values or "" in values:
        raise InputError(f"--sweep {sweep!r} lacks a value. Write it like seed=1,2,3.")
    if name not in fields:
        raise InputError(f"--sweep: there is no setting {written!r}. {suggest(name, fields)}")
    if name in FIXED:
        raise InputError(f"{flag(name)} cannot be swept. Submit once for each value.")
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"--sweep {written} lists {repeated[0]!r} twice; keep one.")
    return name, values


def _flags(name: str, value: str, field: Field) -> tuple[str, ...]:
    if bool in field.options:
        if value.lower() not in TRUTHS:
            raise InputError(f"--sweep {name} has {value!r}; give true or false.")
        section, dot, switch = name.rpartition(".")
        return (flag(name if TRUTHS[value.lower()] else f"{section}{dot}no_{switch}"),)
    return (flag(name), *(value.split() if field.is_list or field.is_table else [value]))


def _label(value: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", value.rstrip("/").rpartition("/")[2])
