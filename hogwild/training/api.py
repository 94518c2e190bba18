"""`hogwild.train`: claim the run folder, prepare the run, and start it."""

import dataclasses
import functools
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from hogwild.cluster.config import SyncConfig
from hogwild.cluster.launch import train_on_nodes
from hogwild.cluster.rank import find_rank, needs_launching
from hogwild.cluster.staging import staged
from hogwild.config.inherit import as_eval_config
from hogwild.config.request import ConfigSource, Request
from hogwild.config.run import TrainConfig
from hogwild.config.values import flatten, to_toml
from hogwild.metrics.console import logging_to_file, logging_to_terminal
from hogwild.processes.forkserver import start_server
from hogwild.processes.signals import StopSignals
from hogwild.runs.claim import Claim, HeldFolder, claimed
from hogwild.runs.folder import RunFolder, guarding_imports
from hogwild.training.callback import Callback
from hogwild.training.nodes import cancelling_others_on_error, connect_nodes, train_as_follower
from hogwild.training.preparation import SceneStager, prepare, with_absolute_paths
from hogwild.training.run import Run
from hogwild_envs.errors import InputError


def train(
    config: TrainConfig | ConfigSource | None = None,
    *,
    callback: Callback | None = None,
    first_stage: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train, or resume the run in `run_dir`, and return its summary.

    Keyword arguments are fields of `TrainConfig`, and override `config`. Raises `InputError` for a bad
    setting or file, and after saving, `RunError` for a failure or `Interrupted` for a signal.
    `callback` gets each row of `Metrics`, and may return False to end the run. `first_stage` has the
    settings with which a curriculum begins, as `Metrics.change` takes them.
    `trust_code` allows importing a module from inside a run folder that is being opened.
    """
    request = Request.of(config).overridden(flatten(settings))
    if not (callback is None or callable(callback)):
        raise InputError(f"The callback is {callback!r:.60}; give a function of one argument.")
    if (callback or first_stage) and (request.config.mode == "eval" or needs_launching(request.config.nodes)):
        raise InputError("A callback or a curriculum needs this process to train; leave out nodes and mode.")
    request = dataclasses.replace(request, trust_code=trust_code, first_stage=flatten(first_stage or {}))
    return train_from_request(request, callback)


def train_from_request(request: Request, callback: Callback | None = None) -> dict[str, Any]:
    """Where the command and `train` meet. A run on one node only opens its `Run` and trains."""
    request = with_absolute_paths(request)
    config = request.config
    if config.mode == "eval":
        from hogwild.evaluation.api import evaluate  # which training does not wait for

        with guarding_imports(request.file, trust_code=request.trust_code):
            return evaluate(as_eval_config(request), trust_code=request.trust_code)
    if needs_launching(config.nodes):
        with logging_to_terminal():
            return train_on_nodes(request)
    with ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        stack.enter_context(logging_to_terminal())
        if config.num_processes != 0:
            start_server()
        stage_scenes = functools.partial(staged, stack)
        if node := find_rank(config.nodes):
            request = request.overridden({"nodes": node.size})
        if node is None or node.size == 1:
            return _open_run(stack, request, stage_scenes).train(signals, callback)

        link = stack.enter_context(closing(connect_nodes(node, config.get(SyncConfig), config.run_dir)))
        if link.rank > 0:
            return train_as_follower(link, request, signals, stage_scenes)
        with cancelling_others_on_error(link):
            run = _open_run(stack, request, stage_scenes)
        return run.train(signals, callback, link)


def _open_run(stack: ExitStack, request: Request, stage_scenes: SceneStager) -> Run:
    """A folder is claimed before it is read, and created only once the input is known to be good."""
    config = request.config
    folder = RunFolder(config.run_dir) if config.run_dir else None
    if folder and folder.path.is_dir():
        claim = _claim(stack, folder)
        setup = prepare(request, folder, stage_scenes)
    else:
        setup = prepare(request, None, stage_scenes)
        created = folder is None or folder.create()
        folder = folder or RunFolder.new(setup.config.task)
        claim = _claim(stack, folder)
        if not created:  # another run has come and gone in the meantime
            setup = prepare(request, folder, stage_scenes)
    held = HeldFolder(folder, claim, to_toml(setup.config.plain()), stack)
    run = Run(setup, held)
    folder = held.begin(setup.earlier_toml)
    try:
        stack.enter_context(logging_to_file(folder.log))
    except OSError as error:
        raise folder.unusable(error) from None
    return run


def _claim(stack: ExitStack, folder: RunFolder) -> Claim:
    folder.check_overwrites()
    return stack.enter_context(claimed(folder))
