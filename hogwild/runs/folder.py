"""The files of a run folder. The run's parent process is the only writer of each."""

import csv
import io
import itertools
import json
import logging
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config.values import HEADER
from hogwild.imports import distrusting
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import PARTIAL_SUFFIX, OutputKind, starts_with, write_atomically

log = logging.getLogger("hogwild")

FORMAT_VERSION = 1
REPORT_NAME = "report.html"

CONFIG = OutputKind("a config", starts_with(re.escape(HEADER.encode())))
SUMMARY = OutputKind("a run's summary", starts_with(rb'\{\s*"format_version": \d+,\s*"status": '))
REPORT = OutputKind(
    "a report", starts_with("<!doctype html>.*? · hogwild</title>".encode()), (".html", ".htm")
)
STAGES = OutputKind("a table of stages", starts_with(rb'\{\s*"format_version": \d+,\s*"stages": '))
TRACE = OutputKind("a trace", starts_with(rb'\{"displayTimeUnit":"ms","traceEvents":\[\n'))
METRICS = OutputKind("a run's metrics", starts_with(rb'\{"env_steps": '))
_COLUMNS = (  # after episode_id
    rb"return,steps(,cut|,invalid)*",  # Gymnasium
    # Navigation:
    rb"scene,[\w,]*collisions,(untouched,)?return,steps,path_m,[\w,]*stopped(,\w+@\d+)*(,invalid)?",
    rb"scene,k,question,answer,[\w,]*",  # EQA
)
EPISODE_TABLE = OutputKind("a table of episodes", starts_with(rb"episode_id,(%b)\n" % b"|".join(_COLUMNS)))
OWN_FILES = {
    "summary.json": SUMMARY,
    "episodes.csv": EPISODE_TABLE,
    REPORT_NAME: REPORT,
    "stages.json": STAGES,
    "trace.json": TRACE,
}
# These a run adds to, cuts short or thins out.
OWN_PATTERNS = (
    "metrics.jsonl",
    "train.log",
    "checkpoints/latest.pt",
    "checkpoints/best.pt",
    f"checkpoints/step-{'[0-9]' * 12}*.pt",
    "replay/index.npz",
    f"replay/{'[0-9]' * 8}.npz",
    f"tensorboard/events.out.tfevents.{'[0-9]' * 6}",
)

# A spreadsheet would run such text as a formula, unless it comes after an apostrophe.
_FORMULA = re.compile(r"'*\s*[-=+@\t\r]")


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
        return cls(_unused(Path("runs", f"{label}-").absolute()))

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

    def holds_a_run(self) -> bool:
        """Whether one has begun here. A run writes its config first, and that may since have been lost."""
        with suppress(OSError):
            if self.config.is_file() and CONFIG.recognises(self.config):
                return True
            return any(map(_is_checkpoint, self.checkpoints.glob("*.pt")))
        return False

    def check_overwrites(self) -> None:
        """Raises InputError if a run here would replace, change or delete a file that it did not write."""
        if self.holds_a_run():
            for name, kind in (OWN_FILES | {self.metrics.name: METRICS}).items():
                kind.check(self.path / name)
            found = [path for path in (self.metrics, self.log) if path.is_symlink()]
        else:
            found = [path for pattern in (*OWN_FILES, *OWN_PATTERNS) for path in self.path.glob(pattern)]
        if found:
            names = ", ".join(str(path.relative_to(self.path)) for path in found[:5])
            raise InputError(
                f"{self.path} holds {names}{', ...' * (len(found) > 5)}, which no run there has written, and "
                "a run would write over. Choose another --run-dir, such as a new folder inside this one."
            )

    def begin(self, config: str, earlier: str | None = None) -> None:
        """Write config.toml, and clear away what an earlier ending left. `earlier` is a checkpoint's."""
        ours = [text.encode(errors="backslashreplace") for text in (config, earlier or config)]
        try:
            self.checkpoints.mkdir(exist_ok=True)
            for folder in (self.path, self.checkpoints):
                for partial in folder.glob(f".*.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}"):
                    partial.unlink(missing_ok=True)
            if self.config.exists() and self.config.read_bytes() not in ours:  # written or edited by hand
                kept = self.config.rename(_unused(self.path / "config.", ".toml"))
                log.info("Your own config.toml is kept as %s", kept)
            write_atomically(self.config, ours[0])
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
        SUMMARY.write(self.summary, json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")

    def write_trace(self, stages: bytes, timeline: bytes) -> None:
        """A trace that cannot be written does not fail its run."""
        try:
            STAGES.write(self.path / "stages.json", stages)
            TRACE.write(self.path / "trace.json", timeline)
        except InputError as error:
            log.warning("%s", error)
        else:
            log.info("Open %s in Perfetto or chrome://tracing", self.path.resolve() / "trace.json")


def check_not_a_runs_own(path: Path) -> None:
    """For other commands' outputs: a run's summary counts on its files, and it may have yet to write them."""
    path = path.resolve()
    if path.name in OWN_FILES and RunFolder(path.parent).holds_a_run():
        raise InputError(f"Cannot write {path}: the run there has its own {path.name}. Choose another name.")


def _unused(start: Path, suffix: str = "") -> Path:
    """`start`, the time, and a number if that name is taken."""
    stem = f"{start}{time.strftime('%Y%m%d-%H%M%S')}"
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in itertools.count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _is_checkpoint(path: Path) -> bool:
    """By its first bytes alone, which takes no torch."""
    with suppress(OSError):
        return path.suffix == ".pt" and starts_with(b"PK.{0,512}hogwild checkpoint")(path)
    return False


def write_episode_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_cell(value) for name, value in row.items()} for row in rows)
    EPISODE_TABLE.write(path, text.getvalue().encode(errors="backslashreplace"))


def read_episode_table(path: Path) -> list[dict[str, str]]:
    """The text of the cells that are not empty."""
    with path.open(newline="", encoding="utf-8") as file:
        return [
            {name: _as_text(cell) for name, cell in row.items() if cell != ""} for row in csv.DictReader(file)
        ]


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def guarding_imports(
    *paths: Path | None, trust_code: bool, named: Collection[str] = ()
) -> AbstractContextManager[None]:
    """A run folder may be someone else's, so nothing is imported from it in this block without `trust_code`.

    Each path is a folder, a checkpoint or a config. The user has `named` some modules themselves.
    """
    folders = [] if trust_code else [_folder_of(path) for path in paths if path]
    return distrusting(filter(None, folders), but_for=named)


def _folder_of(path: Path) -> Path | None:
    """None for a file that has been taken out of its run."""
    path = path.expanduser().resolve()
    folder = path if path.is_dir() else path.parent
    run = folder.parent if folder.name == "checkpoints" else folder
    is_a_runs = path.is_dir() or any(map(path.match, OWN_PATTERNS)) or RunFolder(run).holds_a_run()
    return run if is_a_runs else None
