"""What a run folder says about its run, read without playing anything."""

import csv
import functools
import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config.toml import read_values
from hogwild.metrics.stages import FORMAT_VERSION as STAGES_VERSION
from hogwild.report.history import History, read_history
from hogwild.runs.claim import is_claimed
from hogwild.runs.episode_table import read_episode_table
from hogwild.runs.folder import RunFolder
from hogwild.runs.inputs import validation_origin
from hogwild.runs.scorebook import read_scorebooks
from hogwild.tasks.catalogue import TASKS
from hogwild.tasks.gymnasium_task import GymnasiumTask
from hogwild.tasks.task import Row
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError

STAGE_FIELDS = ("process", "stage", "calls", "wall_s", "cpu_s", "memory_bytes", "growing")
STEP_SETTINGS = ("control", "forward_m", "max_speed_m_s", "period_s")
TEXT_COLUMNS = ("episode_id", "scene", "invalid")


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
        return TASKS.get(self.task, GymnasiumTask).metrics

    @property
    def settings(self) -> dict[str, Any]:
        """The config by dotted names, without the simulator's section for a task that has no use for it."""
        return dict(_dotted(self.config if self.task in TASKS else self.config | {"sim": {}}))

    @property
    def step_m(self) -> float:
        """The farthest that a navigator goes in one step."""
        sim = self.config.get("sim", {})
        return SimConfig(**{name: sim[name] for name in STEP_SETTINGS if name in sim}).step_m

    @functools.cached_property
    def origin(self) -> dict[str, Any]:
        """Where its validation scores are from. Until it has ended, only its settings can say."""
        if "scenes" in (scores := self.summary.get("eval") or {}):
            return scores
        return validation_origin(self.config, {})

    def figure(self, name: str) -> float | None:
        """From the summary, or else the newest row of metrics."""
        return self.summary.get(name, self.history.last.get(name))


def read_run(path: Path, name: str, *, hurried: bool = False) -> RunFiles:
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
        history=read_history(folder.metrics, hurried=hurried),
        # Without those scores, the file is left over from before the run was resumed.
        rows=_read_rows(folder.episodes, summary["eval"], notes) if summary.get("eval") else [],
        watched=read_scorebooks(folder),
        stages=_read_stages(path / "stages.json", notes),
        notes=notes,
    )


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


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
