"""`hogwild.train`."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from typing import Any

from hogwild.cluster.link import NodeLink
from hogwild.cluster.one_machine import needs_launching, train_on_nodes
from hogwild.cluster.place import Place, find_place
from hogwild.cluster.staging import staged
from hogwild.config.modes import as_eval_config
from hogwild.config.schema import TrainConfig
from hogwild.config.toml import Settings, config_from
from hogwild.config.typed import updated
from hogwild.engine.forkserver import start_server
from hogwild.engine.lifeline import die_when_cut
from hogwild.engine.signals import StopSignals
from hogwild.evaluation.api import evaluate
from hogwild.runs.claim import claimed
from hogwild.runs.console import logging_to_file, logging_to_terminal
from hogwild.runs.folder import RunFolder
from hogwild.training.nodes import calling_off_on_error, follow
from hogwild.training.preparation import absolute, prepare
from hogwild.training.run import Run
from hogwild_envs.errors import InputError


def train(config: TrainConfig | Settings | None = None, **settings: Any) -> dict[str, Any]:
    """Train, or resume the run in `run_dir`, and return its summary.

    Keyword arguments are fields of `TrainConfig`, and override `config`. Raises `InputError` for a bad
    setting or file, and after saving, `RunError` for a failure or `Interrupted` for a signal.
    """
    config = absolute(updated(config_from(config, TrainConfig()), settings))
    if config.mode == "eval":
        return evaluate(as_eval_config(config))
    if needs_launching(config):
        with logging_to_terminal():
            return train_on_nodes(config)
    with ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        stack.enter_context(logging_to_terminal())
        if config.num_processes != 0:
            start_server()
        locate, link = functools.partial(staged, stack), None
        if place := find_place(config.nodes):
            config = dataclasses.replace(config, nodes=place.size)
            link = _meet(stack, place, config) if place.size > 1 else None
        if link and link.rank:
            return follow(link, config, signals, locate)
        with calling_off_on_error(link) if link else nullcontext():
            run = _open_run(stack, config, locate)
        return run.train(signals, link)


def _meet(stack: ExitStack, place: Place, config: TrainConfig) -> NodeLink:
    if place.lifeline is not None:
        die_when_cut(place.lifeline)
    if config.run_dir is None:
        raise InputError("Several nodes need a --run-dir, to meet in and to resume from.")
    if place.meeting:
        RunFolder(config.run_dir).create()
    return stack.enter_context(closing(NodeLink(place, config.sync, config.run_dir)))


def _open_run(stack: ExitStack, config: TrainConfig, locate: Callable[[TrainConfig], TrainConfig]) -> Run:
    """A folder is claimed before it is read, and created only once the input is known to be good."""
    folder = RunFolder(config.run_dir) if config.run_dir else None
    if existed := folder is not None and folder.path.is_dir():
        assert folder
        stack.enter_context(claimed(folder))
    setup = prepare(config, folder if existed else None, locate)
    if folder is None:
        folder = RunFolder.new(config.task)
        stack.enter_context(claimed(folder))
    elif not existed:
        created = folder.create()
        stack.enter_context(claimed(folder))
        if not created:  # another run has come and gone in the meantime
            setup = prepare(config, folder, locate)
    run = Run(setup, folder)
    folder.begin(setup.config)
    try:
        stack.enter_context(logging_to_file(folder.log))
    except OSError as error:
        raise folder.unusable(error) from None
    return run
