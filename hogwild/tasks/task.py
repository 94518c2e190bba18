"""What training and evaluation need from a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import nn

from hogwild.algorithms.common.demonstrations import DemonstrationSource
from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Observation, Policy
from hogwild.networks.features import Features
from hogwild.networks.spaces import Spaces
from hogwild_envs.tasks.core.embodiment import Embodiment

VALIDATION_SEED = 0  # the same episodes for every run, so that their scores compare

Row = dict[str, Any]  # one episode's results; with an "invalid" key if it has no score
NON_FINITE_REWARD = "non-finite reward"  # one such cause
INFO = "info/"  # begins the name of a result that came from the environment's info
Baselines = Mapping[str, Callable[[Any], Policy]]  # by name; each is built for one of its task's batches


class EpisodeBatch(Protocol):
    """Episodes played side by side, once each."""

    def __len__(self) -> int: ...

    def reset(self) -> Observation: ...

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray]:
        """The next observations, and which episodes are over."""
        ...

    def results(self) -> list[Row]: ...


@runtime_checkable
class HasWrappers(Protocol):
    """An `EpisodeBatch` whose `reset` gives its wrappers these statistics."""

    wrapper_state: Mapping[str, np.ndarray]


@runtime_checkable
class AsksPolicy(Protocol):
    """An `EpisodeBatch` whose `results` put questions to the policy that has played it."""

    policy: object


class EpisodeSet(Protocol):
    """Fixed episodes in fixed batches, so that no score depends on who plays which."""

    @property
    def batches(self) -> Sequence[range]: ...

    def open(self, indices: range, heartbeat: Callable[[], None]) -> EpisodeBatch: ...


@runtime_checkable
class DrawsLate(Protocol):
    """An `EpisodeSet` whose episodes each process may still have to draw."""

    def draw(self, heartbeat: Callable[[], None]) -> None: ...


class Task(ABC):
    """Built from a resolved `TrainConfig` without touching a file or an environment."""

    metrics: tuple[str, ...]  # averaged over episodes; the first decides best.pt
    greedy: bool  # how policies act in evaluation, unless told otherwise
    test_episodes: int  # how many `hogwild eval` plays by default
    test_scenes: str | None = None  # and where
    has_pretrained = False
    reads_infinity = False  # whether its policies take it as an ordinary reading
    baseline_needs: Mapping[str, str] = {}  # what to say of a baseline that is asked for in vain
    embodiment: Embodiment | None = None  # the body and the sensors, if it is set in the simulator

    @property
    def single_instance(self) -> bool:
        """Whether only one environment can be open at a time, over all processes."""
        return False

    @abstractmethod
    def batch_size(self, active_workers: int) -> int:
        """The tuned number of environments in a worker."""

    @abstractmethod
    def find_spaces(self) -> Spaces: ...

    @abstractmethod
    def features(self, spaces: Spaces) -> Features: ...

    @abstractmethod
    def training_envs(self) -> EnvFactory:
        """Raises InputError if the training data is unusable."""

    @abstractmethod
    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EpisodeSet: ...

    def validation_episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EpisodeSet:
        """The same, for a run that has yet to start. Only errors in them have to come at once."""
        return self.episodes(scenes, episodes, seed)

    @abstractmethod
    def baselines(self) -> Baselines:
        """Scripted policies to compare with."""

    def models(self) -> Mapping[str, Callable[[Spaces], nn.Module]]:
        """Networks of its own, by their names for --model."""
        return {}

    def prepare_model(self, model: nn.Module) -> None:  # noqa: B027
        """Adjust a built-in model's initial weights."""

    def describe_inputs(self) -> dict[str, dict[str, Any]]:
        """What policy.json says of each observation, beyond its shape."""
        return self.embodiment.describe_inputs() if self.embodiment else {}

    def added_observations(self, spaces: Spaces) -> list[str]:
        """Those that wrappers add to a navigator's own. Weights that have not seen them start at zero."""
        return [name for name in spaces.parts if name not in self.embodiment.shown] if self.embodiment else []

    def demonstrations(self) -> DemonstrationSource:
        """For a task that offers them."""
        raise NotImplementedError

    def trained_with(self, trained: TrainConfig) -> None:  # noqa: B027
        """Called before a checkpoint is scored, for a task whose scores depend on how its run was set up."""

    def without_a_checkpoint(self) -> None:  # noqa: B027
        """Called before a scripted policy is scored, for a task that then has less to prepare."""


def info_columns(numbers: Mapping[str, float]) -> Row:
    """An @ in a result's name would make it a point of a curve."""
    return {INFO + name.replace("@", "_at_"): value for name, value in numbers.items()}


def in_batches(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
