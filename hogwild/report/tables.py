"""Tables of scores. Policies share a table only if they played the same episodes."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hogwild.report.baselines import Scores, episodes_key
from hogwild.report.examination import Findings
from hogwild.report.groups import Group, setting_text

BASELINE_COLOUR = "#8a93a3"


@dataclass(frozen=True)
class Line:
    label: str
    kind: str  # run, seed, group or baseline
    colour: str
    scores: Scores
    remark: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    metrics: Sequence[str]
    lines: list[Line] = field(default_factory=list)

    def place(self, value: float) -> float:
        """How far along the first metric's scale a value lies, in per cent."""
        name = self.metrics[0]
        ends = [end for line in self.lines for end in line.scores["ci95"].get(name, [line.scores[name]])]
        low, high = min(0, *ends), max(1, *ends)
        return round(100 * (value - low) / (high - low), 1)


def watched_title(settings: dict[str, Any]) -> str:
    usual: dict[str, Any] = {"seed": 0, "sim": {}, "eval_max_steps": settings.get("eval_max_steps")}
    usual |= {"backend": "builtin", "objectnav": {}, "eqa": {}}
    named = ("task", "scenes", "episodes")
    unusual = [f"{k} {setting_text(v)}" for k, v in settings.items() if k not in named and v != usual.get(k)]
    where = settings.get("scenes") or settings.get("task")
    return ", ".join([f"Watched on {where}", f"episodes {settings.get('episodes')}", *unusual])


def score_tables(groups: Sequence[Group]) -> list[Table]:
    sittings: dict[str, list[tuple[Group, Findings]]] = defaultdict(list)
    for group in groups:
        for found in group.members:
            if found.scores:
                sittings[episodes_key(found.run, found.rows) if found.rows else found.run.name].append(
                    (group, found)
                )
    return [table for entrants in sittings.values() for table in _tables(entrants)] + _watched_tables(groups)


def _tables(entrants: list[tuple[Group, Findings]]) -> list[Table]:
    group, first = max(entrants, key=lambda entrant: bool(entrant[1].baselines))
    assert first.scores
    where = first.run.config.get("eval_scenes") or first.run.task
    metrics = [name for name in first.run.metrics if name in first.scores]  # few episodes may lack some
    table = Table(f"{first.scores['episodes']:,} validation episodes in {where}", metrics)
    for one in {id(group): group for group, _ in entrants}.values():
        seeds = [
            Line(found.run.name, "seed", one.colour, found.scores, f"step {found.env_steps:,}")
            for other, found in entrants
            if other is one and found.scores
        ]
        if len(seeds) > 1:
            table.lines.append(
                Line(one.label, "group", one.colour, _median(seeds, table), "median and range")
            )
            table.lines.extend(seeds)
        else:
            table.lines.append(dataclasses.replace(seeds[0], kind="run"))
    baselines = [Line(name, "baseline", BASELINE_COLOUR, scores) for name, scores in first.baselines.items()]
    if not first.compared:
        table.lines.extend(baselines)
        return [table]
    title = (
        f"Beside the baselines on the first {first.compared['episodes']:,} (hogwild report plays them all)"
    )
    lines = [Line(first.run.name, "run", group.colour, first.compared), *baselines]
    return [table, Table(title, [name for name in metrics if name in first.compared], lines)]


def _median(seeds: list[Line], table: Table) -> Scores:
    columns = {name: [line.scores[name] for line in seeds] for name in table.metrics}
    ranges = {name: [min(values), max(values)] for name, values in columns.items()}
    return {name: statistics.median(values) for name, values in columns.items()} | {"ci95": ranges}


def _watched_tables(groups: Sequence[Group]) -> list[Table]:
    tables: dict[str, Table] = {}
    for group in groups:
        for run in (member.run for member in group.members):
            for last in (book[-1] for book in run.watched):
                title = watched_title(last["settings"])
                table = tables.setdefault(title, Table(title, list(last["scores"]["ci95"])))
                remark = f"step {last['env_steps']:,}"
                table.lines.append(Line(run.name, "run", group.colour, last["scores"], remark))
    return list(tables.values())
