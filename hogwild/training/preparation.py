"""Everything that is checked and built before a worker starts."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from hogwild.algorithms.replay.buffer import Replay
from hogwild.config.eqa import FILE_SETTINGS
from hogwild.config.pretrained import anchored_checkpoint
from hogwild.config.resume import continued
from hogwild.config.schema import TrainConfig
from hogwild.config.typed import filled
from hogwild.engine.machine import usable_cores
from hogwild.engine.protocols import Algorithm, build_replay, steps_per_epoch
from hogwild.networks.pretrained import load_pretrained
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.runs.recording import check_recording
from hogwild.runs.restore import check_spaces, load_weights, warn_of_another_body
from hogwild.runs.shelf import Shelf, find_checkpoint
from hogwild.scoring.player import LearnedPolicy, Player
from hogwild.tasks import catalogue
from hogwild.tasks.atari import is_atari
from hogwild.tasks.task import VALIDATION_SEED, Task
from hogwild_envs.errors import InputError
from hogwild_envs.files import anchored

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
    resumed: Checkpoint | None
    workers: int  # 0 for one in the parent
    active: int


def absolute(config: TrainConfig) -> TrainConfig:
    """The same paths from any working folder, so that a resumed run finds and recognises them."""
    paths = {
        name: anchored(value)
        for name in ("scenes", "eval_scenes", "run_dir")
        if (value := getattr(config, name)) is not None and not str(value).startswith("generated:")
    }
    if config.checkpoint:
        paths["checkpoint"] = anchored_checkpoint(config.checkpoint)
    return dataclasses.replace(config, **paths)  # type: ignore[arg-type]


def prepare(
    config: TrainConfig, folder: RunFolder | None, locate: Callable[[TrainConfig], TrainConfig] | None = None
) -> Setup:
    """`locate` gives the config with its scenes where this node reads them."""
    resumed = _run_to_resume(folder) if folder else None
    initial = resumed
    if resumed:
        stored = resumed[1].train_config()
        config = continued(config, stored)
        if config.backend != stored.backend:
            log.warning(
                "The run was on --backend %s, and now goes on with %s", stored.backend, config.backend
            )
    elif config.checkpoint:
        initial = find_checkpoint(config.checkpoint)
        config = _with_network_of(config, initial[1])
    config = catalogue.with_defaults(config)
    check_recording(config)

    cores = usable_cores()
    workers = cores if config.num_processes is None else config.num_processes
    active = max(1, min(workers, config.max_active or cores))
    task = catalogue.build_task(locate(config) if locate else config)
    spaces = task.find_spaces()
    algorithm = catalogue.build_algorithm(config, task, spaces, active * (config.nodes or 1))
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
        if config.scenes is not None and config.scenes == config.eval_scenes:
            log.warning("--eval-scenes is the same as --scenes, so the scores are not held out")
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
        replay=build_replay(algorithm, model, max(1, workers)),
        player=player,
        resumed=resumed[1] if resumed else None,
        workers=workers,
        active=active,
    )


def _with_epochs_as_steps(config: TrainConfig, algorithm: Algorithm) -> TrainConfig:
    if config.epochs is None:
        return config
    if not (steps := steps_per_epoch(algorithm)):
        raise InputError(
            "--epochs is for imitation on eqa, whose data has an end. Give --steps or --minutes."
        )
    return dataclasses.replace(config, steps=config.epochs * steps, epochs=None)


def _run_to_resume(folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    found = Shelf(folder.checkpoints).newest()
    if found is None and folder.metrics.exists() and folder.metrics.stat().st_size:
        raise InputError(
            f"{folder.path} holds a run's metrics but no checkpoint to resume from. Choose another --run-dir."
        )
    return found if found and found[1].env_steps else None  # one that never took a step binds nobody


def _with_network_of(config: TrainConfig, checkpoint: Checkpoint) -> TrainConfig:
    names = ["model", "network", "explore", "objectnav"]
    names += ["atari"] if is_atari(config.task) else []
    names += ["sensors", "sim"] if config.task == checkpoint.config["task"] else []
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
