"""What A3C and PPO share: an actor-critic model, and workers that learn from its own rollouts."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from hogwild.algorithms.common.actors import Actor, AutogradActor, FusedActor
from hogwild.algorithms.common.config import OnPolicyConfig
from hogwild.algorithms.common.context import BaseAlgorithm, BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.losses import LOSSES, ExtraLosses, add_losses
from hogwild.algorithms.common.rollout import (
    RolloutBuffer,
    RolloutCollector,
    advantages,
    explained_variance,
    next_values,
)
from hogwild.algorithms.rewards.curiosity import actor_critic_with_curiosity
from hogwild.algorithms.rewards.mixture import RewardMixer, RewardMixture
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.fused.network import FusedNetwork, can_fuse
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.actor_critic import FeedForwardActorCritic

GROUP = "model"  # the name of the one group of parameters, which a learner yields
LARGEST_RETURN = 10.0  # under --normalise.returns


def build_actor_critic(context: BuildContext, settings: OnPolicyConfig) -> nn.Module:
    """--model, and all that is trained and saved with it."""
    model = actor_critic_with_curiosity(context)
    if context.normalise.returns and isinstance(model, FeedForwardActorCritic):
        model.log_value_scale.requires_grad = False  # the scale is known, and learning it only adds noise
    add_losses(model, context)
    return context.with_return_scale(model, settings.gamma, scaled_to=LARGEST_RETURN)


class OnPolicyAlgorithm(BaseAlgorithm):
    """A subclass gives `build_learner`."""

    keeps_graph = True  # whether the learner differentiates the acting pass itself
    bfloat16 = False
    mixture: RewardMixture | None = None  # the exploration rewards of --reward

    def __init__(self, context: BuildContext, make_model: ModelMaker, settings: OnPolicyConfig) -> None:
        super().__init__(context, make_model)
        self.settings, self.envs = settings, context.training_envs()

    def groups(self) -> dict[str, Group]:
        others = self.mixture.groups() if self.mixture else {}
        others |= self.envs.front_end.groups() if self.envs.front_end else {}
        return others | {GROUP: Group(optimizer=self.optimizer)}  # last, as it takes all that is left

    def fuses(self, model: nn.Module) -> bool:
        return self._context.fused and can_fuse(self._policy_of(model))

    def _policy_of(self, model: nn.Module) -> nn.Module:
        return self.envs.front_end.policy(model) if self.envs.front_end else model

    def extra_losses(self, model: Any, telemetry: Telemetry, *, scale: float = 1.0) -> ExtraLosses | None:
        if self.envs.front_end:
            return ExtraLosses(self.envs.front_end.losses(), telemetry, scale=scale)
        return (
            ExtraLosses(model.get_submodule(LOSSES), telemetry, scale=scale) if self._context.losses else None
        )

    def build_actor(self, model: nn.Module) -> AutogradActor | FusedActor:
        policy = self._policy_of(model)
        if self.fuses(model):
            shape, mask = (self.settings.rollout_steps, self.envs_per_worker), self.spaces.mask
            return FusedActor(
                FusedNetwork(policy, *shape, bfloat16=self.bfloat16, mask=mask), self.distribution
            )
        return AutogradActor(policy, self.distribution, self.envs_per_worker, keep_graph=self.keeps_graph)

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[RolloutCollector, Learner]:
        steps, batch = self.settings.rollout_steps, self.envs_per_worker
        actor = self.build_actor(model)
        envs, learner = self.envs, self.build_learner(self._policy_of(model), actor, context)
        if envs.front_end:
            envs, learner = envs.front_end.wrap(envs, learner, model, context)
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


def estimate_advantages(
    rollout: RolloutBuffer, actor: Actor, settings: OnPolicyConfig, context: WorkerContext
) -> Estimates:
    """GAE's advantages and the value targets. Call it while the model still has the weights that acted."""
    values = actor.values()
    following = next_values(rollout, actor, values)
    context.statistics.add_rewards(rollout.rewards, rollout.terminated)
    rewards = rollout.rewards * context.statistics.reward_factor
    steps = rewards, values, following, rollout.terminated, rollout.truncated, rollout.valid
    errors = advantages(*steps, settings.gamma, settings.value_lambda)
    targets = values + errors
    context.telemetry.mean("explained_variance", explained_variance(errors, targets))
    if context.statistics.awaits_a_reward:  # following the critic's noise would only spoil the search for one
        return Estimates(np.zeros_like(targets), targets)
    return Estimates(advantages(*steps, settings.gamma, settings.gae_lambda), targets)


def record_losses(
    telemetry: Telemetry,
    terms: Iterable[float],
    *,
    value_weight: float,
    entropy_weight: float,
    extra: ExtraLosses | None,
) -> None:
    """`terms` are the policy loss, the value loss and the entropy, each a mean over steps."""
    policy, value, entropy = terms
    bonus = entropy_weight * entropy
    telemetry.mean("loss/policy", policy)
    telemetry.mean("loss/value", value)
    telemetry.mean("loss/entropy", -bonus)
    telemetry.mean("loss/total", policy + value_weight * value - bonus + (extra.latest if extra else 0))
    telemetry.mean("entropy", entropy)
