"""When a run saves, and what it does when it cannot."""

import dataclasses
import errno
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from hogwild.algorithms.common.replay.archive import ReplayArchive
from hogwild.algorithms.common.replay.buffer import ReplayBuffer
from hogwild.runs.checkpoint import Checkpoint, CheckpointDir, read_checkpoint
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


class Saver:
    """A failed write is reported and tried again at the next interval; training goes on."""

    def __init__(
        self,
        locate: Callable[[], RunFolder],
        resumed: Checkpoint | None,
        replay: ReplayBuffer | None = None,
        *,
        every_seconds: float,
        every_steps: int | None,
        keep: int,
    ) -> None:
        self._locate, self._replay = locate, replay
        self._every_seconds, self._every_steps, self._keep = every_seconds, every_steps, keep
        self._archive: ReplayArchive | None = None
        self._seconds, self._env_steps = (resumed.seconds, resumed.env_steps) if resumed else (0.0, 0)
        self.problem: str | None = None  # why latest.pt is out of date
        self.best: dict[str, Any] | None = None
        if resumed:
            with suppress(InputError):  # best.pt may be newer than latest.pt, or lost
                self.best = read_checkpoint(self._checkpoints.best).best

    @property
    def _checkpoints(self) -> CheckpointDir:
        return CheckpointDir(self._locate().checkpoints)

    def due(self, env_steps: int, seconds: float) -> bool:
        # A run is resumed only if latest.pt has steps, and a fresh start would overwrite best.pt.
        best_at_risk = self.best is not None and self._env_steps == 0
        overdue = seconds - self._seconds >= self._every_seconds
        return best_at_risk or overdue or self._passed_a_mark(env_steps)

    def save(self, checkpoint: Checkpoint) -> None:
        marked = self._every_steps is None or self._passed_a_mark(checkpoint.env_steps)
        self._seconds, self._env_steps = checkpoint.seconds, checkpoint.env_steps
        checkpoint = dataclasses.replace(checkpoint, best=self.best)
        numbered = marked and checkpoint.env_steps > 0
        self.problem = self._attempt(
            checkpoint, lambda: self._checkpoints.save(checkpoint, numbered=numbered, keep=self._keep)
        )

    def open_replay(self, *, resuming: bool) -> None:
        if archive := self._located_archive():
            (archive.restore if resuming else archive.delete)()

    def save_replay(self, *, discard: bool = False) -> None:
        """Call it after `save`: the weights matter more. With `discard`, delete its files instead."""
        if (archive := self._located_archive()) is None:
            return
        if discard:
            archive.delete()
            return
        try:
            archive.save()
        except OSError as error:
            log.warning(
                "The replay could not be saved in %s (%s). Its earlier save is untouched.",
                *(archive.folder.resolve(), error.strerror),
            )

    def offer_best(
        self, checkpoint: Checkpoint, metric: str, score: float, origin: Mapping[str, Any]
    ) -> bool:
        if self.best is not None and score < self.best["score"]:
            return False
        best = {"metric": metric, "score": score, "env_steps": checkpoint.env_steps, **origin}
        if self._attempt(
            checkpoint, lambda: self._checkpoints.save_best(dataclasses.replace(checkpoint, best=best))
        ):
            return False
        self.best = best
        return True

    def _located_archive(self) -> ReplayArchive | None:
        folder = self._locate().replay
        if self._replay is not None and (self._archive is None or self._archive.folder != folder):
            self._archive = ReplayArchive(self._replay, folder)
        return self._archive

    def _passed_a_mark(self, env_steps: int) -> bool:
        every = self._every_steps
        return every is not None and env_steps // every > self._env_steps // every

    def _attempt(self, checkpoint: Checkpoint, write: Callable[[], None]) -> str | None:
        if not checkpoint.is_finite():
            cause = "the weights are not finite. Lower --lr"
        else:
            try:
                write()
                return None
            except OSError as error:
                full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
                cause = f"the disk is full ({error.strerror}). Free some space" if full else str(error)
        problem = (
            f"Step {checkpoint.env_steps:,} could not be saved in {self._checkpoints.folder.resolve()}: "
            f"{cause}. The older checkpoints are untouched."
        )
        log.warning("%s", problem)
        return problem
