"""`hogwild.evaluate`: score a checkpoint or a scripted baseline, with episodes spread over workers."""

import dataclasses
import functools
import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config import pretrained
from hogwild.config.atari import AtariConfig
from hogwild.config.habitat import HabitatConfig
from hogwild.config.schema import EvalConfig, TrainConfig
from hogwild.config.toml import Settings, config_from
from hogwild.config.typed import plain, updated
from hogwild.engine.forkserver import start_server
from hogwild.engine.machine import usable_cores
from hogwild.engine.pool import run_requests
from hogwild.engine.protocols import Policy
from hogwild.engine.signals import StopSignals
from hogwild.engine.threads import one_thread
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.console import logging_to_terminal
from hogwild.runs.restore import check_spaces, load_weights
from hogwild.runs.shelf import find_checkpoint
from hogwild.scoring.player import LearnedPolicy, Player, Request, Weights, as_weights
from hogwild.scoring.scores import as_csv, summarise
from hogwild.tasks import catalogue
from hogwild.tasks.atari import is_atari
from hogwild.tasks.task import NeedsTrainingSettings, Row, Task
from hogwild.watching.encoding import import_mp4_writer
from hogwild.watching.video import Camera, film
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.files import write_atomically

log = logging.getLogger("hogwild")


@dataclass(frozen=True)
class Evaluation:
    """A policy and its episodes, checked and ready to play."""

    config: EvalConfig
    task: Task
    player: Player
    weights: Weights | None  # None for a scripted baseline
    subject: str  # what is scored, in words

    @one_thread()
    def play(self) -> list[Row]:
        batches = self.player.episodes.batches
        names = [f"worker {index}" for index in range(min(self._processes, len(batches)))]
        requests = [Request(episodes, self.weights) for episodes in batches]
        answers = run_requests(self.player, requests, names, hang_seconds=self.config.hang_seconds)
        return [row for rows in answers for row in rows]

    def film(self, folder: Path) -> list[Path]:
        config = self.config
        camera = Camera(self.player, self.weights, folder.absolute(), config.video_format)
        return film(camera, config.video_count, processes=self._processes, hang_seconds=config.hang_seconds)

    @property
    def _processes(self) -> int:
        return usable_cores() if self.config.num_processes is None else self.config.num_processes


def evaluate(config: EvalConfig | Settings | None = None, **settings: Any) -> dict[str, Any]:
    """Return the task's metrics by name, `episodes`, and 95% intervals under `ci95`.

    `config` may also be a checkpoint's path. Keyword arguments are fields of `EvalConfig`, and override it.
    """
    if isinstance(config, str | os.PathLike) and Path(config).suffix.lower() != ".toml":
        config = EvalConfig(checkpoint=Path(config))
    config = updated(config_from(config, EvalConfig()), settings)
    if config.out:
        config = dataclasses.replace(config, out=config.out.expanduser())
    with StopSignals(), logging_to_terminal():
        if config.num_processes != 0:
            start_server()
        if config.video and config.video_format == "mp4":
            import_mp4_writer()
        evaluation = prepare_evaluation(config)
        if config.checkpoint:
            log.info("Scoring %s", evaluation.subject)
        if config.out:
            _make_room(config.out)
        if config.video:  # first, so that an environment that cannot be filmed wastes no time
            folder = config.video.expanduser()
            _make_folder(folder, f"videos in {folder}", "Give --video another folder.")
            for path in evaluation.film(folder):
                log.info("Wrote %s", path)
        rows = evaluation.play()
        scores = summarise(rows, evaluation.task.metrics)
        if scores["invalid_episodes"]:
            log.warning("Left out because they cannot be played: %s", scores["invalid_episodes"])
        if config.out:
            write_atomically(config.out, as_csv(rows))
            log.info("Wrote one row per episode to %s", config.out)
        return scores


def prepare_evaluation(config: EvalConfig, found: tuple[Path, Checkpoint] | None = None) -> Evaluation:
    """`found` is a checkpoint that has been read already, in place of the config's."""
    if found is None and config.checkpoint:
        found = find_checkpoint(config.checkpoint)
    if found is None and config.policy == pretrained.NAME:
        found = find_checkpoint(pretrained.FILE)
    if found is None and config.policy is None:
        raise InputError(
            "Nothing to score. Give --checkpoint (a file or a run folder), or --policy pretrained or oracle."
        )
    settings = _task_settings(config, found[1].train_config() if found else TrainConfig())
    task = catalogue.build_task(settings)
    policy: Callable[[Any], Policy]
    weights = None
    if found:
        spaces = task.find_spaces()
        check_spaces(*found, spaces)
        if isinstance(task, NeedsTrainingSettings):
            task.trained_with(catalogue.with_defaults(found[1].train_config()))
        make_model = catalogue.model_maker(settings, task, spaces)
        load_weights(*found, make_model())
        greedy = task.greedy if config.greedy is None else config.greedy
        policy = LearnedPolicy(
            make_model, functools.partial(catalogue.build_policy, spaces=spaces, greedy=greedy)
        )
        weights = as_weights(found[1].model)
    else:
        name, baselines = config.policy or "", task.baselines()
        if name not in baselines:
            hint = suggest(name, [*baselines, *([pretrained.NAME] if settings.task == "pointnav" else [])])
            raise InputError(f"{settings.task} has no baseline called {name!r}. {hint}")
        policy = baselines[name]
    episodes = task.episodes(config.scenes, config.episodes or task.test_episodes, config.seed)
    subject = f"{found[0]}, from step {found[1].env_steps:,}" if found else str(config.policy)
    return Evaluation(config, task, Player(episodes, policy, config.seed), weights, subject)


def _task_settings(config: EvalConfig, trained: TrainConfig) -> TrainConfig:
    if config.task not in (None, trained.task):
        trained = TrainConfig(
            task=config.task or "",
            algo=trained.algo,
            model=trained.model,
            network=trained.network,
            atari=trained.atari if is_atari(config.task or "") else AtariConfig(),
        )
    settings = dataclasses.replace(
        trained,
        sensors=trained.sensors if config.sensors is None else config.sensors,
        sim=updated(trained.sim, config.sim, "sim."),
        objectnav=updated(trained.objectnav, plain(config.objectnav)),
        eqa=updated(trained.eqa, plain(config.eqa)),
        backend=config.backend,
        habitat=HabitatConfig(),  # its files were for the run's own scenes
        num_processes=config.num_processes,
        eval_max_steps=config.eval_max_steps,
        hang_seconds=config.hang_seconds,
    )
    return catalogue.with_defaults(settings)


def _make_room(out: Path) -> None:
    if out.is_dir():
        raise InputError(f"Cannot write {out}: it is a folder. Give --out another file.")
    _make_folder(out.parent, str(out), "Give --out another file.")


def _make_folder(folder: Path, what: str, cure: str) -> None:
    """Find out before the episodes are played that they cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {what}: {error.strerror}. {cure}") from None
