"""`hogwild eval --watch`: score each checkpoint of a run once, until the run has ended."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hogwild.config.request import modules_of
from hogwild.config.run import EVAL_SECTIONS, EvalConfig
from hogwild.errors import RunError
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.player import Weights
from hogwild.evaluation.wording import origin_text, remarks
from hogwild.runs.checkpoint import (
    Checkpoint,
    CheckpointDir,
    CheckpointFile,
    DamagedCheckpoint,
    read_checkpoint,
)
from hogwild.runs.claim import is_claimed
from hogwild.runs.eval_log import EvalLog
from hogwild.runs.folder import RunFolder, guarding_imports
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import flag

log = logging.getLogger("hogwild")

POLL_SECONDS = 0.5
SETTINGS_THAT_DECIDE_SCORES = (
    "task",
    "sensors",
    "scenes",
    "episodes",
    "seed",
    "greedy",
    "eval_max_steps",
    "backend",
)
ALWAYS_LOGGED = ("sim", "objectnav", "eqa")  # even if empty, as a stored log is found by its settings


def watch(
    run: Path, config: EvalConfig, *, patience_minutes: float, trust_code: bool = False
) -> dict[str, Any]:
    """Return the scores of the run's last checkpoint, with its `env_steps`."""
    check_range("--patience-minutes", patience_minutes, 0)
    for name in ("checkpoint", "policy", "out", "video"):
        if name in config.values:
            raise InputError(
                f"--watch scores a run's own checkpoints into RUN/eval/; leave out {flag(name)}."
            )
    folder = RunFolder(run.expanduser().absolute())
    if folder.path.is_file():
        raise InputError(f"--watch {run} is a file. Give the run's folder.")
    log.info("Watching %s", folder.path)
    checkpoints, last_step = _NewCheckpoints(CheckpointDir(folder.checkpoints)), 0
    scorer: _Scorer | None = None
    with ExitStack() as stack:
        for _ in _until_ended(folder, patience_minutes):
            for file in checkpoints.new():
                if scorer is None:
                    scorer = _Scorer(folder, config, file, trust_code)
                    stack.enter_context(scorer.eval_log.writing())
                scorer.score(file.checkpoint)
                last_step = max(last_step, file.checkpoint.env_steps)
    if scorer is None:
        raise InputError(
            f"{folder.path} has no trained checkpoint, and no run is going on there. "
            "Check the path, or wait longer with --patience-minutes."
        )
    log.info("The scores of each checkpoint are in %s", scorer.eval_log.path)
    return scorer.eval_log.scores[last_step] | scorer.origin | {"env_steps": last_step}


def on_validation_episodes(config: EvalConfig, trained: dict[str, Any]) -> EvalConfig:
    """`config`, with the episodes that it leaves open taken from a run's settings."""
    scenes = config.scenes or trained.get("eval_scenes")
    if scenes and not scenes.startswith("generated:"):
        scenes = str(absolute_path(scenes))
    listed = trained.get("habitat", {}).get("val_episodes")
    episodes = config.episodes or (Path(listed) if listed else trained.get("eval_episodes"))
    max_steps = config.eval_max_steps
    return dataclasses.replace(
        config,
        task=config.task or trained.get("task"),
        scenes=scenes,
        episodes=absolute_path(episodes) if isinstance(episodes, Path) else episodes,
        eval_max_steps=(
            trained.get("eval_max_steps", max_steps) if max_steps == EvalConfig.eval_max_steps else max_steps
        ),
    )


def _until_ended(folder: RunFolder, patience_minutes: float) -> Iterator[None]:
    """Yields whenever it is time to look for checkpoints; the last time is after the run's end."""
    active_at, is_active = time.monotonic(), True
    while True:
        was_active, is_active = is_active, is_claimed(folder)
        has_ended = not is_active and _is_final(folder.read_summary())
        is_overdue = not is_active and time.monotonic() - active_at >= 60 * patience_minutes
        yield
        if has_ended:
            return
        if is_overdue:
            log.warning("No run has been going on in %s for %g minutes", folder.path, patience_minutes)
            return
        if was_active and not is_active:
            log.info(
                "No run is going on in %s; waiting up to %g minutes for one", folder.path, patience_minutes
            )
        if is_active:  # only now, so that slow scoring does not use up the patience
            active_at = time.monotonic()
        time.sleep(POLL_SECONDS)


def _is_final(summary: dict[str, Any] | None) -> bool:
    """SIGUSR1 is a scheduler's warning, after which it may start the run again."""
    return summary is not None and summary.get("signal") != "SIGUSR1"


class _NewCheckpoints:
    def __init__(self, checkpoint_dir: CheckpointDir) -> None:
        self._checkpoint_dir = checkpoint_dir
        self._seen: dict[Path, tuple[int, int, int]] = {}

    def new(self) -> Iterator[CheckpointFile]:
        """Trained checkpoints in files that are new or have changed, oldest first."""
        for path in [*self._checkpoint_dir.numbered(), self._checkpoint_dir.latest]:
            try:
                with path.open("rb"):  # opening makes NFS ask the server again
                    status = path.stat()
            except OSError:
                continue
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if self._seen.get(path) == version:
                continue
            self._seen[path] = version
            try:
                checkpoint = read_checkpoint(path)
            except InputError as error:
                if not path.exists():  # the run keeps only its newest few
                    continue
                if not isinstance(error, DamagedCheckpoint):
                    raise
                log.warning("Skipped: %s", error)
                continue
            if checkpoint.env_steps:
                yield CheckpointFile(path, checkpoint)


class _Scorer:
    def __init__(
        self, folder: RunFolder, config: EvalConfig, first: CheckpointFile, trust_code: bool
    ) -> None:
        with guarding_imports(folder.path, trust_code=trust_code, named=modules_of(config.values)):
            config = on_validation_episodes(config, first.checkpoint.config)
            self._evaluation = prepare_evaluation(config, first, trust_code=trust_code)
        given = self._evaluation.config.plain()
        settings = {name: value for name, value in given.items() if name in SETTINGS_THAT_DECIDE_SCORES}
        settings |= {section: {} for section in ALWAYS_LOGGED}
        settings |= {section: given[section] for section in EVAL_SECTIONS if section in given}
        self.eval_log, self.origin = EvalLog(folder, settings), self._evaluation.origin

    def score(self, checkpoint: Checkpoint) -> None:
        if checkpoint.env_steps in self.eval_log.scores:
            return
        metrics = self._evaluation.task.metrics
        rows = dataclasses.replace(self._evaluation, weights=Weights.of(checkpoint)).play()
        scores = self._evaluation.summarise(rows)
        shown = ", ".join(f"{name} {scores[name]:.3f}" for name in metrics[:2] if name in scores)
        step = f"Step {checkpoint.env_steps:,}: {shown or 'no score'} in {origin_text(scores)}."
        log.info("%s", " ".join([step, *remarks(scores)]))
        try:
            self.eval_log.add(checkpoint.env_steps, checkpoint.seconds, scores)
        except InputError as error:
            raise RunError(str(error), scores=scores | {"env_steps": checkpoint.env_steps}) from None
