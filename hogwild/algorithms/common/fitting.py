"""A plain supervised training loop in one process, for networks that are pretrained and then frozen."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import threadpoolctl
import torch
from rich.console import Console
from rich.progress import track as rich_track
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from hogwild.engine.optimizers import Optimizer
from hogwild.engine.soap import SoapBases, soap_size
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
    with torch.random.fork_rng(devices=[]), one_thread(), threadpoolctl.threadpool_limits(1):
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


def fit_with_soap(model: nn.Module, loss: Callable[[], Tensor], title: str, *, steps: int, lr: float) -> None:
    """Like `fit`. A step costs a quarter more, and a convolutional network needs far fewer."""
    parameters = list(model.parameters())
    weights = parameters_to_vector(parameters).detach()
    vector_to_parameters(weights, parameters)  # which makes them views of it
    offsets = itertools.accumulate((part.numel() for part in parameters), initial=0)
    matrices = [
        (at, len(part), part[0].numel())
        for at, part in zip(offsets, parameters, strict=False)
        if part.ndim > 1
    ]
    bases = SoapBases(matrices, np.zeros((2, soap_size(matrices)), np.float32))
    moments = np.zeros(len(weights), np.float32), np.zeros(len(weights), np.float32)
    optimizer = Optimizer(
        kind="soap", lr=lr, schedule="linear", warmup_updates=round(WARM_UP * steps), weight_decay=0.01
    )
    torch.set_flush_denormal(True)  # moments of idle weights decay into numbers that are slow to multiply
    try:
        for step in track(range(steps), title):
            gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss(), parameters)]).numpy()
            optimizer.step(
                weights.numpy(), moments, gradient, norm=0, count=step + 1, progress=step / steps, soap=bases
            )
    finally:
        torch.set_flush_denormal(False)
    model.eval()
