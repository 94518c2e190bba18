"""The report's line charts: which curves they show, and where each line goes. The template draws them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, cycle, takewhile
from typing import Any, NamedTuple

import numpy as np

from hogwild.report.groups import SeedGroup
from hogwild.report.labels import compact, metric_title, time_unit, watched_title
from hogwild.report.run_files import MAX_POINTS, RunFiles, Series

LEFT, TOP, BOTTOM = 46, 8, 22
MOST_DOTS = 30
LABEL_GAP = 12

LARGE, MEDIUM, SMALL = (540, 250), (350, 200), (264, 130)
BASELINE_COLOURS = ("#aab1bd", "#c9a27a", "#8fb89a", "#4a5262", "#b08fc9")
MAIN_SCALARS = (
    *("loss/total", "loss/policy", "loss/value", "entropy", "explained_variance", "gradient_norm", "lr"),
    *("kl", "clip_fraction"),
    *("steps_per_second", "staleness", "episode/return_mean", "episode/length_mean", "worker_restarts"),
)
FIT_PARTS = ("target", "predicted", "deviation")


class SeedSeries(NamedTuple):
    """One scalar, from each seed of a group."""

    group: SeedGroup
    style: str
    label: str
    seeds: list[Series]


@dataclass(frozen=True, kw_only=True)
class Curve:
    label: str
    colour: str
    style: str  # a CSS class
    x: np.ndarray
    y: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None = None  # lowest and highest
    loose: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # the x and y of single seeds, beyond `x`

    @property
    def lines(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.x, self.y), *self.loose]


@dataclass(frozen=True)
class Stroke:
    curve: Curve
    points: str
    band: str
    dots: list[tuple[float, float, str]]  # with the value in words


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    aside: str
    size: tuple[int, int]
    box: tuple[int, int, int, int]  # left, top, right and bottom of the plot
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    strokes: list[Stroke]
    levels: list[tuple[float, float, str]]  # a line's height, its label's, and the label


def learning_charts(groups: Sequence[SeedGroup]) -> list[Chart]:
    """The task's first metric and success, by step and by time."""
    runs = [member.run for group in groups for member in group.members]
    names = dict.fromkeys(name for run in runs for name in run.metrics if name in (run.metrics[0], "success"))
    levels = _common_baselines(groups)
    charts = []
    for name in names:
        sources = [source for group in groups for source in _learning_sources(group, name) if source.seeds]
        if not sources:
            continue
        unit, size = time_unit(max(series.seconds.max() for source in sources for series in source.seeds))
        lines = [(label, scores[name]) for label, scores in levels.items() if name in scores]
        by_step = [median_curve(source) for source in sources]
        by_time = [median_curve(source, time_unit_s=size) for source in sources]
        charts += [
            plot(metric_title(name), "by environment step", by_step, LARGE, levels=lines),
            plot(metric_title(name), "by training time", by_time, LARGE, levels=lines, x_unit=f" {unit}"),
        ]
    return charts


def episode_charts(groups: Sequence[SeedGroup]) -> list[Chart]:
    """Each metric over the steps of an episode, for the tasks that score it so, beside the baselines."""
    baselines = {
        name: scores["curves"] for name, scores in _common_baselines(groups).items() if "curves" in scores
    }
    curves: dict[str, list[Curve]] = defaultdict(list)
    for group in groups:
        seeds = [m.scores["curves"] for m in group.members if m.scores and "curves" in m.scores]
        for name in seeds[0] if seeds else ():
            several = [Series.of(zip(one["steps"], one["steps"], one[name], strict=True)) for one in seeds]
            curves[name].append(median_curve(SeedSeries(group, "over", group.label, several)))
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


def value_fit_charts(groups: Sequence[SeedGroup]) -> list[Chart]:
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


def scalar_charts(groups: Sequence[SeedGroup]) -> tuple[list[Chart], list[Chart]]:
    """The usual diagnostics, and every other scalar. The workers' rates share one chart."""
    sources: dict[str, list[SeedSeries]] = defaultdict(list)
    for group in groups:
        found = defaultdict(list)
        for member in group.members:
            for name, series in member.run.history.series.items():
                found[name].append(series)
        for name, several in found.items():
            if name.startswith("steps_per_second/"):
                sources["steps_per_second of each worker"].append(
                    SeedSeries(group, "training", name, several)
                )
            elif not name.startswith(("time/", "eval_curve/", "value_fit/")):
                sources[name].append(SeedSeries(group, "plain", group.label, several))

    def chart(name: str) -> Chart:
        curves = [median_curve(source) for source in sources[name][:64]]
        has_one_end = len(curves) == 1 and len(curves[0].y)
        return plot(name, compact(curves[0].y[-1]) if has_one_end else "", curves, SMALL)

    first = [name for name in MAIN_SCALARS if name in sources]
    return list(map(chart, first)), [chart(name) for name in sorted(sources) if name not in first]


def median_curve(source: SeedSeries, *, time_unit_s: float | None = None) -> Curve:
    """The median and range where every seed has values, and each seed alone before and after that.

    A median over those that happen to be present would jump whenever one joins or leaves.
    x is in environment steps, or in units of `time_unit_s` seconds.
    """
    group, style, label, several = source
    seeds = [(one.seconds / time_unit_s if time_unit_s else one.env_steps, one.values) for one in several]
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


def _learning_sources(group: SeedGroup, name: str) -> Iterator[SeedSeries]:
    runs = [member.run for member in group.members]
    trained = "episode/return_mean" if name == "return" else f"episode/{name}"
    for style, key, words in (("training", trained, "training"), ("scored", f"eval/{name}", "held out")):
        several = [run.history.series[key] for run in runs if key in run.history.series]
        yield SeedSeries(group, style, f"{group.label}: {words}", several)
    for title, several in _watched(runs, name).items():
        yield SeedSeries(group, "watched", f"{group.label}: {title}", several)


def _watched(runs: list[RunFiles], name: str) -> dict[str, list[Series]]:
    found = defaultdict(list)
    for log in (log for run in runs for log in run.watched if name in log[0]["scores"]):
        points = [(line["env_steps"], line["seconds"], line["scores"][name]) for line in log]
        found[watched_title(log[0]["settings"])].append(Series.of(points))
    return found


def _common_baselines(groups: Sequence[SeedGroup]) -> dict[str, Any]:
    """Empty if the runs were scored on different episodes, or the baselines on only some of them."""
    known = [
        m.baselines for group in groups for m in group.members if m.baselines and not m.on_baseline_episodes
    ]
    fullest = max(known, key=lambda one: sum(map(len, one.values())), default={})
    agree = all(
        one.keys() == fullest.keys() and all(_is_part(one[name], fullest[name]) for name in one)
        for one in known
    )
    return fullest if agree else {}


def _is_part(some: dict[str, Any], whole: dict[str, Any]) -> bool:
    """Beside an EQA agent that answers for itself, the baselines have no accuracy."""
    return all(whole.get(name) == value for name, value in some.items() if name != "ci95")


def plot(
    title: str,
    aside: str,
    curves: Sequence[Curve],
    size: tuple[int, int],
    *,
    levels: Sequence[tuple[str, float]] = (),
    x_unit: str = "",
) -> Chart:
    right, bottom = size[0] - (84 if levels else 16), size[1] - BOTTOM
    xs, ys = np.hstack([line for curve in curves for line in curve.lines])
    heights = np.concatenate([[v for _, v in levels], ys, *(np.ravel(c.band or ()) for c in curves)])
    x_start = min(0.0, float(xs.min()))
    x_span = float(xs.max()) - x_start or 1.0
    x_ticks = round_ticks(x_start, x_start + x_span, size[0] // 100 + 1)
    x_ticks = [tick for tick in x_ticks if 0 <= tick - x_start <= x_span * 1.001]
    y_ticks = round_ticks(float(heights.min()), float(heights.max()), size[1] // 55 + 1)

    def across(x: np.ndarray | float) -> np.ndarray:
        return np.round(LEFT + np.subtract(x, x_start) / x_span * (right - LEFT), 1)

    def down(y: np.ndarray | float) -> np.ndarray:
        return np.round(np.interp(y, (y_ticks[0], y_ticks[-1]), (bottom, TOP)), 1)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(map("{:g},{:g}".format, across(x).tolist(), down(y).tolist()))

    def stroke(curve: Curve) -> Stroke:
        x, y, band = curve.x, curve.y, ""
        if curve.band:
            band = points(np.append(x, x[::-1]), np.append(curve.band[0], curve.band[1][::-1]))
        dots = []
        if len(x) == 1 or (curve.style in ("scored", "watched") and len(x) <= MOST_DOTS):
            dots = list(zip(across(x).tolist(), down(y).tolist(), map(compact, y.tolist()), strict=True))
        return Stroke(curve, points(x, y), band, dots)

    def loose_strokes(curve: Curve) -> list[Stroke]:
        label, style = f"{curve.label}, one seed", f"{curve.style} seed"
        return [stroke(replace(curve, label=label, style=style, x=x, y=y, band=None)) for x, y in curve.loose]

    placed, free = [], bottom + 0.0
    for label, value in sorted(levels, key=lambda level: level[1]):
        placed.append((float(down(value)), free := min(free, float(down(value))), label))
        free -= LABEL_GAP
    return Chart(
        title=title,
        aside=aside,
        size=size,
        box=(LEFT, TOP, right, bottom),
        x_ticks=[(float(across(tick)), compact(tick, 4) + x_unit * bool(tick)) for tick in x_ticks],
        y_ticks=[(float(down(tick)), compact(tick, 4)) for tick in y_ticks],
        strokes=[each for curve in curves for each in (*loose_strokes(curve), stroke(curve))],
        levels=placed,
    )


def round_ticks(low: float, high: float, count: int) -> list[float]:
    """About `count` steps of 1, 2 or 5 times a power of ten, that take in `low` and `high`."""
    low, high = max(low, -1e300), min(high, 1e300)
    if high - low <= max(1e-3 * abs(high), 1e-30):
        reach = 0.1 * abs(high) if abs(high) > 1e-30 else 1.0
        low, high = low - reach * (low != 0), high + reach
    decade = 10.0 ** math.floor(math.log10((high - low) / count))
    step = next(k * decade for k in (1, 2, 5, 10) if k * decade * count >= (high - low) * 0.85)
    return [k * step for k in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
