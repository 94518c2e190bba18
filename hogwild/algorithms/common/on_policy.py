"""What A3C and PPO share: an actor-critic model, and workers that learn from its own rollouts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Discrete
from torch import nn

from hogwild.algorithms.common.actors import Actor, AutogradActor, FusedActor
from hogwild.algorithms.common.config import OnPolicyConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import EnvFactory, Environments
from hogwild.algorithms.common.rollout import (
    RolloutBuffer,
    RolloutCollector,
    advantages,
    explained_variance,
    next_values,
)
from hogwild.algorithms.rewards.mixture import RewardMixer, RewardMixture
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Algorithm, Group, Learner, WorkerContext
from hogwild.fused.network import can_fuse
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.actor_critic import ModelPolicy
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.spaces import Spaces

GROUP = "model"


@dataclass(frozen=True, kw_only=True)
class OnPolicyAlgorithm(Algorithm):
    """An `Algorithm`, once a subclass has given it a learner."""

    settings: OnPolicyConfig
    optimizer: Optimizer
    spaces: Spaces
    make_model: Callable[[], nn.Module]
    envs: EnvFactory
    envs_per_worker: int
    fused: bool
    bfloat16: bool = False
    mixture: RewardMixture | None = None

    keeps_graph = True  # whether the learner differentiates the acting pass itself

    @classmethod
    def of(cls, context: BuildContext, make_model: ModelMaker, **fields: Any) -> Self:
        return cls(
            optimizer=context.optimizer,
            spaces=context.spaces,
            make_model=make_model,
            envs=context.training_envs(),
            envs_per_worker=context.envs_per_worker,
            fused=context.fused,
            **fields,
        )

    @property
    def distribution(self) -> Distribution:
        return distribution_for(self.spaces.action)

    def build_model(self) -> nn.Module:
        return self.make_model()

    def groups(self) -> dict[str, Group]:
        others = self.mixture.groups() if self.mixture else {}
        return others | {GROUP: Group(optimizer=self.optimizer)}  # last, as it takes all that is left

    def build_policy(self, model: nn.Module, *, greedy: bool) -> ModelPolicy:
        return ModelPolicy(model, self.distribution, greedy=greedy)

    def fuses(self, model: nn.Module) -> bool:
        return self.fused and isinstance(self.spaces.action, Discrete) and can_fuse(model)

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[RolloutCollector, Learner]:
        steps, batch = self.settings.rollout_steps, self.envs_per_worker
        actor = (
            FusedActor(model, steps, batch, bfloat16=self.bfloat16)
            if self.fuses(model)
            else AutogradActor(model, self.distribution, batch, keep_graph=self.keeps_graph)
        )
        envs, learner = self.envs, self.build_learner(model, actor, context)
        if self.mixture:
            learner = RewardMixer(self.mixture, learner, model, self.distribution, context)
            envs = learner.recording(envs)
        environments = Environments(envs, batch, context)
        return RolloutCollector(environments, actor, self.distribution, steps, context), learner

    def build_learner(
        self, model: nn.Module, actor: AutogradActor | FusedActor, context: WorkerContext
    ) -> Learner:
        raise NotImplementedError


class Estimates(NamedTuple):
    """Both are [T, B]."""

    advantage: np.ndarray
    targets: np.ndarray  # for the values


def estimate(
    rollout: RolloutBuffer, actor: Actor, settings: OnPolicyConfig, telemetry: Telemetry
) -> Estimates:
    """Call it before the first update, while the model still has the weights that acted."""
    values = actor.values()
    following = next_values(rollout, actor, values)
    facts = rollout.rewards, values, following, rollout.terminated, rollout.truncated, rollout.valid
    errors = advantages(*facts, settings.gamma, settings.value_lambda)
    targets = values + errors
    telemetry.mean("explained_variance", explained_variance(errors, targets))
    return Estimates(advantages(*facts, settings.gamma, settings.gae_lambda), targets)


def record_losses(
    telemetry: Telemetry, terms: Iterable[float], *, value_weight: float, entropy_weight: float
) -> None:
    """`terms` are the policy loss, the value loss and the entropy, each a mean over steps."""
    policy, value, entropy = terms
    bonus = entropy_weight * entropy
    telemetry.mean("loss/policy", policy)
    telemetry.mean("loss/value", value)
    telemetry.mean("loss/entropy", -bonus)
    telemetry.mean("loss/total", policy + value_weight * value - bonus)
    telemetry.mean("entropy", entropy)
