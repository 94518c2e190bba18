"""Soft actor-critic. Each update trains the critics, then the actor, then the temperature."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.off_policy import OffPolicyAlgorithm, OffPolicyLearner, Transitions
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.config import SACConfig
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.engine.protocols import Group, Target, WorkerContext
from hogwild.networks.blocks import frozen
from hogwild.networks.distributions import Gaussian

CRITIC, ACTOR, TEMPERATURE = "critic", "actor", "temperature"
LARGEST_RETURN = 100.0  # under --normalise.returns


def build_model(context: BuildContext, world_width: int | None = None) -> SoftActorCritic:
    assert isinstance(context.spaces.action, Box)
    settings = context.get(SACConfig)
    model = SoftActorCritic(
        context.features(),
        Gaussian(context.spaces.action),
        widths=context.network.widths,
        temperature=settings.temperature,
        normalise=settings.normalise,
        world_width=world_width,
    )
    return context.with_return_scale(model, settings.gamma, scaled_to=LARGEST_RETURN)


class SAC(OffPolicyAlgorithm):
    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        super().__init__(context, make_model)
        self.settings = context.get(SACConfig)
        self.envs = dataclasses.replace(self.envs, initial_states=self.settings.num_initial_states)

    def groups(self) -> dict[str, Group]:
        target = Target(module="target", rate=self.settings.target_rate)
        for_temperature = dataclasses.replace(self.optimizer, kind="adam", lr=self.settings.temperature_lr)
        return {
            CRITIC: Group(module="critic", optimizer=self.optimizer, target=target),
            ACTOR: Group(module="actor", optimizer=self.optimizer),
            TEMPERATURE: Group(module="temperature", optimizer=for_temperature),
        }

    def build_learner(self, model: SoftActorCritic, context: WorkerContext) -> "SACLearner":
        return SACLearner(self, model, context)


class SACLearner(OffPolicyLearner):
    model: SoftActorCritic

    def __init__(self, algorithm: SAC, model: SoftActorCritic, context: WorkerContext) -> None:
        super().__init__(algorithm, model, context)
        self._settings = algorithm.settings
        evaluators = nn.ModuleList([model.critic.twins, *([model.world] if model.world else [])])
        self._frozen_for_actor = list(evaluators.parameters())

    def act(self, observation: dict[str, Tensor]) -> Tensor:
        return self.model.actor(self.model.state(observation))[0]

    def update(self) -> Iterator[str]:
        model, settings = self.model, self._settings
        alpha = model.temperature().item()
        state = self._train_critics(self.transitions(settings.gamma, settings.n_step), alpha)
        yield CRITIC

        with self.stage("actor update"), frozen(self._frozen_for_actor):
            actor_loss, log_density = self._actor_loss(state, alpha)
            actor_loss.backward()
        self.log("loss/policy", actor_loss)
        yield ACTOR

        target_entropy = model.distribution.noise_size * loss.scheduled_entropy(
            settings.entropy_start, settings.entropy_end, settings.entropy_decay, self.progress
        )
        temperature_loss = loss.temperature_loss(model.temperature(), log_density, target_entropy)
        temperature_loss.backward()
        self.log("loss/temperature", temperature_loss)
        self.log("entropy", -float(log_density.detach().numpy().mean()))
        self.log("target_entropy", target_entropy)
        self.log("temperature", alpha)
        yield TEMPERATURE

    def _actor_loss(self, state: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        return loss.actor_loss(state, self.model.actor, self.model.critic, alpha)

    def _train_critics(self, batch: Transitions, alpha: float) -> Tensor:
        """Returns the states of the batch's first observations, for the actor."""
        model, later = self.model, batch.next_observations
        with self.stage("TD errors"):
            with torch.no_grad():
                following = model.state(later)
                next_action, log_density = model.actor(following)
                following = following if model.normaliser else model.state(later, target=True)
                targets = loss.soft_targets(
                    batch.returns, batch.discounts, model.target(following, next_action), log_density, alpha
                )
            state = model.state(batch.observations)
            errors = model.critic(state, batch.actions) - targets[:, None]
        self.set_priorities(batch, np.abs(errors.detach().numpy()).sum(1) / 2)
        with self.stage("model update"):
            critic_loss = errors.square().sum(1) @ batch.weights / len(errors)
            critic_loss.backward()
        self.log("loss/value", critic_loss)
        self.log("value", float(targets.numpy().mean()) / self.context.statistics.reward_factor)
        return state.detach()
