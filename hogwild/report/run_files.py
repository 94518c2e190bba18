"""What a run's folder says about the run, read without playing anything."""

import csv
import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.builders import task_type
from hogwild.config.resolve import MergedSettings, navigates
from hogwild.config.values import flatten, read_values
from hogwild.metrics.collector import parsed_row
from hogwild.metrics.trace_log import STAGES_VERSION
from hogwild.runs.claim import is_claimed
from hogwild.runs.eval_log import read_eval_logs
from hogwild.runs.folder import RunFolder, read_episode_table
from hogwild.runs.inputs import validation_origin
from hogwild.tasks.task import Row
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.settings import declared

SAMPLED_PARTS = 600  # of a long file; each gives its first row and its first evaluation
QUICK_SEARCH_BYTES = 1 << 15  # in each part, for that evaluation
MAX_POINTS = 150
CLOCKS = ("env_steps", "seconds", "time")

STAGE_FIELDS = ("process", "stage", "calls", "wall_s", "cpu_s", "memory_bytes", "growing")
TEXT_COLUMNS = ("episode_id", "scene", "invalid")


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


@dataclass(frozen=True, kw_only=True, eq=False)
class RunFiles:
    name: str
    folder: RunFolder
    config: dict[str, Any]  # nested, as in config.toml
    summary: dict[str, Any]  # empty until the run has ended
    status: str
    history: History
    rows: list[Row]  # the episodes behind the summary's scores
    watched: list[list[dict[str, Any]]]  # the lines of each watcher's file, by env_steps
    stages: list[dict[str, Any]]
    notes: list[str]  # what could not be read

    @property
    def task(self) -> str:
        return str(self.config.get("task", "pointnav"))

    @property
    def metrics(self) -> tuple[str, ...]:
        return task_type(self.task).metrics

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The config by dotted names, without the simulator's section for a task that has no use for it."""
        return flatten(self.config if navigates(self.task) else self.config | {"sim": {}})

    @functools.cached_property
    def sim(self) -> SimConfig | None:
        """Settings that had no effect, and so are not stored, have the task's defaults."""
        if not navigates(self.task):
            return None
        values: dict[str, Any] = MergedSettings({"task": self.task}, {}).values | self.settings
        return SimConfig(**{name: values[field.name] for name, field in declared(SimConfig).items()})

    @functools.cached_property
    def origin(self) -> dict[str, Any]:
        """Where its validation scores are from. Until it has ended, only its settings can say."""
        if "scenes" in (scores := self.summary.get("eval") or {}):
            return {"sliding": self.sim and self.sim.sliding} | scores
        return validation_origin(self.config, {})

    def figure(self, name: str) -> float | None:
        """From the summary, or else the newest row of metrics."""
        return self.summary.get(name, self.history.last.get(name))


def read_run(path: Path, name: str, *, quick: bool = False) -> RunFiles:
    folder = RunFolder(path)
    if not folder.config.is_file():
        problem = "has no config.toml" if path.is_dir() else "is not a folder"
        raise InputError(f"{path} {problem}, so it is not a run. Give a folder that `hogwild train` wrote.")
    config, summary = read_values(folder.config), folder.read_summary() or {}
    notes: list[str] = []
    return RunFiles(
        name=name,
        folder=folder,
        config=config,
        summary=summary,
        status=summary.get("status")
        or ("in progress" if is_claimed(folder) else "stopped without a summary"),
        history=read_history(folder.metrics, quick=quick),
        # Without those scores, the file is left over from before the run was resumed.
        rows=_read_rows(folder.episodes, summary["eval"], notes) if summary.get("eval") else [],
        watched=read_eval_logs(folder),
        stages=_read_stages(path / "stages.json", notes),
        notes=notes,
    )


def read_history(path: Path, *, quick: bool = False) -> History:
    """metrics.jsonl as curves, sampled so that a run of weeks reads as quickly as one of an hour."""
    rows = {row["env_steps"]: row for row in map(_finite_numbers, _sampled_lines(path, quick)) if row}
    points, last = defaultdict(list), dict[str, float]()
    for _, row in sorted(rows.items()):
        last |= row
        now = row["env_steps"], row.get("seconds", 0.0)
        scored = row.get("eval/env_steps", now[0]), row.get("eval/seconds", now[1])  # when the weights were
        for name, value in row.items():
            if name.removeprefix("eval/") not in CLOCKS:
                points[name].append((*(scored if name.startswith("eval/") else now), value))
    return History({name: Series.of(found) for name, found in points.items()}, last)


def _sampled_lines(path: Path, quick: bool) -> Iterator[bytes]:
    if not path.is_file():
        return
    stride = path.stat().st_size // SAMPLED_PARTS
    with path.open("rb") as file:
        for start in range(0, stride * (SAMPLED_PARTS - 1), max(stride, 1)):
            if file.tell() < start:
                file.seek(start - 1)
                file.readline()
            end = start + (min(stride, QUICK_SEARCH_BYTES) if quick else stride)
            if file.tell() >= start + stride:
                continue
            yield (line := file.readline())
            while line and b'"eval/' not in line and file.tell() < end:
                if b'"eval/' in (line := file.readline()):
                    yield line
        file.seek(max(0, stride * (SAMPLED_PARTS - 1) - QUICK_SEARCH_BYTES))
        yield from file


def _finite_numbers(line: bytes) -> dict[str, Any]:
    row = parsed_row(line) or {}
    return {
        name: value for name, value in row.items() if type(value) in (int, float) and math.isfinite(value)
    }


def _read_rows(path: Path, scores: dict[str, Any], notes: list[str]) -> list[Row]:
    try:
        rows = [
            {name: _cell(name, text, scores["ci95"]) for name, text in row.items()}
            for row in read_episode_table(path)
        ]
    except (OSError, ValueError, TypeError, csv.Error) as error:
        notes.append(f"{path.name} cannot be read ({error}).")
        return []
    scored = [row for row in rows if "invalid" not in row and not row.keys().isdisjoint(scores["ci95"])]
    if len(scored) != scores["episodes"]:
        notes.append(f"{path.name} does not hold the episodes that the summary counts.")
        return []
    return rows


def _cell(name: str, text: str, metrics: Container[str]) -> Any:
    if name in TEXT_COLUMNS:
        return text
    try:
        return text == "True" if text in ("True", "False") else float(text)
    except ValueError:
        if name in metrics:
            raise
        return text  # a task's own words, such as a question


def _read_stages(path: Path, notes: list[str]) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] != STAGES_VERSION:
            raise ValueError(f"it has format version {content['format_version']}; upgrade hogwild")
        return [{name: stage[name] for name in STAGE_FIELDS} for stage in content["stages"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        notes.append(f"{path.name} cannot be read ({error}).")
        return []


def stage_shares(run: RunFiles) -> dict[str, float]:
    """Each stage's share of the workers' working time, largest first, with rows weighted by their length."""
    stages = {name[5:]: series for name, series in run.history.series.items() if name.startswith("time/")}
    if not stages:
        return {}
    seconds = np.unique(np.concatenate([series.seconds for series in stages.values()]))
    weights = np.diff(seconds, prepend=0) + 1e-9
    shares = {
        name: float(np.average(np.interp(seconds, series.seconds, series.values, 0, 0), weights=weights))
        for name, series in stages.items()
    }
    return dict(sorted(shares.items(), key=lambda stage: -stage[1]))


def traced_stages(run: RunFiles) -> list[dict[str, Any]]:
    """The stages of --trace, summed over the workers, with the costliest first in each kind of process."""
    sums: dict[tuple[str, str], dict[str, Any]] = defaultdict(lambda: defaultdict(float))
    for stage in run.stages:
        total = sums[re.sub(r"^worker \d+$", "workers", str(stage["process"])), stage["stage"]]
        for name in ("calls", "wall_s", "cpu_s", "memory_bytes", "growing"):
            total[name] += stage[name] or 0
    rows = [{"process": process, "stage": stage, **total} for (process, stage), total in sums.items()]
    return sorted(rows, key=lambda row: (row["process"] != "workers", row["process"], -row["wall_s"]))
