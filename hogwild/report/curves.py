"""Which curves a report draws, with seeds merged into a median and a range."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, cycle, takewhile
from typing import Any

import numpy as np

from hogwild.report.charts import Chart, Curve, plot
from hogwild.report.files import RunFiles
from hogwild.report.groups import Group
from hogwild.report.history import MAX_POINTS, Series
from hogwild.report.numbers import compact, metric_title, time_unit
from hogwild.report.tables import watched_title

LARGE, MEDIUM, SMALL = (540, 250), (350, 200), (264, 130)
BASELINE_COLOURS = ("#aab1bd", "#c9a27a", "#8fb89a", "#4a5262", "#b08fc9")
FIRST = (
    *("loss/total", "loss/policy", "loss/value", "entropy", "explained_variance", "gradient_norm", "lr"),
    *("kl", "clip_fraction"),
    *("steps_per_second", "staleness", "episode/return_mean", "episode/length_mean", "worker_restarts"),
)
FIT_PARTS = ("target", "predicted", "deviation")
Source = tuple[Group, str, str, list[Series]]  # with a style and a label


def learning_charts(groups: Sequence[Group]) -> list[Chart]:
    """The task's first metric and success, by step and by time."""
    runs = [member.run for group in groups for member in group.members]
    names = dict.fromkeys(name for run in runs for name in run.metrics if name in (run.metrics[0], "success"))
    levels = _common_baselines(groups)
    charts = []
    for name in names:
        sources = [source for group in groups for source in _learning_sources(group, name) if source[3]]
        if not sources:
            continue
        unit, size = time_unit(max(series.seconds.max() for *_, several in sources for series in several))
        lines = [(label, scores[name]) for label, scores in levels.items() if name in scores]
        by_step = [merged(source, "env_steps") for source in sources]
        by_time = [merged(source, "seconds", size) for source in sources]
        charts += [
            plot(metric_title(name), "by environment step", by_step, LARGE, levels=lines),
            plot(metric_title(name), "by training time", by_time, LARGE, levels=lines, x_unit=f" {unit}"),
        ]
    return charts


def episode_charts(groups: Sequence[Group]) -> list[Chart]:
    """Each metric over the steps of an episode, for the tasks that score it so, beside the baselines."""
    baselines = {
        name: scores["curves"] for name, scores in _common_baselines(groups).items() if "curves" in scores
    }
    curves: dict[str, list[Curve]] = defaultdict(list)
    for group in groups:
        seeds = [m.scores["curves"] for m in group.members if m.scores and "curves" in m.scores]
        for name in seeds[0] if seeds else ():
            several = [Series.of(zip(one["steps"], one["steps"], one[name], strict=True)) for one in seeds]
            curves[name].append(merged((group, "over", group.label, several), "env_steps"))
    curves.pop("steps", None)
    charts = []
    for name, own in curves.items():
        scripted = [
            Curve(
                label=label, colour=colour, style="scripted", x=np.array(one["steps"]), y=np.array(one[name])
            )
            for colour, (label, one) in zip(cycle(BASELINE_COLOURS), baselines.items())
        ]
        if any(curve.y.any() for curve in own + scripted):
            charts.append(plot(metric_title(name), "by step of the episode", scripted + own, MEDIUM))
    return charts


def value_fit_charts(groups: Sequence[Group]) -> list[Chart]:
    """Predicted against target values as last logged, for each group's median run that has them."""
    charts = []
    for group in groups:
        last = group.median_member.run.history.last
        rows = ([last.get(f"value_fit/{part}_{rank}") for part in FIT_PARTS] for rank in count())
        if points := list(takewhile(lambda row: None not in row, rows)):
            target, predicted, deviation = np.array(points).T
            band = predicted - deviation, predicted + deviation
            curves = [
                Curve(
                    label="a perfect fit", colour=BASELINE_COLOURS[0], style="scripted", x=target, y=target
                ),
                Curve(
                    label="predicted", colour=group.colour, style="scored", x=target, y=predicted, band=band
                ),
            ]
            charts.append(plot("Predicted value", f"by its target, in {group.label}", curves, MEDIUM))
    return charts


def scalar_charts(groups: Sequence[Group]) -> tuple[list[Chart], list[Chart]]:
    """The usual diagnostics, and every other scalar. The workers' rates share one chart."""
    sources: dict[str, list[Source]] = defaultdict(list)
    for group in groups:
        found = defaultdict(list)
        for member in group.members:
            for name, series in member.run.history.series.items():
                found[name].append(series)
        for name, several in found.items():
            if name.startswith("steps_per_second/"):
                sources["steps_per_second of each worker"].append((group, "training", name, several))
            elif not name.startswith(("time/", "eval_curve/", "value_fit/")):
                sources[name].append((group, "plain", group.label, several))

    def chart(name: str) -> Chart:
        curves = [merged(source, "env_steps") for source in sources[name][:64]]
        has_one_end = len(curves) == 1 and len(curves[0].y)
        return plot(name, compact(curves[0].y[-1]) if has_one_end else "", curves, SMALL)

    first = [name for name in FIRST if name in sources]
    return list(map(chart, first)), [chart(name) for name in sorted(sources) if name not in first]


def merged(source: Source, axis: str, unit: float = 1.0) -> Curve:
    """The median and range where every seed has values, and each seed alone before and after that.

    A median over those that happen to be present would jump whenever one joins or leaves.
    """
    group, style, label, several = source
    seeds = [(getattr(series, axis) / unit, series.values) for series in several]
    if len(seeds) == 1:
        return Curve(label=label, colour=group.colour, style=style, x=seeds[0][0], y=seeds[0][1])
    start, end = max(own[0] for own, _ in seeds), min(own[-1] for own, _ in seeds)
    x = np.unique(np.concatenate([own[(own >= start) & (own <= end)] for own, _ in seeds]))
    if not len(x):
        return Curve(label=label, colour=group.colour, style=style, x=x, y=x, loose=seeds)
    if len(x) > MAX_POINTS:
        x = x[np.linspace(0, len(x) - 1, MAX_POINTS).round().astype(int)]
    table = np.array([np.interp(x, *seed) for seed in seeds])
    band = None if style == "training" else (table.min(axis=0), table.max(axis=0))
    loose = [
        (part, np.interp(part, own, values))
        for own, values in seeds
        for part in (np.append(own[own < start], start), np.append(end, own[own > end]))
        if len(part) > 1
    ]
    y = np.median(table, axis=0)
    return Curve(label=label, colour=group.colour, style=style, x=x, y=y, band=band, loose=loose)


def _learning_sources(group: Group, name: str) -> Iterator[Source]:
    runs = [member.run for member in group.members]
    trained = "episode/return_mean" if name == "return" else f"episode/{name}"
    for style, key, words in (("training", trained, "training"), ("scored", f"eval/{name}", "held out")):
        several = [run.history.series[key] for run in runs if key in run.history.series]
        yield group, style, f"{group.label}: {words}", several
    for title, several in _watched(runs, name).items():
        yield group, "watched", f"{group.label}: {title}", several


def _watched(runs: list[RunFiles], name: str) -> dict[str, list[Series]]:
    found = defaultdict(list)
    for book in (book for run in runs for book in run.watched if name in book[0]["scores"]):
        points = [(line["env_steps"], line["seconds"], line["scores"][name]) for line in book]
        found[watched_title(book[0]["settings"])].append(Series.of(points))
    return found


def _common_baselines(groups: Sequence[Group]) -> dict[str, Any]:
    """Empty if the runs were scored on different episodes, or the baselines on only some of them."""
    known = [m.baselines for group in groups for m in group.members if m.baselines and not m.compared]
    return known[0] if known and all(one == known[0] for one in known) else {}
