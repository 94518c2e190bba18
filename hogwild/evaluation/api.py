"""`hogwild.evaluate`: score a checkpoint or a scripted baseline, with episodes spread over workers."""

import functools
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild import builders
from hogwild.config import pretrained
from hogwild.config.inherit import for_scoring
from hogwild.config.request import ConfigSource, Request, modules_of
from hogwild.config.resolve import with_defaults
from hogwild.config.robot import with_profile
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.config.values import flatten
from hogwild.engine.protocols import Policy
from hogwild.errors import RunError
from hogwild.evaluation.filming import VideoWriter, film
from hogwild.evaluation.player import LearnedPolicy, Player, PlayRequest, Weights
from hogwild.evaluation.scores import summarise
from hogwild.evaluation.wording import remarks
from hogwild.metrics.console import logging_to_terminal
from hogwild.processes.child import one_thread
from hogwild.processes.forkserver import start_server
from hogwild.processes.machine import usable_cores
from hogwild.processes.pool import run_requests
from hogwild.processes.signals import StopSignals
from hogwild.runs.checkpoint import CheckpointFile, find_checkpoint
from hogwild.runs.folder import EPISODE_TABLE, check_not_a_runs_own, guarding_imports, write_episode_table
from hogwild.runs.inputs import origin_of
from hogwild.runs.restore import check_spaces, load_weights, warn_of_other_robot
from hogwild.tasks.task import Row, Task
from hogwild.video.encoding import import_mp4_writer
from hogwild_envs.config import DEFAULT_SENSORS, SimConfig
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.files import explaining_failure, make_writable_folder

log = logging.getLogger("hogwild")


@dataclass(frozen=True)
class Evaluation:
    """A policy and its episodes, checked and ready to play."""

    config: EvalConfig
    task: Task
    player: Player
    weights: Weights | None  # None for a scripted baseline
    subject: str  # what is scored, in words
    origin: dict[str, Any]  # where its scores are from

    @one_thread()
    def play(self) -> list[Row]:
        batches = self.player.episodes.batches
        names = [f"worker {index}" for index in range(min(self.processes, len(batches)))]
        requests = [PlayRequest(episodes, self.weights) for episodes in batches]
        answers = run_requests(self.player, requests, names, hang_seconds=self.config.hang_seconds)
        return [row for rows in answers for row in rows]

    def summarise(self, rows: list[Row]) -> dict[str, Any]:
        return summarise(rows, self.task.metrics) | self.origin

    def film(self, folder: Path) -> list[Path]:
        config = self.config
        writer = VideoWriter(self.player, self.weights, folder.absolute(), config.video_format)
        return film(writer, config.video_count, processes=self.processes, hang_seconds=config.hang_seconds)

    @property
    def processes(self) -> int:
        asked = usable_cores() if self.config.num_processes is None else self.config.num_processes
        return min(asked, 1) if self.task.single_instance else asked


def evaluate(
    config: EvalConfig | ConfigSource | None = None, *, trust_code: bool = False, **settings: Any
) -> dict[str, Any]:
    """Return the task's metrics by name, `episodes`, `scenes`, and 95% intervals under `ci95`.

    `config` may also be a checkpoint's path. Keyword arguments are fields of `EvalConfig`, and override it.
    `trust_code` allows importing a module from inside the checkpoint's run folder.
    """
    if isinstance(config, str | os.PathLike) and Path(config).suffix.lower() != ".toml":
        config = EvalConfig(checkpoint=Path(config))
    request = Request.of(config, EvalConfig).overridden(flatten(settings))
    return score(EvalConfig.of(request.values), trust_code=trust_code)


def score(config: EvalConfig, *, trust_code: bool, default_out: Path | None = None) -> dict[str, Any]:
    """`default_out` serves where the config has no `out`, and failing to write it fails nothing."""
    with StopSignals(), logging_to_terminal():
        if config.num_processes != 0:
            start_server()
        if config.video and config.video_format == "mp4":
            import_mp4_writer()
        evaluation = prepare_evaluation(config, trust_code=trust_code)
        if config.checkpoint:
            log.info("Scoring %s", evaluation.subject)
        out = config.out and _checked_out(config.out)
        if config.video:  # first, so that an environment that cannot be filmed wastes no time
            folder = config.video.expanduser()
            with explaining_failure(folder):
                make_writable_folder(folder)
            for path in evaluation.film(folder):
                log.info("Wrote %s", path)
        rows = evaluation.play()
        scores = evaluation.summarise(rows)
        for remark in remarks(scores):
            log.warning("%s", remark)
        try:
            if table := out or (default_out and EPISODE_TABLE.prepare(default_out)):
                write_episode_table(table, rows)
                log.info("Wrote one row per episode to %s", table)
        except InputError as error:
            if out:
                raise RunError(str(error), scores=scores) from None
            log.warning("%s", error)
        return scores


def prepare_evaluation(
    config: EvalConfig, found: CheckpointFile | None = None, *, trust_code: bool = False
) -> Evaluation:
    """`found` is a checkpoint that has been read already, in place of the config's."""
    config = EvalConfig.of(with_profile(config.values))
    source = found.path if found else config.checkpoint
    with guarding_imports(source, trust_code=trust_code, named=modules_of(config.values)):
        return _prepare(config, found)


def _prepare(config: EvalConfig, found: CheckpointFile | None) -> Evaluation:
    if found is None and config.checkpoint:
        found = find_checkpoint(pretrained.located(config.checkpoint, config))
    if found is None and config.policy == pretrained.NAME:
        found = find_checkpoint(pretrained.file_for(config))
    if found is None and config.policy is None:
        raise InputError(
            "Nothing to score. Give --checkpoint (a file or a run folder), or --policy pretrained or oracle."
        )
    trained, digests = (found.checkpoint.train_config(), found.checkpoint.inputs) if found else (None, {})
    # A scripted policy plays by Habitat's rules, whatever the presets for training are.
    untrained = TrainConfig(sensors=DEFAULT_SENSORS, sim={"sliding": SimConfig.sliding})
    settings = for_scoring(config, trained or untrained)
    task = builders.build_task(settings)
    policy: Callable[[Any], Policy]
    weights = None
    if found:
        spaces = task.find_spaces()
        added = check_spaces(*found, spaces, may_add=task.added_observations(spaces))
        warn_of_other_robot(*found, settings.values)
        task.trained_with(with_defaults(found.checkpoint.train_config()))
        make_model = builders.model_maker(settings, task, spaces)
        load_weights(*found, model := make_model(), added)
        greedy = task.greedy if config.greedy is None else config.greedy
        policy = LearnedPolicy(
            make_model, functools.partial(builders.build_policy, spaces=spaces, greedy=greedy)
        )
        weights = Weights.of(found.checkpoint, model)
    else:
        name, baselines = config.policy or "", task.baselines()
        if name not in baselines:
            hint = suggest(name, [*baselines, *([pretrained.NAME] if task.has_pretrained else [])])
            unknown = f"{settings.task} has no baseline called {name!r}. {hint}"
            raise InputError(task.baseline_needs.get(name, unknown))
        policy = baselines[name]
        task.without_a_checkpoint()
    episodes = task.episodes(config.scenes, config.episodes or task.test_episodes, config.seed)
    subject = f"{found.path}, from step {found.checkpoint.env_steps:,}" if found else str(config.policy)
    scenes = config.scenes or task.test_scenes
    episode_file = config.episodes if isinstance(config.episodes, Path) else None
    origin = origin_of(scenes, episode_file, settings, trained, digests)
    return Evaluation(config, task, Player(episodes, policy, config.seed), weights, subject, origin)


def _checked_out(out: Path) -> Path:
    check_not_a_runs_own(out.expanduser())
    return EPISODE_TABLE.prepare(out)
