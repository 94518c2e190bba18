"""What a person sees during training: a live view on a terminal, and plain lines elsewhere."""

import datetime
import logging
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hogwild.metrics.collector import MetricsRecord

log = logging.getLogger("hogwild")

REFRESH_SECONDS = 0.5
RATE_WINDOW = 20  # refreshes
CURVE_WIDTH, BAR_WIDTH, PACE_WIDTH = 40, 24, 56
LOSS = "loss"  # shown where a task has no metrics
BLOCKS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True, kw_only=True)
class ProgressStatus:
    env_steps: int
    seconds: float
    progress: float
    restarts: int


@contextmanager
def scoring_progress(log_seconds: float) -> Iterator[Callable[[int, int], None]]:
    """For the final evaluation, which can take minutes. It yields `show(played, total)`, of episodes."""
    began, logged = time.monotonic(), -math.inf

    def show(played: int, total: int) -> None:
        nonlocal logged
        seconds = time.monotonic() - began
        text = f"Scoring the final weights: {played:,} of {total:,} episodes, {_clock_time(seconds)} so far"
        if live:
            with suppress(OSError):
                live.update(Text(text), refresh=True)
        if seconds - logged >= max(1.0, log_seconds):
            logged = seconds
            log.info("%s", text, extra={"terminal": live is None})

    with _showing(live := _live_view("", transient=True)):
        yield show


def _live_view(text: str, *, transient: bool = False) -> Live | None:
    """None where standard error is no terminal."""
    console = Console(file=sys.stderr)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        return None
    first = Text(text, style="dim")
    return Live(first, console=console, auto_refresh=False, redirect_stdout=False, transient=transient)


@contextmanager
def _showing(live: Live | None) -> Iterator[None]:
    with suppress(OSError):  # the terminal has gone
        if live:
            live.start(refresh=True)
    try:
        yield
    finally:
        with suppress(OSError):
            if live:
                live.stop()


def _clock_time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class ProgressView:
    def __init__(self, metrics: tuple[str, ...], workers: int, active: int) -> None:
        self._shown = [name for name in metrics if name == metrics[0] or name == "success"] or [LOSS]
        turns = f", {active} at a time" if active < workers else ""
        self._workers = f"{workers} workers{turns}" if workers > 1 else "1 worker"
        self._scalars: dict[str, float] = {}
        self._curve: list[float] = []
        self._history: deque[ProgressStatus] = deque(maxlen=RATE_WINDOW)
        self._refreshed = 0.0
        self._live = _live_view("starting")

    def showing(self) -> AbstractContextManager[None]:
        return _showing(self._live)

    def due(self) -> bool:
        return time.monotonic() - self._refreshed >= REFRESH_SECONDS

    def update(self, status: ProgressStatus) -> None:
        self._refreshed = time.monotonic()
        self._history.append(status)
        if self._live:
            with suppress(OSError):  # the terminal has gone
                self._live.update(self.view(self._live.console.width), refresh=True)

    def view(self, width: int) -> Group:
        """As the terminal narrows, the bar and the curve give way, and then lines wrap."""
        status, pace = self._history[-1], self._pace()
        head = Table.grid(padding=(0, 1))
        if (bar_width := min(BAR_WIDTH, width - PACE_WIDTH)) >= 5:
            head.add_row(ProgressBar(total=1, completed=status.progress, width=bar_width), pace)
        else:
            head.add_row(pace.lstrip())
        restarts = f", {status.restarts} restart{'s' * (status.restarts > 1)}" if status.restarts else ""
        lines = [Text(self._workers + restarts, style="dim"), *map(Text, self._scores())]
        return Group(head, *lines, *self._curve_line(width))

    def record(self, record: MetricsRecord, status: ProgressStatus) -> None:
        self._scalars |= record.scalars
        if (point := record.scalars.get(self._training_key(self._shown[0]))) is not None:
            self._curve.append(point)
        self.update(status)
        log.info("%s | %s", self._pace(), " | ".join(self._scores()), extra={"terminal": self._live is None})

    def _pace(self) -> str:
        first, last = self._history[0], self._history[-1]
        text = f"{min(1, last.progress):4.0%} {last.env_steps:,} steps"
        elapsed = last.seconds - first.seconds
        if elapsed > 0 and last.progress > first.progress and last.env_steps > first.env_steps:
            left = max(0, 1 - last.progress) * elapsed / (last.progress - first.progress)
            rate = (last.env_steps - first.env_steps) / elapsed
            text += f", {rate:,.0f} steps/s, {_clock_time(left)} left"
        return text

    def _training_key(self, name: str) -> str:
        return {"return": "episode/return_mean", LOSS: "loss/total"}.get(name, f"episode/{name}")

    def _scores(self) -> list[str]:
        parts = []
        for label, key in (("train", self._training_key), ("eval", "eval/{}".format)):
            if known := [name for name in self._shown if key(name) in self._scalars]:
                parts.append(f"{label} " + ", ".join(f"{n} {self._scalars[key(n)]:.3f}" for n in known))
        for kind in ("action", "answer"):
            if (accuracy := self._scalars.get(f"{kind}_accuracy")) is not None:
                parts.append(f"{kind} accuracy {accuracy:.3f}")
        if total := self._scalars.get("cache/total_episodes"):
            parts.append(f"{self._scalars['cache/cached_episodes']:,.0f} of {total:,.0f} episodes cached")
        return parts or [
            "no loss/total is logged" if self._shown == [LOSS] else "waiting for episodes to end"
        ]

    def _curve_line(self, width: int) -> list[Text]:
        if len(self._curve) < 2:
            return []
        label, ends = f"{self._shown[0]} ", f" {min(self._curve):.3g} to {max(self._curve):.3g}"
        count = min(CURVE_WIDTH, len(self._curve), width - len(label) - len(ends))
        if count < 2:
            return []
        points = np.array([part.mean() for part in np.array_split(self._curve, count)])
        heights = (len(BLOCKS) - 1) * (points - points.min()) / (np.ptp(points) or 1.0)
        return [Text.assemble(label, ("".join(BLOCKS[round(height)] for height in heights), "green"), ends)]
