"""A plain supervised training loop in one process, for networks that are pretrained and then frozen."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import track as rich_track
from torch import Tensor, nn

from hogwild.processes.child import one_thread

log = logging.getLogger("hogwild")

_Item = TypeVar("_Item")
WARM_UP = 0.05  # of the steps


def track(items: Sequence[_Item], title: str) -> Iterable[_Item]:
    console = Console(file=sys.stderr)
    if not console.is_terminal:
        log.info("%s: %s to do", title, f"{len(items):,}")
    return rich_track(items, title, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def fixed_seed_and_one_thread() -> Iterator[None]:
    """The same weights whatever the run's seed and the number of cores, since all runs share them."""
    with torch.random.fork_rng(devices=[]), one_thread():
        torch.manual_seed(0)
        yield


def fit(
    model: nn.Module,
    loss: Callable[[], Tensor],
    title: str,
    *,
    steps: int,
    lr: float,
    decay: float,
    beta2: float = 0.999,
    warm_up: float = WARM_UP,
) -> None:
    """`loss` draws a batch itself. The learning rate warms up, and then falls to zero."""
    optimizer = torch.optim.AdamW(model.parameters(), lr, (0.9, beta2), weight_decay=decay, fused=True)
    for step in track(range(steps), title):
        optimizer.param_groups[0]["lr"] = lr * min((step + 1) / max(1, warm_up * steps), 1 - step / steps)
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    model.eval()
