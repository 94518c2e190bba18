"""Checkpoints and their folder. A file holds tensors and plain data only, so opening one runs nothing."""

import dataclasses
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hogwild.config import pretrained
from hogwild.config.migration import SETTINGS_VERSION, migrated
from hogwild.config.run import TrainConfig
from hogwild.runs.folder import RunFolder
from hogwild.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import write_atomically

FORMAT = "hogwild checkpoint"
FORMAT_VERSION = SETTINGS_VERSION
OPTIONAL_PARTS = ("inputs", "wrapper_state", "curriculum")  # which older ones lack

log = logging.getLogger("hogwild")


class DamagedCheckpoint(InputError):
    """The file is not a whole checkpoint; an older one may do."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    model: dict[str, torch.Tensor]  # weights and buffers, such as normalisers
    optimizer: dict[str, Any]
    counters: dict[str, int]  # with `seconds`, the position in every schedule
    seconds: float
    totals: dict[str, float]  # running totals among the metrics
    best: dict[str, Any] | None  # the best score so far, and its env_steps
    config: dict[str, Any]  # as it was stored; see `train_config`
    spaces: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)  # digests of the files that the config names
    wrapper_state: dict[str, torch.Tensor] = field(default_factory=dict)  # of a user's normalising wrappers
    curriculum: dict[str, Any] = field(default_factory=dict)  # the settings that it has changed so far
    format_version: int = FORMAT_VERSION

    @property
    def env_steps(self) -> int:
        return self.counters["env_steps"]

    def train_config(self) -> TrainConfig:
        return TrainConfig(**migrated(self.config, self.format_version))

    def is_finite(self) -> bool:
        return all(bool(tensor.isfinite().all()) for tensor in _tensors([self.model, self.optimizer]))

    def to_bytes(self) -> bytes:
        return tensor_bytes({"format": FORMAT, **vars(self)})


class CheckpointFile(NamedTuple):
    """A checkpoint, and where it was read from."""

    path: Path
    checkpoint: Checkpoint


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        content = read_tensors(path)
    except DamagedFile as error:
        raise DamagedCheckpoint(f"{path} {error}. Use another checkpoint.") from None
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}. Check the path.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DamagedCheckpoint(
            f"{path} is not a hogwild checkpoint. Use a file from a run's checkpoints folder."
        )
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    for name in OPTIONAL_PARTS:
        content.setdefault(name, {})
    names = [part.name for part in dataclasses.fields(Checkpoint)]
    if missing := [name for name in names if name not in content]:
        raise DamagedCheckpoint(f"{path} lacks its {', '.join(missing)}. Use another checkpoint.")
    checkpoint = Checkpoint(**{name: content[name] for name in names})
    if not checkpoint.is_finite():
        raise DamagedCheckpoint(f"{path} holds NaN or infinite weights. Use another checkpoint.")
    return checkpoint


def _tensors(nest: Any) -> Iterator[torch.Tensor]:
    if isinstance(nest, torch.Tensor):
        yield nest
    elif isinstance(nest, Mapping | list):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _tensors(part)


class CheckpointDir:
    """A run's checkpoints folder: latest.pt, best.pt and numbered ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest, self.best = folder / "latest.pt", folder / "best.pt"

    def numbered(self) -> list[Path]:
        """Oldest first."""
        return sorted(
            path for path in self.folder.glob("step-*.pt") if re.fullmatch(r"step-\d{12,}", path.stem)
        )

    def save(self, checkpoint: Checkpoint, *, numbered: bool, keep: int) -> None:
        """Old checkpoints go only once the new ones are safe on the disk."""
        content = checkpoint.to_bytes()
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.latest, content)
        if numbered and keep:
            write_atomically(self.folder / f"step-{checkpoint.env_steps:012d}.pt", content)
            reached = [path for path in self.numbered() if int(path.stem[5:]) <= checkpoint.env_steps]
            for path in reached[:-keep]:
                path.unlink(missing_ok=True)

    def save_best(self, checkpoint: Checkpoint) -> None:
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.best, checkpoint.to_bytes())

    def newest(self) -> CheckpointFile | None:
        """latest.pt, or failing that the newest whole checkpoint; None if there are no files."""
        problems = []

        def first_whole(paths: list[Path]) -> list[CheckpointFile]:
            for path in filter(Path.exists, paths):
                try:
                    return [CheckpointFile(path, read_checkpoint(path))]
                except DamagedCheckpoint as error:
                    problems.append(str(error).removesuffix(" Use another checkpoint."))
            return []

        if found := first_whole([self.latest]):
            return found[0]
        if found := first_whole(self.numbered()[::-1]) + first_whole([self.best]):
            path, checkpoint = newest = max(found, key=lambda file: file.checkpoint.env_steps)
            cause = " ".join(problems) or f"{self.latest} is missing."
            log.warning("%s Falling back to %s, from step %s.", cause, path.name, f"{checkpoint.env_steps:,}")
            return newest
        if problems:
            raise InputError(
                f"No checkpoint in {self.folder} can be read. {' '.join(problems)} "
                "Restore one, or start a new run."
            )
        return None


def find_checkpoint(path: Path) -> CheckpointFile:
    """Read a checkpoint file, the latest in a run folder or its checkpoints folder, or `pretrained`."""
    path = pretrained.FILE if pretrained.names_it(path) else path.expanduser()
    if not path.is_dir():
        return CheckpointFile(path, read_checkpoint(path))
    if found := CheckpointDir(RunFolder(path).checkpoints).newest() or CheckpointDir(path).newest():
        return found
    raise InputError(
        f"{path} holds no checkpoint. Give a run folder, or a .pt file from its checkpoints folder."
    )
