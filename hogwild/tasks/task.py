"""What training and evaluation need from a task."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import nn

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Observation, Policy
from hogwild.networks.features import Features
from hogwild.networks.spaces import Spaces

VALIDATION_SEED = 0  # the same episodes for every run, so that their scores compare

Row = dict[str, Any]  # one episode's results; with an "invalid" key if it has no score
NON_FINITE_REWARD = "non-finite reward"  # one such cause


class EpisodeBatch(Protocol):
    """Episodes played side by side, once each."""

    def __len__(self) -> int: ...

    def reset(self) -> Observation: ...

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray]:
        """The next observations, and which episodes are over."""
        ...

    def results(self) -> list[Row]: ...


class EpisodeSet(Protocol):
    """Fixed episodes in fixed batches, so that no score depends on who plays which."""

    @property
    def batches(self) -> Sequence[range]: ...

    def open(self, indices: range, heartbeat: Callable[[], None]) -> EpisodeBatch: ...


class Task(Protocol):
    """Built from a `TrainConfig` without touching a file or an environment.

    One with networks of its own also has `models`: by name, functions from `Spaces` to a module.
    """

    metrics: tuple[str, ...]  # averaged over episodes; the first decides best.pt
    greedy: bool  # how policies act in evaluation, unless told otherwise
    test_episodes: int

    @staticmethod
    def defaults(config: TrainConfig) -> Mapping[str, Any]:
        """The tuned values of the settings that `config` leaves unset, `algo` and `sim` among them."""
        ...

    def __init__(self, config: TrainConfig) -> None: ...

    def batch_size(self, active_workers: int) -> int:
        """The tuned number of environments in a worker."""
        ...

    def find_spaces(self) -> Spaces: ...

    def features(self, spaces: Spaces) -> Features: ...

    def prepare_model(self, model: nn.Module) -> None:
        """Adjust a built-in model's initial weights."""
        ...

    def training_envs(self) -> EnvFactory:
        """Raises InputError if the training data is unusable."""
        ...

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EpisodeSet: ...

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        """Scripted policies by name, each built for one `EpisodeBatch`."""
        ...


@runtime_checkable
class NeedsTrainingSettings(Protocol):
    """A task whose scores depend on how the run was set up, besides its weights."""

    def trained_with(self, trained: TrainConfig) -> None: ...


def in_batches(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
