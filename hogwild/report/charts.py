"""The geometry of a line chart. The template turns it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hogwild.report.numbers import compact

LEFT, TOP, BOTTOM = 46, 8, 22
MOST_DOTS = 30
LABEL_GAP = 12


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
