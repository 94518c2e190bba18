"""Soft actor-critic. Each update trains the critics, then the actor, then the temperature."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.off_policy import OffPolicyAlgorithm, OffPolicyLearner, Transitions
from hogwild.algorithms.common.replay.buffer import ReplayBuffer
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.config import SACConfig
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.engine.protocols import Group, Observation, Target, WorkerContext
from hogwild.networks.blocks import frozen
from hogwild.networks.distributions import Gaussian
from hogwild.processes.shared_memory import ArraySpec, SharedArrays

CRITIC, ACTOR, TEMPERATURE = "critic", "actor", "temperature"


def build_model(context: BuildContext, world_width: int | None = None) -> SoftActorCritic:
    assert isinstance(context.spaces.action, Box)
    return SoftActorCritic(
        context.features(),
        Gaussian(context.spaces.action),
        widths=context.network.widths,
        temperature=context.get(SACConfig).temperature,
        world_width=world_width,
    )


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

    def build_replay(self, model: Any, workers: int) -> "_ReplayWithMoments":
        replay = _ReplayWithMoments(self.replay_layout(workers))
        if (past := model.normaliser) is not None and self.settings.normalise:
            replay.moments = RunningMoments(
                workers, past.count.item(), past.mean.numpy(), past.variance.numpy()
            )
            past.register_state_dict_post_hook(functools.partial(_save_moments, replay.moments))
        return replay

    def build_learner(self, model: SoftActorCritic, context: WorkerContext) -> "SACLearner":
        return SACLearner(self, model, context)


class SACLearner(OffPolicyLearner):
    model: SoftActorCritic

    def __init__(self, algorithm: SAC, model: SoftActorCritic, context: WorkerContext) -> None:
        super().__init__(algorithm, model, context)
        self._settings, self._moments = algorithm.settings, context.replay.moments
        evaluators = nn.ModuleList([model.critic.twins, *([model.world] if model.world else [])])
        self._frozen_for_actor = list(evaluators.parameters())

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        """The normaliser counts the seed steps' observations too."""
        if self._moments and self.model.normaliser:
            features = self.model.normaliser.features
            seen = np.empty((len(next(iter(observation.values()))), features.size), np.float32)
            features.write(observation, seen)
            self._moments.add(self.context.shard, seen)
        return super().choose(observation, seeding)

    def act(self, observation: dict[str, Tensor]) -> Tensor:
        return self.model.actor(self.model.state(observation))[0]

    def update(self) -> Iterator[str]:
        model, settings = self.model, self._settings
        if self._moments and model.normaliser:  # the push shares it, as a buffer
            model.normaliser.adopt(*self._moments.read())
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
        self.log("value", float(targets.numpy().mean()))
        return state.detach()


class RunningMoments:
    """The mean and variance of all that the workers have seen.

    Each worker adds to a row of its own, so none is lost to a race. The last row holds the past.
    """

    def __init__(self, workers: int, count: float, mean: np.ndarray, variance: np.ndarray) -> None:
        self._arrays = SharedArrays({"sums": ArraySpec((workers + 1, 1 + 2 * len(mean)), "float64")})
        mean = mean.astype(np.float64)
        self._arrays["sums"][-1] = count * np.concatenate([[1], mean, variance + mean**2])

    def add(self, worker: int, values: np.ndarray) -> None:
        """`values` is [B, size]."""
        values = values.astype(np.float64)
        self._arrays["sums"][worker] += np.concatenate([[len(values)], values.sum(0), (values**2).sum(0)])

    def read(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The count, mean and variance."""
        sums = self._arrays["sums"].sum(0)
        mean, square = (sums[1:] / max(sums[0], 1)).reshape(2, -1)
        return float(sums[0]), mean, np.maximum(square - mean**2, 0)


class _ReplayWithMoments(ReplayBuffer):
    """The replay is the shared memory that the engine hands to every worker, so it carries the moments."""

    moments: RunningMoments | None = None


def _save_moments(
    moments: RunningMoments, _: nn.Module, state: dict[str, Tensor], prefix: str, __: Any
) -> None:
    """Save the latest moments. The shared model's buffers are the last push's, which may have been late."""
    count, mean, variance = moments.read()
    if count:
        for name, value in (("count", count), ("mean", mean), ("variance", variance)):
            state[prefix + name] = torch.tensor(value, dtype=state[prefix + name].dtype)
