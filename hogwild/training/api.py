"""`hogwild.train`."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from typing import Any

from hogwild.cluster.config import SyncConfig
from hogwild.cluster.connection import NodeLink
from hogwild.cluster.launch import train_on_nodes
from hogwild.cluster.rank import NodeRank, find_rank, needs_launching
from hogwild.cluster.staging import staged
from hogwild.config.inherit import as_eval_config
from hogwild.config.request import Request, Source
from hogwild.config.run import TrainConfig
from hogwild.config.values import flatten, to_toml
from hogwild.evaluation.api import evaluate
from hogwild.metrics.console import logging_to_file, logging_to_terminal
from hogwild.processes.forkserver import start_server
from hogwild.processes.reaper import die_with_parent
from hogwild.processes.signals import StopSignals
from hogwild.runs.claim import Claim, HeldFolder, claimed
from hogwild.runs.folder import RunFolder, opening
from hogwild.training.nodes import cancelling_others_on_error, follow
from hogwild.training.preparation import absolute, prepare
from hogwild.training.run import Run
from hogwild_envs.errors import InputError


def train(
    config: TrainConfig | Source | None = None, *, trust_code: bool = False, **settings: Any
) -> dict[str, Any]:
    """Train, or resume the run in `run_dir`, and return its summary.

    Keyword arguments are fields of `TrainConfig`, and override `config`. Raises `InputError` for a bad
    setting or file, and after saving, `RunError` for a failure or `Interrupted` for a signal.
    `trust_code` allows importing a module from inside a run folder that is being opened.
    """
    request = Request.of(config).overridden(flatten(settings))
    return train_from_request(dataclasses.replace(request, trust_code=trust_code))


def train_from_request(request: Request) -> dict[str, Any]:
    request = absolute(request)
    config = request.config
    if config.mode == "eval":
        with opening(request.file, trust_code=request.trust_code):
            return evaluate(as_eval_config(request), trust_code=request.trust_code)
    if needs_launching(config.nodes):
        with logging_to_terminal():
            return train_on_nodes(request)
    with ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        stack.enter_context(logging_to_terminal())
        if config.num_processes != 0:
            start_server()
        locate, link = functools.partial(staged, stack), None
        if place := find_rank(config.nodes):
            request = request.overridden({"nodes": place.size})
            link = _meet(stack, place, config) if place.size > 1 else None
        if link and link.rank:
            return follow(link, request, signals, locate)
        with cancelling_others_on_error(link) if link else nullcontext():
            run = _open_run(stack, request, locate)
        return run.train(signals, link)


def _meet(stack: ExitStack, place: NodeRank, config: TrainConfig) -> NodeLink:
    if place.lifeline is not None:
        die_with_parent(place.lifeline)
    if config.run_dir is None:
        raise InputError("Several nodes need a --run-dir, to meet in and to resume from.")
    RunFolder(config.run_dir).create()
    return stack.enter_context(closing(NodeLink(place, config.get(SyncConfig), config.run_dir)))


def _open_run(stack: ExitStack, request: Request, locate: Callable[[TrainConfig], TrainConfig]) -> Run:
    """A folder is claimed before it is read, and created only once the input is known to be good."""
    config = request.config
    folder = RunFolder(config.run_dir) if config.run_dir else None
    if folder and folder.path.is_dir():
        claim = _claim(stack, folder)
        setup = prepare(request, folder, locate)
    else:
        setup = prepare(request, None, locate)
        created = folder is None or folder.create()
        folder = folder or RunFolder.new(config.task)
        claim = _claim(stack, folder)
        if not created:  # another run has come and gone in the meantime
            setup = prepare(request, folder, locate)
    held = HeldFolder(folder, claim, to_toml(setup.config.plain()), stack)
    run = Run(setup, held)
    folder = held.begin(to_toml(setup.earlier_config or setup.config.plain()))
    try:
        stack.enter_context(logging_to_file(folder.log))
    except OSError as error:
        raise folder.unusable(error) from None
    return run


def _claim(stack: ExitStack, folder: RunFolder) -> Claim:
    folder.check_overwrites()
    return stack.enter_context(claimed(folder))
