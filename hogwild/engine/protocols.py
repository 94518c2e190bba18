"""All that the engine knows of an algorithm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import nn

from hogwild.engine.optimizers import Optimizer
from hogwild.engine.statistics import WorkerStatistics
from hogwild.metrics.telemetry import Telemetry
from hogwild.processes.shared_memory import STRIDE

Observation = Mapping[str, np.ndarray]  # batched: every array is [B, ...]
WORKER_STEPS = 0  # the column of `WorkerContext.shared_rows` in which the engine counts a worker's steps


class Algorithm(ABC):
    """Sent to each child by value, so it holds settings and no open file or simulator."""

    steps_per_epoch: int | None = None  # for data that has an end; such an algorithm takes `--epochs`

    @abstractmethod
    def build_model(self) -> nn.Module:
        """Called once in the parent for the shared model, and in each child for its own copy."""

    @abstractmethod
    def groups(self) -> Mapping[str, Group]:
        """The parts of the model that have an optimizer each, by the names that the learner yields."""

    @abstractmethod
    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[Source, Learner]:
        """Called in each worker, with its own copy of the model."""

    def build_replay(self, model: nn.Module, workers: int) -> Any:
        """A replay buffer that the parent makes once, and every worker finds in its context."""
        return None

    def fuses(self, model: nn.Module) -> bool:
        """Whether `model` is trained by the fused kernels, in place of autograd."""
        return False


@dataclass(frozen=True, kw_only=True)
class Group:
    """Parameters that share an optimizer: the trainable ones of a submodule ("" is the whole model)."""

    module: str = ""
    optimizer: Optimizer
    target: Target | None = None


@dataclass(frozen=True, kw_only=True)
class Target:
    """A frozen copy of a group's submodule, whose parameters follow the group's. Its buffers do not."""

    module: str
    every: int = 1  # of the group's optimizer steps, whichever workers take them
    rate: float = 1.0  # the share of the way that it then moves


@dataclass(frozen=True, kw_only=True)
class WorkerContext:
    """What the engine tells an algorithm's part of one worker."""

    index: int  # among the workers of all nodes
    count: int  # of those workers
    seeds: np.random.SeedSequence  # differs between workers, and after a restart or a resume
    telemetry: Telemetry
    heartbeat: Callable[[], None]  # call it during long work, or the worker is taken for hung
    env_steps: Callable[[], int] = int  # of the whole run so far
    progress: Callable[[], float] = float  # the share of its steps or minutes that is spent
    replay: Any = None  # what `Algorithm.build_replay` returned on this node
    statistics: WorkerStatistics = field(default_factory=WorkerStatistics.of_nothing)
    # What the environments' normalising wrappers had learned, before this worker began.
    wrapper_state: Mapping[str, np.ndarray] = field(default_factory=dict)
    shard: int = 0  # the worker's index among those on this node
    # A shared row for each worker on this node, which only it and its replacements write.
    # Column `WORKER_STEPS` is the engine's, and the rest are the algorithm's.
    shared_rows: np.ndarray = field(default_factory=lambda: np.zeros((1, STRIDE), np.int64))


class Source(Protocol):
    """Where a worker gets its experience: environments, or a data set."""

    def collect(self) -> Experience: ...

    def close(self) -> None: ...


class Experience(Protocol):
    """A rollout, or whatever else a `Source` hands to its `Learner`."""

    @property
    def env_steps(self) -> int:
        """The steps that were taken to get it, which move the run's schedules."""
        ...


class Learner(Protocol):
    def learn(self, experience: Any) -> Iterator[str]:
        """Leave a gradient in the local model and yield its group's name, once for each update.

        At each yield the engine pushes that gradient and pulls newer weights, so a forward pass
        and its backward pass must not straddle one.
        """
        ...


class Policy(Protocol):
    """Chooses actions for a batch. The caller owns the randomness, so that episodes repeat exactly."""

    @property
    def noise_size(self) -> int: ...

    def initial_state(self, batch: int) -> np.ndarray: ...

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return actions and the next state. `noise` is [B, noise_size], uniform in [0, 1)."""
        ...


class ModelWithPolicy(nn.Module, ABC):
    """A model that acts in a way of its own, such as by search, and not by sampling its outputs."""

    @abstractmethod
    def own_policy(self, *, greedy: bool) -> Policy: ...
