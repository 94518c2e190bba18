"""One module for each `--algo`: it turns a config and a task into an `Algorithm`."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from torch import nn

from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Algorithm
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Task


class Recipe(Protocol):
    def defaults(self, config: TrainConfig) -> Mapping[str, Any]:
        """Tuned values for this algorithm on `config.task`. They go before the task's own."""
        ...

    def model_maker(self, config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
        """Builds all that a checkpoint holds, without reading a scene."""
        ...

    def build(self, config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> Algorithm:
        """Raises InputError if the algorithm cannot train this task."""
        ...
