"""One update is the critics', then the actor's, then the temperature's."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.off_policy import Batches, OffPolicy
from hogwild.algorithms.common.replay.buffer import Moments, Sample
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.config import SACConfig
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Observation, Target, WorkerContext
from hogwild.networks.blocks import frozen
from hogwild.networks.distributions import Gaussian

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


def build(context: BuildContext, make_model: ModelMaker) -> "SAC":
    return SAC.of(context, make_model)


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicy):
    settings: SACConfig
    optimizer: Optimizer

    @classmethod
    def of(cls, context: BuildContext, make_model: ModelMaker, **fields: Any) -> Self:
        settings = context.get(SACConfig)
        sac = super().of(context, make_model, settings=settings, optimizer=context.optimizer, **fields)
        envs = dataclasses.replace(sac.envs, initial_states=settings.num_initial_states)
        return dataclasses.replace(sac, envs=envs)

    def groups(self) -> dict[str, Group]:
        target = Target(module="target", rate=self.settings.target_rate)
        for_temperature = dataclasses.replace(self.optimizer, kind="adam", lr=self.settings.temperature_lr)
        return {
            CRITIC: Group(module="critic", optimizer=self.optimizer, target=target),
            ACTOR: Group(module="actor", optimizer=self.optimizer),
            TEMPERATURE: Group(module="temperature", optimizer=for_temperature),
        }

    def build_moments(self, model: Any, workers: int) -> Moments | None:
        if (past := model.normaliser) is None or not self.settings.normalise:
            return None
        moments = Moments(workers, past.count.item(), past.mean.numpy(), past.variance.numpy())
        past.register_state_dict_post_hook(functools.partial(_save_moments, moments))
        return moments

    def build_student(self, model: Any, batches: Batches, context: WorkerContext) -> "SoftStudent":
        return SoftStudent(self.settings, model, batches, context)


def _save_moments(moments: Moments, _: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
    """The shared model's buffers are those of the last worker to push, which may have been held up."""
    count, mean, variance = moments.read()
    if count:
        for name, value in (("count", count), ("mean", mean), ("variance", variance)):
            state[prefix + name] = torch.tensor(value, dtype=state[prefix + name].dtype)


class SoftStudent:
    def __init__(
        self, settings: SACConfig, model: SoftActorCritic, batches: Batches, context: WorkerContext
    ) -> None:
        self._settings, self._model, self._batches, self._context = settings, model, batches, context
        self._telemetry, self._moments = context.telemetry, batches.replay.moments
        judges = nn.ModuleList([model.critic.twins, *([model.world] if model.world else [])])
        self._judges = list(judges.parameters())  # which the actor's loss must not train

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        if self._moments and self._model.normaliser:
            features = self._model.normaliser.features
            seen = np.empty((len(next(iter(observation.values()))), features.size), np.float32)
            features.write(observation, seen)
            self._moments.add(self._context.shard, seen)
        if seeding:
            return None, {}
        with torch.no_grad():
            return self._model.actor(self._model.state(as_tensors(observation)))[0].numpy(), {}

    def update(self) -> Iterator[str]:
        model, settings, telemetry = self._model, self._settings, self._telemetry
        if self._moments and model.normaliser:  # the push shares it, as a buffer
            model.normaliser.adopt(*self._moments.read())
        alpha = model.temperature().item()
        sample = self._batches.draw(settings.n_step, observe=(0, settings.n_step))
        state = self._train_critics(sample, alpha)
        yield CRITIC

        with telemetry.stage("actor update"), frozen(self._judges):
            value, log_density = self._actor_loss(state, alpha)
            value.backward()
        telemetry.mean("loss/policy", value.item())
        yield ACTOR

        aim = model.distribution.noise_size * loss.scheduled_entropy(
            settings.entropy_start, settings.entropy_end, settings.entropy_decay, self._context.progress()
        )
        value = loss.temperature_loss(model.temperature(), log_density, aim)
        value.backward()
        telemetry.mean("loss/temperature", value.item())
        telemetry.mean("entropy", -float(log_density.detach().numpy().mean()))
        telemetry.mean("target_entropy", aim)
        telemetry.mean("temperature", alpha)
        yield TEMPERATURE

    def _actor_loss(self, state: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        return loss.actor_loss(state, self._model.actor, self._model.critic, alpha)

    def _train_critics(self, sample: Sample, alpha: float) -> Tensor:
        """Returns the sample's first states."""
        model, telemetry = self._model, self._telemetry
        with telemetry.stage("n-step buffering"):
            facts = sample.actions[0], sample.weights, *sample.n_step_returns(self._settings.gamma)
        with telemetry.stage("device transfer"):
            now, later = (as_tensors(sample.observation(position)) for position in (0, 1))
            action, weights, returns, discounts = map(torch.from_numpy, facts)
        with telemetry.stage("TD errors"):
            with torch.no_grad():
                following = model.state(later)
                next_action, log_density = model.actor(following)
                following = following if model.normaliser else model.state(later, target=True)
                targets = loss.soft_targets(
                    returns, discounts, model.target(following, next_action), log_density, alpha
                )
            state = model.state(now)
            errors = model.critic(state, action) - targets[:, None]
        self._batches.set_priorities(sample, np.abs(errors.detach().numpy()).sum(1) / 2)
        with telemetry.stage("model update"):
            value = errors.square().sum(1) @ weights / len(weights)
            value.backward()
        telemetry.mean("loss/value", value.item())
        telemetry.mean("value", float(targets.numpy().mean()))
        return state.detach()
