"""What a person sees during training: a live view on a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hogwild.runs.metrics import Record

log = logging.getLogger("hogwild")

REFRESH_SECONDS = 0.5
RATE_WINDOW = 20  # refreshes
CURVE_WIDTH = 40
BLOCKS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True, kw_only=True)
class Status:
    env_steps: int
    seconds: float
    progress: float
    restarts: int


class Progress:
    def __init__(self, metrics: tuple[str, ...], workers: int, active: int) -> None:
        self._shown = [name for name in metrics if name == metrics[0] or name == "success"]
        self._workers = f"{workers} workers, {active} at a time" if workers > 1 else "1 worker"
        self._scalars: dict[str, float] = {}
        self._curve: list[float] = []
        self._history: deque[Status] = deque(maxlen=RATE_WINDOW)
        self._refreshed = 0.0
        console = Console(file=sys.stderr)
        self._live = (
            Live(console=console, auto_refresh=False, redirect_stdout=False) if sys.stderr.isatty() else None
        )

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def due(self) -> bool:
        return time.monotonic() - self._refreshed >= REFRESH_SECONDS

    def update(self, status: Status) -> None:
        self._refreshed = time.monotonic()
        self._history.append(status)
        if self._live:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(total=1, completed=status.progress, width=24), self._pace())
            curve = Text(f"{self._workers}, {status.restarts} restarts   {self._sparkline()}", style="dim")
            with suppress(OSError):  # the terminal has gone
                self._live.update(Group(bar, Text(self._scores()), curve), refresh=True)

    def record(self, record: Record, status: Status) -> None:
        self._scalars |= record.scalars
        if (point := record.scalars.get(self._training_key(self._shown[0]))) is not None:
            self._curve.append(point)
        self.update(status)
        log.info("%s | %s", self._pace(), self._scores(), extra={"terminal": self._live is None})

    def _pace(self) -> str:
        first, last = self._history[0], self._history[-1]
        text = f"{min(1, last.progress):4.0%} {last.env_steps:,} steps"
        if (elapsed := last.seconds - first.seconds) > 0 and last.progress > first.progress:
            left = round(max(0, 1 - last.progress) * elapsed / (last.progress - first.progress))
            rate = (last.env_steps - first.env_steps) / elapsed
            text += f", {rate:,.0f} steps/s, {left // 3600}:{left // 60 % 60:02}:{left % 60:02} left"
        return text

    def _training_key(self, name: str) -> str:
        return "episode/return_mean" if name == "return" else f"episode/{name}"

    def _scores(self) -> str:
        parts = []
        for label, keys in (
            ("train", map(self._training_key, self._shown)),
            ("eval", (f"eval/{n}" for n in self._shown)),
        ):
            known = [
                f"{name} {self._scalars[key]:.3f}"
                for name, key in zip(self._shown, keys, strict=True)
                if key in self._scalars
            ]
            if known:
                parts.append(f"{label} {', '.join(known)}")
        return " | ".join(parts) or "no episode has ended yet"

    def _sparkline(self) -> str:
        count = min(CURVE_WIDTH, len(self._curve))
        if count < 2:
            return ""
        points = [self._curve[round(i * (len(self._curve) - 1) / (count - 1))] for i in range(count)]
        low, span = min(points), max(points) - min(points) or 1.0
        return f"train {self._shown[0]} " + "".join(
            BLOCKS[round(7 * (point - low) / span)] for point in points
        )
