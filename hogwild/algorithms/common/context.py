"""What an algorithm is built from, and the base class that keeps it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import nn

from hogwild.algorithms.common.demonstrations import DemonstrationSource
from hogwild.algorithms.common.environments import EnvFactory
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Algorithm
from hogwild.engine.statistics import LargestReturn
from hogwild.networks.config import NetworkConfig, NormaliseConfig
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.features import Features
from hogwild.networks.spaces import Spaces
from hogwild.specs import Offer
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Section

_Section = TypeVar("_Section", bound=Section)
_Model = TypeVar("_Model", bound=nn.Module)
ModelMaker = Callable[[], nn.Module]

RETURNS = "return_scale"  # the place of a model's `LargestReturn`


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    """`hogwild.builders` fills it in. An algorithm knows its task only through this, and never by name."""

    algo: str
    sections: Mapping[type[Section], Any]  # those of the algorithm's spec, and of any extra losses
    spaces: Spaces
    offers: frozenset[Offer]

    model: str  # --model
    network: NetworkConfig
    normalise: NormaliseConfig
    losses: tuple[Any, ...]  # the classes that --losses names
    features: Callable[[], Features]  # makes the task's first layer: observations in, one vector out
    actor_critic: ModelMaker  # makes what --model names, unless the spec has `models` of its own

    training_envs: Callable[[], EnvFactory]  # reads the scenes, and raises InputError if they are unusable
    demonstrations: Callable[[], DemonstrationSource]  # only if the task offers them
    optimizer: Optimizer
    envs_per_worker: int
    workers: int  # over all nodes
    steps: int | None
    cache_mb: float | None
    fused: bool  # whether the fused path is allowed
    bfloat16: bool

    def get(self, kind: type[_Section]) -> _Section:
        """This run's values for one of the spec's sections."""
        if kind not in self.sections:
            raise InputError(f"--algo {self.algo} reads {kind.__name__}. Add that to its spec's `sections`.")
        return self.sections[kind]

    def with_return_scale(self, model: _Model, gamma: float, *, scaled_to: float) -> _Model:
        """Under --normalise.returns, the learner then sees the largest return so far as `scaled_to`."""
        if self.normalise.returns:
            model.add_module(RETURNS, LargestReturn(gamma, scaled_to))
        return model


class BaseAlgorithm(Algorithm):
    """It takes the arguments of an `AlgorithmSpec`'s `build`, so a subclass can be given as that."""

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        self._context, self._make_model = context, make_model
        self.optimizer, self.spaces = context.optimizer, context.spaces
        self.envs_per_worker = context.envs_per_worker

    def get(self, kind: type[_Section]) -> _Section:
        """This run's values for one of the spec's sections."""
        return self._context.get(kind)

    @property
    def distribution(self) -> Distribution:
        return distribution_for(self.spaces.action)

    def build_model(self) -> nn.Module:
        return self._make_model()


def actor_critic(context: BuildContext) -> nn.Module:
    """The `build_model` of an algorithm that trains any --model."""
    return context.actor_critic()
