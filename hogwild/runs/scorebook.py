"""A watcher's file in RUN/eval/: one line for each checkpoint, and one file for each way of scoring."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hogwild.runs.claim import CLAIM_NAME, claimed
from hogwild.runs.folder import RunFolder
from hogwild.runs.metrics import read_metrics
from hogwild_envs.errors import InputError, check_version

log = logging.getLogger("hogwild")

FORMAT_VERSION = 1
STANDBY_SECONDS = 1.0


def read_scorebooks(run: RunFolder) -> list[list[dict[str, Any]]]:
    """The lines of each file that has any, by env_steps."""
    books = map(_read_lines, sorted((run.path / "eval").glob("watch-*.jsonl")))
    return [book for book in books if book]


def _read_lines(path: Path) -> list[dict[str, Any]]:
    lines = read_metrics(path)
    for line in lines:
        check_version(path, line.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    return sorted(lines, key=lambda line: line["env_steps"])


class Scorebook:
    """Use it inside `writing`, which makes this process the file's only writer."""

    def __init__(self, run: RunFolder, settings: dict[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]
        self.path = run.path / "eval" / f"watch-{digest}.jsonl"
        self.scores: dict[int, dict[str, Any]] = {}  # by env_steps
        self._settings = settings

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Waits for any watcher with the same settings to end, then takes over from it."""
        desk = RunFolder(self.path.with_name(f".{self.path.stem}"))
        try:
            desk.path.mkdir(parents=True, exist_ok=True)
            for path in (self.path, desk.path / CLAIM_NAME):
                path.open("ab").close()
        except OSError as error:
            raise self._unwritable(error) from None
        with ExitStack() as stack:
            if not _try_claim(stack, desk):
                log.info("Another watcher is writing %s; standing by until it ends", self.path)
                while not _try_claim(stack, desk):
                    time.sleep(STANDBY_SECONDS)
            os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)  # a killed writer's half line
            self.scores = {row["env_steps"]: row["scores"] for row in _read_lines(self.path)}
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


def _try_claim(stack: ExitStack, desk: RunFolder) -> bool:
    try:
        stack.enter_context(claimed(desk))
    except InputError:
        return False
    return True
