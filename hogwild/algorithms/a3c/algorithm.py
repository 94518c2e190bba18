"""One gradient from each rollout, through the fused kernels where the model allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import nn

from hogwild.algorithms.a3c.loss import loss_gradient, loss_terms
from hogwild.algorithms.actors import AutogradActor, FusedActor
from hogwild.algorithms.environments import EnvFactory, Environments
from hogwild.algorithms.returns import advantages, explained_variance
from hogwild.algorithms.rollout import Collector, Rollout, next_values
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, WorkerContext
from hogwild.engine.telemetry import Telemetry
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.fused.network import can_fuse
from hogwild.networks.policy import ModelPolicy
from hogwild.networks.spaces import Spaces

GROUP = "model"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `hogwild.config.A3CConfig`, from which these come with every default filled in."""

    rollout_steps: int
    gamma: float
    gae_lambda: float
    value_lambda: float
    value_weight: float
    entropy_weight: float


@dataclass(frozen=True, kw_only=True)
class A3C:
    settings: Settings
    optimizer: Optimizer
    spaces: Spaces
    make_model: Callable[[], nn.Module]
    envs: EnvFactory
    envs_per_worker: int
    fused: bool

    def build_model(self) -> nn.Module:
        return self.make_model()

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(optimizer=self.optimizer)}

    def build_policy(self, model: nn.Module, *, greedy: bool) -> ModelPolicy:
        return ModelPolicy(model, distribution_for(self.spaces.action), greedy=greedy)

    def fuses(self, model: nn.Module) -> bool:
        return self.fused and isinstance(self.spaces.action, Discrete) and can_fuse(model)

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[Collector, "A3CLearner"]:
        distribution = distribution_for(self.spaces.action)
        steps, batch = self.settings.rollout_steps, self.envs_per_worker
        actor = (
            FusedActor(model, steps, batch)
            if self.fuses(model)
            else AutogradActor(model, distribution, batch)
        )
        collector = Collector(Environments(self.envs, batch, context), actor, distribution, steps, context)
        return collector, A3CLearner(self.settings, actor, distribution, context.telemetry)


@dataclass(frozen=True)
class A3CLearner:
    settings: Settings
    actor: AutogradActor | FusedActor
    distribution: Distribution
    telemetry: Telemetry

    def learn(self, rollout: Rollout) -> Iterator[str]:
        if not rollout.valid.any():
            return
        settings = self.settings
        with self.telemetry.stage("backward pass"):
            values = self.actor.values()
            following = next_values(rollout, self.actor, values)
            facts = rollout.rewards, values, following, rollout.terminated, rollout.truncated, rollout.valid
            advantage = advantages(*facts, settings.gamma, settings.gae_lambda)
            errors = advantages(*facts, settings.gamma, settings.value_lambda)
            targets = values + errors
            policy, value, entropy = (
                term / len(values) for term in self._backward(rollout, advantage, targets)
            )
        record = self.telemetry.mean
        record("loss/policy", policy)
        record("loss/value", value)
        record("loss/entropy", -settings.entropy_weight * entropy)
        record("loss/total", policy + settings.value_weight * value - settings.entropy_weight * entropy)
        record("entropy", entropy)
        record("explained_variance", explained_variance(errors, targets))
        yield GROUP

    def _backward(self, rollout: Rollout, advantage: np.ndarray, targets: np.ndarray) -> tuple[float, ...]:
        value_weight, entropy_weight = self.settings.value_weight, self.settings.entropy_weight
        if isinstance(self.actor, FusedActor):
            network = self.actor.network
            sums = loss_gradient(
                network.outputs,
                network.actions,
                rollout.choices,
                advantage,
                targets,
                rollout.valid,
                value_weight,
                entropy_weight,
                network.d_outputs,
            )
            network.backward(rollout.terminated | rollout.truncated)
            return sums
        outputs, values = self.actor.graph()
        log_prob, entropy = self.distribution.score(outputs, torch.from_numpy(rollout.choices))
        terms = loss_terms(
            log_prob, entropy, values, *map(torch.from_numpy, (advantage, targets, rollout.valid))
        )
        (terms.policy + value_weight * terms.value - entropy_weight * terms.entropy).backward()
        return tuple(term.item() for term in terms)
