"""The logs of `eval --watch` in RUN/eval/: a file for each way of scoring, and a line for each checkpoint."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hogwild.metrics.collector import lines_backwards, rows_of
from hogwild.runs.claim import CLAIM_NAME, FolderInUse, claimed
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError, check_version

log = logging.getLogger("hogwild")

FORMAT_VERSION = 1
STANDBY_SECONDS = 1.0


def read_eval_logs(run: RunFolder) -> list[list[dict[str, Any]]]:
    """The lines of each file that has any, by env_steps."""
    logs = (sorted(_lines(path), key=_step) for path in _files(run))
    return [lines for lines in logs if lines]


def furthest_line(run: RunFolder) -> dict[str, Any] | None:
    """The line of the highest step in any file. A file need not be in order: a resumed run steps back."""
    return max((line for path in _files(run) for line in _lines(path)), key=_step, default=None)


def _files(run: RunFolder) -> list[Path]:
    return sorted((run.path / "eval").glob("watch-*.jsonl"))


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    for line in rows_of(path):
        check_version(path, line.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
        yield line


def _step(line: dict[str, Any]) -> int:
    return line["env_steps"]


class EvalLog:
    """Use it inside `writing`, which makes this process the file's only writer."""

    def __init__(self, run: RunFolder, settings: dict[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]
        self.path = run.path / "eval" / f"watch-{digest}.jsonl"
        self.scores: dict[int, dict[str, Any]] = {}  # by env_steps
        self._settings = settings

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Waits for any watcher with the same settings to end, then takes over from it."""
        lock_folder = RunFolder(self.path.with_name(f".{self.path.stem}"))
        try:
            lock_folder.path.mkdir(parents=True, exist_ok=True)
            for path in (self.path, lock_folder.path / CLAIM_NAME):
                path.open("ab").close()
        except OSError as error:
            raise self._unwritable(error) from None
        with ExitStack() as stack:
            if not _try_claim(stack, lock_folder):
                log.info("Another watcher is writing %s; standing by until it ends", self.path)
                while not _try_claim(stack, lock_folder):
                    time.sleep(STANDBY_SECONDS)
            start, last = next(lines_backwards(self.path), (0, b""))
            if not last.endswith(b"\n"):  # a killed writer's half line
                os.truncate(self.path, start)
            self.scores = {row["env_steps"]: row["scores"] for row in _lines(self.path)}
            yield

    def add(self, env_steps: int, seconds: float, scores: dict[str, Any]) -> None:
        row = {"env_steps": env_steps, "seconds": seconds, "scores": scores, "settings": self._settings}
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(row | {"format_version": FORMAT_VERSION}).encode() + b"\n")
        except OSError as error:
            raise self._unwritable(error) from None
        self.scores[env_steps] = scores

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot write {self.path}: {error.strerror}. --watch needs room and permission in the run "
            "folder; --checkpoint scores a run that is read-only."
        )


def _try_claim(stack: ExitStack, lock_folder: RunFolder) -> bool:
    try:
        stack.enter_context(claimed(lock_folder))
    except FolderInUse:
        return False
    return True
