"""Everything that is checked and built before a worker starts."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hogwild import builders
from hogwild.algorithms.common.replay.buffer import ReplayBuffer
from hogwild.cluster.rank import find_rank
from hogwild.cluster.sync import NodeSync
from hogwild.config import inherit
from hogwild.config.pretrained import anchored_checkpoint, located
from hogwild.config.request import Request, modules_of
from hogwild.config.resolve import resolve, without_ignored
from hogwild.config.run import TrainConfig
from hogwild.config.values import flatten, to_toml
from hogwild.engine.protocols import Algorithm
from hogwild.engine.store import Store
from hogwild.engine.team import InlineTeam, OnReport, ProcessTeam, Team
from hogwild.engine.worker import WorkerPlan
from hogwild.evaluation.player import LearnedPolicy, Player, Weights
from hogwild.metrics.wandb import check_wandb
from hogwild.networks.pretrained import load_pretrained
from hogwild.networks.spaces import Spaces
from hogwild.processes.machine import usable_cores
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.checkpoint import Checkpoint, CheckpointDir, CheckpointFile, find_checkpoint
from hogwild.runs.folder import RunFolder, guarding_imports
from hogwild.runs.inputs import SCENES, check_inputs, input_digests, is_same_input, validation_origin
from hogwild.runs.restore import check_spaces, load_weights, warn_of_other_sim_settings
from hogwild.tasks.task import VALIDATION_SEED, Task
from hogwild.training.curriculum import Curriculum
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.scenes.library import GENERATED_PREFIX

log = logging.getLogger("hogwild")

SceneStager = Callable[[str], str]  # for --stage-scenes: copies the scenes, and returns where to


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    """What `prepare` gives. Nothing in it has started a worker or written a file of the run."""

    config: TrainConfig  # resolved
    task: Task
    spaces: Spaces
    algorithm: Algorithm
    curriculum: Curriculum  # which has the algorithm as the workers run it
    model: nn.Module
    wrapper_state: dict[str, np.ndarray]  # the workers' reports keep it up to date
    replay: ReplayBuffer | None
    player: Player | None  # plays the validation episodes; None without an evaluator
    origin: dict[str, Any]  # where the evaluator's scores are from
    inputs: dict[str, str]  # digests of the files that the config names
    resumed: Checkpoint | None
    pause_minutes: float | None  # the training time at which to stop short of the budget
    workers: int  # 0 for one in the parent
    active: int  # how many of them compute at once
    earlier_toml: str | None  # the config of the folder's checkpoint, even one with no steps

    @property
    def last_second(self) -> float | None:
        """The training time at which this start ends, if the steps last."""
        minutes = self.config.minutes or self.pause_minutes
        return minutes and 60 * minutes


def with_absolute_paths(request: Request) -> Request:
    """The same paths from any working folder, so that a resumed run finds and recognises them."""
    config = request.config
    paths: dict[str, Path] = {
        name: absolute_path(value)
        for name in (*SCENES, "run_dir")
        if (value := config.values.get(name)) is not None and not str(value).startswith(GENERATED_PREFIX)
    }
    if config.checkpoint:
        paths["checkpoint"] = anchored_checkpoint(config.checkpoint)
    return dataclasses.replace(request, values={**request.values, **paths})


def settings_of(request: Request) -> TrainConfig:
    """The config that training would use, for --print-config."""
    request = with_absolute_paths(request)
    run_dir = request.config.run_dir
    found = _newest_checkpoint(RunFolder(run_dir)) if run_dir and run_dir.is_dir() else None
    with _guarding_input_imports(request, run_dir if found else None):
        config = _resolve(request, found)[0]
        if not modules_of(config.values):  # a user's own code may exist only where the run will start
            task = builders.build_task(config.changed(num_processes=0))
            builders.model_maker(config, task, task.find_spaces())  # refuses an unknown task or model
        return config


def prepare(
    request: Request, folder: RunFolder | None, stage_scenes: SceneStager | None = None
) -> PreparedRun:
    """Resolve the settings, and build the task, the algorithm and the model. A run in `folder` is resumed."""
    found = _newest_checkpoint(folder) if folder else None
    with _guarding_input_imports(request, folder.path if folder and found else None):
        return _prepare(request, found, stage_scenes)


@contextmanager
def _guarding_input_imports(request: Request, run_dir: Path | None) -> Iterator[None]:
    trust_code, named = request.trust_code, modules_of(request.config.values)
    with (
        guarding_imports(request.file, trust_code=trust_code),
        guarding_imports(run_dir, request.config.checkpoint, trust_code=trust_code, named=named),
    ):
        yield


def _resolve(
    request: Request, found: CheckpointFile | None
) -> tuple[TrainConfig, CheckpointFile | None, float | None]:
    """The config, the checkpoint whose weights the run starts from, and the minutes at which it pauses."""
    request = without_ignored(request)
    if found:
        last, stored = found.checkpoint, found.checkpoint.train_config()
        try:
            config = inherit.resumed(request, stored, functools.partial(is_same_input, last.inputs))
        except InputError:
            if last.env_steps:
                raise
            log.warning("The earlier run in this folder saved no steps; this one takes none of its settings")
        else:
            if not last.env_steps:
                return config, _starting_point(config), None
            if config.backend != stored.backend:
                log.warning(
                    "The run was on --backend %s, and now goes on with %s", stored.backend, config.backend
                )
            config, pause_minutes = inherit.with_budget_settled(
                request, config, stored, env_steps=last.env_steps, seconds=last.seconds
            )
            return config, found, pause_minutes
    if (initial := _starting_point(request.config)) is None:
        return resolve(request.values), None, None
    return inherit.fine_tuning(request, initial.checkpoint.train_config()), initial, None


def _starting_point(config: TrainConfig) -> CheckpointFile | None:
    return find_checkpoint(located(config.checkpoint, config)) if config.checkpoint else None


def _prepare(request: Request, found: CheckpointFile | None, stage_scenes: SceneStager | None) -> PreparedRun:
    config, initial, pause_minutes = _resolve(request, found)
    resumed = found.checkpoint if found and found.checkpoint.env_steps else None
    check_wandb(config.wandb)
    inputs = input_digests(config.values)
    if resumed:
        check_inputs(config.values, resumed.inputs, inputs)

    scenes = stage_scenes(config.scenes) if stage_scenes and config.stage_scenes and config.scenes else None
    task = builders.build_task(dataclasses.replace(config, scenes=scenes or config.scenes))
    spaces = task.find_spaces()
    if task.single_instance:
        config = _for_one_instance(config, request)
    node = find_rank(config.nodes)
    nodes_here = node.size if node and node.lifeline is not None else 1  # they share this machine
    cores = max(1, usable_cores() // nodes_here)
    workers = cores if config.num_processes is None else config.num_processes
    active = max(1, min(workers, config.max_active or cores))
    nodes = config.nodes or 1

    def build(config: TrainConfig, task: Task) -> Algorithm:
        return builders.build_algorithm(config, task, spaces, active * nodes, workers * nodes)

    algorithm = build(config, task)
    config = _with_epochs_as_steps(config, algorithm)
    curriculum = Curriculum(
        dataclasses.replace(config, scenes=scenes or config.scenes), spaces, algorithm, build
    )
    curriculum.change(flatten(resumed.curriculum) if resumed else request.first_stage)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        model = algorithm.build_model()
    if initial:
        added = check_spaces(*initial, spaces, may_add=() if resumed else task.added_observations(spaces))
        load_weights(*initial, model, added)
        warn_of_other_sim_settings(*initial, config.values)
    else:
        load_pretrained(model)

    player = None
    if config.mode == "train+eval" and task.metrics:
        assert config.eval_episodes
        episodes = task.validation_episodes(config.eval_scenes, config.eval_episodes, VALIDATION_SEED)
        policy = LearnedPolicy(
            algorithm.build_model, functools.partial(builders.build_policy, spaces=spaces, greedy=task.greedy)
        )
        player = Player(episodes, policy, VALIDATION_SEED, kept={})
    return PreparedRun(
        config=config,
        task=task,
        spaces=spaces,
        algorithm=algorithm,
        curriculum=curriculum,
        model=model,
        wrapper_state=dict(Weights.of(initial.checkpoint).wrapper_state) if initial else {},
        replay=algorithm.build_replay(model, max(1, workers)),
        player=player,
        origin=validation_origin(config.plain(), inputs),
        inputs=inputs,
        resumed=resumed,
        pause_minutes=pause_minutes,
        workers=workers,
        active=active,
        earlier_toml=to_toml(found.checkpoint.config, found.checkpoint.format_version) if found else None,
    )


def _for_one_instance(config: TrainConfig, request: Request) -> TrainConfig:
    """More workers are left to the user, as a simulator may allow one instance in each process."""
    if config.eval_steps:
        raise InputError(
            f"{config.task} cannot be scored while a worker has it open; leave out --eval-steps."
        )
    workers = 1 if config.num_processes is None else config.num_processes
    batch = request.config.envs_per_worker or 1
    return TrainConfig.of(
        config.values | {"num_processes": workers, "envs_per_worker": batch, "env.single_instance": True}
    )


def _with_epochs_as_steps(config: TrainConfig, algorithm: Algorithm) -> TrainConfig:
    if config.epochs is None:
        return config
    if not (steps := algorithm.steps_per_epoch):
        raise InputError(
            "--epochs is for imitation on eqa, whose data has an end. Give --steps or --minutes."
        )
    return dataclasses.replace(config, steps=config.epochs * steps, epochs=None)


def _newest_checkpoint(folder: RunFolder) -> CheckpointFile | None:
    found = CheckpointDir(folder.checkpoints).newest()
    if found is None and any(
        path.exists() and path.stat().st_size for path in (folder.metrics, folder.summary)
    ):
        raise InputError(
            f"{folder.path} holds a run's results but no checkpoint to resume from. Choose another --run-dir."
        )
    return found


def new_store(setup: PreparedRun) -> Store:
    store = Store(
        setup.model,
        setup.algorithm.groups(),
        workers=max(1, setup.workers),
        gradients_per_step=builders.gradients_per_step(setup.config.gradients_per_step, setup.active),
        look_ahead=builders.look_ahead(setup.config, setup.active),
        replay=setup.replay,
    )
    if setup.resumed:
        store.load_state_dict(vars(setup.resumed))
    return store


def start_team(
    setup: PreparedRun,
    store: Store,
    supervisor: Supervisor,
    nodes: NodeSync | None,
    on_report: OnReport,
    heartbeat: Callable[[], None] = lambda: None,
) -> Team:
    """A worker in this process calls `heartbeat` as it makes progress."""
    config = setup.config
    plan = WorkerPlan(
        algorithm=setup.curriculum.algorithm,
        workers=max(1, setup.workers),
        first_worker=nodes.first_worker if nodes else 0,
        all_workers=nodes.all_workers if nodes else None,
        seed=config.seed,
        steps=config.steps,
        seconds=setup.last_second and setup.last_second - (setup.resumed.seconds if setup.resumed else 0),
        trace=config.trace,
        debug_histograms=config.debug_histograms,
        wrapper_state=setup.wrapper_state,
    )
    if setup.workers == 0:
        return InlineTeam(plan, store, on_report=on_report, heartbeat=heartbeat)
    return ProcessTeam(plan, store, supervisor, max_active=setup.active, on_report=on_report)
