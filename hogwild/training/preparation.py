"""Everything that is checked and built before a worker starts."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hogwild import builders
from hogwild.algorithms.common.replay.buffer import Replay
from hogwild.builders import gradients_per_step, look_ahead
from hogwild.cluster.rank import find_rank
from hogwild.cluster.sync import NodeSync
from hogwild.config.inherit import budgeted, continued
from hogwild.config.pretrained import anchored_checkpoint
from hogwild.config.request import Request
from hogwild.config.run import TrainConfig
from hogwild.config.typed import filled, plain
from hogwild.engine.protocols import Algorithm
from hogwild.engine.store import Store
from hogwild.engine.team import InlineTeam, OnReport, ProcessTeam, Team
from hogwild.engine.worker import WorkerPlan
from hogwild.evaluation.player import LearnedPolicy, Player
from hogwild.metrics.wandb import check_wandb
from hogwild.networks.pretrained import load_pretrained
from hogwild.networks.spaces import Spaces
from hogwild.processes.machine import usable_cores
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.checkpoint import Checkpoint, CheckpointDir, find_checkpoint
from hogwild.runs.folder import RunFolder, opening
from hogwild.runs.inputs import check_inputs, input_digests, is_same_input, validation_origin
from hogwild.runs.restore import check_spaces, load_weights, warn_of_another_body
from hogwild.tasks.eqa.config import FILE_SETTINGS
from hogwild.tasks.gymnasium.atari import is_atari
from hogwild.tasks.task import VALIDATION_SEED, Task
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.scenes.library import GENERATED_PREFIX

log = logging.getLogger("hogwild")

# Those of an algorithm's settings that give its weights their shape or their meaning.
SHAPING_SETTINGS = {
    "dqn": ("dueling", "distributional", "noisy", "atoms", "return_range"),
    "svg": ("width",),
    "efficientzero": ("support", "bins", "latent", "projector", "value_prefix", "prefix_steps"),
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    config: TrainConfig  # with the tuned defaults filled in
    task: Task
    spaces: Spaces
    algorithm: Algorithm
    model: nn.Module
    replay: Replay | None
    player: Player | None  # None without an evaluator
    origin: dict[str, Any]  # of the evaluator's scores
    inputs: dict[str, str]  # digests of the files that the config names
    resumed: Checkpoint | None
    pause_minutes: float | None  # the training time at which to stop short of the budget
    workers: int  # 0 for one in the parent
    active: int
    earlier_config: dict[str, Any] | None  # of the folder's checkpoint, even one with no steps

    @property
    def last_second(self) -> float | None:
        """The training time at which this start ends, if the steps last."""
        minutes = self.config.minutes or self.pause_minutes
        return minutes and 60 * minutes


def absolute(request: Request) -> Request:
    """The same paths from any working folder, so that a resumed run finds and recognises them."""
    config = request.config
    paths = {
        name: absolute_path(value)
        for name in ("scenes", "eval_scenes", "run_dir")
        if (value := getattr(config, name)) is not None and not str(value).startswith(GENERATED_PREFIX)
    }
    if config.checkpoint:
        paths["checkpoint"] = anchored_checkpoint(config.checkpoint)
    return dataclasses.replace(request, config=dataclasses.replace(config, **paths))  # type: ignore[arg-type]


def prepare(
    asked: Request | TrainConfig,
    folder: RunFolder | None,
    locate: Callable[[TrainConfig], TrainConfig] | None = None,
) -> Setup:
    """`locate` gives the config with its scenes where this node reads them."""
    request = asked if isinstance(asked, Request) else Request(asked)
    found = _newest_checkpoint(folder) if folder else None
    here = folder.path if folder and found else None
    with (
        opening(request.file, trust_code=request.trust_code),
        opening(here, request.config.checkpoint, trust_code=request.trust_code, named=request.modules),
    ):
        return _prepare(request, found, locate)


def _prepare(
    request: Request,
    found: tuple[Path, Checkpoint] | None,
    locate: Callable[[TrainConfig], TrainConfig] | None,
) -> Setup:
    resumed = found if found and found[1].env_steps else None
    config, initial, pause_minutes = request.config, resumed, None
    if found and not resumed:
        config = _starting_again(request, found[1])
    if resumed:
        config, pause_minutes = _resuming(request, resumed[1])
    elif config.checkpoint:
        initial = find_checkpoint(config.checkpoint)
        config = _with_network_of(config, initial[1])
    config = builders.with_defaults(_validated_in_own_scenes(config))
    check_wandb(config.wandb)
    inputs = input_digests(config)
    if resumed:
        check_inputs(config, resumed[1].inputs, inputs)

    place = find_rank(config.nodes)
    cores = max(1, usable_cores() // (place.size if place and place.lifeline is not None else 1))
    workers = cores if config.num_processes is None else config.num_processes
    active = max(1, min(workers, config.max_active or cores))
    task = builders.build_task(locate(config) if locate else config)
    spaces = task.find_spaces()
    algorithm = builders.build_algorithm(config, task, spaces, active * (config.nodes or 1))
    config = _with_epochs_as_steps(config, algorithm)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        model = algorithm.build_model()
    if initial:
        check_spaces(*initial, spaces)
        load_weights(*initial, model)
        warn_of_another_body(*initial, config.sim)
    else:
        load_pretrained(model)

    player = None
    if config.mode == "train+eval" and task.metrics:
        assert config.eval_episodes
        episodes = task.episodes(config.eval_scenes, config.eval_episodes, VALIDATION_SEED)
        policy = LearnedPolicy(
            algorithm.build_model, functools.partial(algorithm.build_policy, greedy=task.greedy)
        )
        player = Player(episodes, policy, VALIDATION_SEED, kept={})
    return Setup(
        config=config,
        task=task,
        spaces=spaces,
        algorithm=algorithm,
        model=model,
        replay=algorithm.build_replay(model, max(1, workers)),
        player=player,
        origin=validation_origin(plain(config), inputs),
        inputs=inputs,
        resumed=resumed[1] if resumed else None,
        pause_minutes=pause_minutes,
        workers=workers,
        active=active,
        earlier_config=found[1].config if found else None,
    )


def _validated_in_own_scenes(config: TrainConfig) -> TrainConfig:
    """By default, unless they are generated and so have a held-out split."""
    if config.eval_scenes or config.scenes is None or config.scenes.startswith(GENERATED_PREFIX):
        return config
    files = config.habitat
    if config.task == "objectnav" and files.train_episodes and not files.val_episodes:
        return config  # in scans, its goals come only from a file
    return dataclasses.replace(config, eval_scenes=config.scenes)


def _with_epochs_as_steps(config: TrainConfig, algorithm: Algorithm) -> TrainConfig:
    if config.epochs is None:
        return config
    if not (steps := algorithm.steps_per_epoch):
        raise InputError(
            "--epochs is for imitation on eqa, whose data has an end. Give --steps or --minutes."
        )
    return dataclasses.replace(config, steps=config.epochs * steps, epochs=None)


def _newest_checkpoint(folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    found = CheckpointDir(folder.checkpoints).newest()
    if found is None and any(
        path.exists() and path.stat().st_size for path in (folder.metrics, folder.summary)
    ):
        raise InputError(
            f"{folder.path} holds a run's results but no checkpoint to resume from. Choose another --run-dir."
        )
    return found


def _resuming(request: Request, last: Checkpoint) -> tuple[TrainConfig, float | None]:
    stored = last.train_config()
    config = continued(request, stored, functools.partial(is_same_input, last.inputs))
    if config.backend != stored.backend:
        log.warning("The run was on --backend %s, and now goes on with %s", stored.backend, config.backend)
    return budgeted(request, config, stored, env_steps=last.env_steps, seconds=last.seconds)


def _starting_again(request: Request, first: Checkpoint) -> TrainConfig:
    """A run that saved no steps passes on its settings, but binds nobody to them."""
    try:
        return continued(request, first.train_config(), functools.partial(is_same_input, first.inputs))
    except InputError:
        log.warning("The earlier run in this folder saved no steps; this one takes none of its settings")
        return request.config


def _with_network_of(config: TrainConfig, checkpoint: Checkpoint) -> TrainConfig:
    names = ["model", "network", "explore", "objectnav"]
    names += ["atari"] if is_atari(config.task) else []
    if config.task == checkpoint.config["task"]:
        names += ["sensors"]
        config = dataclasses.replace(config, sim=config.sim.over(checkpoint.train_config().sim))
    eqa = {
        name: value for name, value in checkpoint.config.get("eqa", {}).items() if name not in FILE_SETTINGS
    }
    inherited = {name: checkpoint.config[name] for name in names if name in checkpoint.config}
    if checkpoint.config.get("replay") and config.algo in (None, checkpoint.config["algo"]):
        inherited["algo"] = checkpoint.config["algo"]  # each with a replay has a network of its own
        for section, shaping in SHAPING_SETTINGS.items():
            stored = checkpoint.config.get(section, {})
            inherited[section] = {name: stored[name] for name in shaping if name in stored}
    return filled(config, inherited | {"eqa": eqa})


def new_store(setup: Setup) -> Store:
    store = Store(
        setup.model,
        setup.algorithm.groups(),
        workers=max(1, setup.workers),
        gradients_per_step=gradients_per_step(setup.config, setup.active),
        look_ahead=look_ahead(setup.config, setup.active),
        replay=setup.replay,
    )
    if setup.resumed:
        store.load_state_dict(vars(setup.resumed))
    return store


def start_team(
    setup: Setup,
    store: Store,
    supervisor: Supervisor,
    peers: NodeSync | None,
    on_report: OnReport,
    heartbeat: Callable[[], None] = lambda: None,
) -> Team:
    """A worker in this process calls `heartbeat` as it makes progress."""
    config = setup.config
    plan = WorkerPlan(
        algorithm=setup.algorithm,
        workers=max(1, setup.workers),
        first_worker=peers.first_worker if peers else 0,
        all_workers=peers.all_workers if peers else None,
        seed=config.seed,
        steps=config.steps,
        seconds=setup.last_second and setup.last_second - (setup.resumed.seconds if setup.resumed else 0),
        trace=config.trace,
        debug_histograms=config.debug_histograms,
    )
    if setup.workers == 0:
        return InlineTeam(plan, store, on_report=on_report, heartbeat=heartbeat)
    return ProcessTeam(plan, store, supervisor, max_active=setup.active, on_report=on_report)
