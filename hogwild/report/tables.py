"""Tables of scores. Policies share a table only if they played the same episodes."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hogwild.config.robot import ROBOT_TASK
from hogwild.evaluation.wording import origin_text, remarks, sliding_text
from hogwild.report.groups import SeedGroup
from hogwild.report.labels import watched_title
from hogwild.report.results import RunResults, Scores, episodes_key

BASELINE_COLOUR = "#8a93a3"


@dataclass(frozen=True)
class ScoreLine:
    label: str
    kind: str  # run, seed, group or baseline
    colour: str
    scores: Scores
    remark: str = ""

    @property
    def caveats(self) -> list[str]:
        return remarks(self.scores)


@dataclass(frozen=True)
class ScoreTable:
    title: str
    metrics: list[str]
    lines: list[ScoreLine] = field(default_factory=list)

    def position(self, value: float) -> float:
        """How far along the first metric's scale a value lies, in per cent."""
        name = self.metrics[0]
        ends = [end for line in self.lines for end in line.scores["ci95"].get(name, [line.scores[name]])]
        low, high = min(0, *ends), max(1, *ends)
        return round(100 * (value - low) / (high - low), 1)


def score_tables(groups: Sequence[SeedGroup]) -> list[ScoreTable]:
    by_episodes: dict[str, list[tuple[SeedGroup, RunResults]]] = defaultdict(list)
    for group in groups:
        for results in group.members:
            if results.scores and results.scores["episodes"]:
                by_episodes[
                    episodes_key(results.run, results.rows) if results.rows else results.run.name
                ].append((group, results))
    return [table for runs in by_episodes.values() for table in _tables(runs)] + _watched_tables(groups)


def _tables(runs: list[tuple[SeedGroup, RunResults]]) -> list[ScoreTable]:
    group, first = max(runs, key=lambda pair: sum(map(len, pair[1].baselines.values())))
    assert first.scores
    where = origin_text(first.run.origin | {"seen_in_training": all(map(_was_seen_in_training, runs))})
    metrics = [name for name in first.run.metrics if name in first.scores]  # few episodes may lack some
    shared = set.intersection(*(set(results.scores or ()) for _, results in runs))
    metrics += [name for name in first.scores["ci95"] if name in shared and name not in metrics]  # from info
    table = ScoreTable(f"{first.scores['episodes']:,} validation episodes in {where}", metrics)
    for one in {id(group): group for group, _ in runs}.values():
        seeds = [
            ScoreLine(
                results.run.name,
                "seed",
                one.colour,
                results.scores,
                _remark(results.env_steps, results.run.origin),
            )
            for other, results in runs
            if other is one and results.scores
        ]
        if len(seeds) > 1:
            table.lines.append(
                ScoreLine(one.label, "group", one.colour, _median(seeds, table), "median and range")
            )
            table.lines.extend(seeds)
        else:
            table.lines.append(dataclasses.replace(seeds[0], kind="run"))
    baselines = [
        ScoreLine(name, "baseline", BASELINE_COLOUR, scores)
        for name, scores in first.baselines.items()
        if scores["episodes"]
    ]
    partial = first.on_baseline_episodes
    if not (partial and partial["episodes"]):
        table.lines.extend(baselines)
        return [table]
    title = f"Beside the baselines on the first {partial['episodes']:,} (hogwild report plays them all)"
    lines = [ScoreLine(first.run.name, "run", group.colour, partial), *baselines]
    return [table, ScoreTable(title, [name for name in metrics if name in partial], lines)]


def _was_seen_in_training(pair: tuple[SeedGroup, RunResults]) -> bool:
    return bool(pair[1].run.origin["seen_in_training"])


def _remark(env_steps: int, origin: Mapping[str, Any]) -> str:
    return f"step {env_steps:,}" + ", seen in training" * bool(origin.get("seen_in_training"))


def _median(seeds: list[ScoreLine], table: ScoreTable) -> Scores:
    columns = {name: [line.scores[name] for line in seeds] for name in table.metrics}
    ranges = {name: [min(values), max(values)] for name, values in columns.items()}
    return {name: statistics.median(values) for name, values in columns.items()} | {"ci95": ranges}


def _watched_tables(groups: Sequence[SeedGroup]) -> list[ScoreTable]:
    tables: dict[str, ScoreTable] = {}
    for group in groups:
        for run in (member.run for member in group.members):
            for last in (log[-1] for log in run.watched if log[-1]["scores"]["ci95"]):
                title = watched_title(last["settings"])
                if run.sim and run.task != ROBOT_TASK:
                    title += sliding_text(last["settings"].get("sim", {}).get("sliding", run.sim.sliding))
                table = tables.setdefault(title, ScoreTable(title, []))
                table.metrics.extend(name for name in last["scores"]["ci95"] if name not in table.metrics)
                remark = _remark(last["env_steps"], last["scores"])
                table.lines.append(ScoreLine(run.name, "run", group.colour, last["scores"], remark))
    return list(tables.values())
