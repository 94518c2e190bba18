"""The checkpoint file: tensors and plain data only, so that opening one runs nothing."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from hogwild.config.schema import TrainConfig
from hogwild.config.typed import updated
from hogwild.engine.tensor_files import DamagedFile, read_tensors, tensor_bytes
from hogwild_envs.errors import InputError, check_version

FORMAT = "hogwild checkpoint"
FORMAT_VERSION = 1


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
    config: dict[str, Any]
    spaces: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)  # digests of the files that the config names

    @property
    def env_steps(self) -> int:
        return self.counters["env_steps"]

    def train_config(self) -> TrainConfig:
        return updated(TrainConfig(), self.config)

    def is_finite(self) -> bool:
        return all(bool(tensor.isfinite().all()) for tensor in _tensors([self.model, self.optimizer]))

    def to_bytes(self) -> bytes:
        return tensor_bytes({"format": FORMAT, "format_version": FORMAT_VERSION, **vars(self)})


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
    content.setdefault("inputs", {})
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
