"""The files of a run folder. The run's parent process is the only writer of each."""

import json
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config.schema import TrainConfig
from hogwild.config.toml import HEADER, to_toml
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import PARTIAL_SUFFIX, write_atomically

log = logging.getLogger("hogwild")

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def new(cls, task: str) -> "RunFolder":
        """Create a fresh one under runs/."""
        while not (folder := cls.unused(task)).create():
            pass
        return folder

    @classmethod
    def unused(cls, task: str) -> "RunFolder":
        """A name under runs/ that is free at this moment."""
        label = "".join(letter if letter.isalnum() or letter == "-" else "_" for letter in task)
        stem = Path("runs", f"{label}-{time.strftime('%Y%m%d-%H%M%S')}").absolute()
        path, number = stem, 1
        while os.path.lexists(path):
            number += 1
            path = stem.with_name(f"{stem.name}-{number}")
        return cls(path)

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def episodes(self) -> Path:
        return self.path / "episodes.csv"

    @property
    def log(self) -> Path:
        return self.path / "train.log"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def replay(self) -> Path:
        return self.path / "replay"

    def create(self) -> bool:
        """Returns False if it was there already."""
        try:
            self.path.mkdir(parents=True)
        except OSError as error:
            if not self.path.is_dir():
                raise self.unusable(error) from None
            return False
        return True

    def unusable(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot write to the run folder {self.path}: {error.strerror}. Choose another --run-dir."
        )

    def begin(self, config: TrainConfig) -> None:
        """Write the config, and clear away what an earlier ending left."""
        try:
            self.checkpoints.mkdir(exist_ok=True)
            for folder in (self.path, self.checkpoints):
                for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    partial.unlink(missing_ok=True)
            if self.config.exists() and not self.config.read_bytes().startswith(HEADER.encode()):
                kept = self.config.rename(self.path / f"config.{time.strftime('%Y%m%d-%H%M%S')}.toml")
                log.info("Your own config.toml is kept as %s", kept)
            write_atomically(self.config, to_toml(config).encode(errors="backslashreplace"))
            self.summary.unlink(missing_ok=True)
        except OSError as error:
            raise self.unusable(error) from None

    def read_summary(self) -> dict[str, Any] | None:
        """None until the run has ended."""
        try:
            summary = json.loads(self.summary.read_bytes())
            version = summary["format_version"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.summary} is not a run's summary ({error}). Restore or remove it."
            ) from None
        check_version(self.summary, version, FORMAT_VERSION)
        return summary

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_atomically(self.summary, json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")
