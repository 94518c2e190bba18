"""Q-learning from the replay, against a shared target network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.off_policy import Batches, OffPolicy
from hogwild.algorithms.dqn.config import DQNConfig
from hogwild.algorithms.dqn.loss import cross_entropies, huber_losses
from hogwild.algorithms.dqn.networks import QModel, QNetwork, expected_returns
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Observation, Target, WorkerContext
from hogwild.networks.distributions import distribution_for

GROUP = "online"


def build_model(context: BuildContext) -> QModel:
    dqn = context.get(DQNConfig)
    low, high = dqn.return_range
    support = torch.linspace(low, high, dqn.atoms) if dqn.distributional else None
    online = QNetwork(
        context.features(),
        distribution_for(context.spaces.action).size,
        widths=context.network.widths,
        atoms=1 if support is None else len(support),
        dueling=dqn.dueling,
        noise_scale=dqn.noise_scale if dqn.noisy else None,
    )
    return QModel(online, support, temperature=dqn.temperature)


def build(context: BuildContext, make_model: ModelMaker) -> "DQN":
    return DQN.of(context, make_model, settings=context.get(DQNConfig), optimizer=context.optimizer)


@dataclass(frozen=True, kw_only=True)
class DQN(OffPolicy):
    settings: DQNConfig
    optimizer: Optimizer

    def groups(self) -> dict[str, Group]:
        target = Target(module="target", every=self.settings.target_period)
        return {GROUP: Group(module="online", optimizer=self.optimizer, target=target)}

    def build_student(self, model: Any, batches: Batches, context: WorkerContext) -> "QStudent":
        return QStudent(self.settings, model, batches, context)


class QStudent:
    def __init__(self, settings: DQNConfig, model: QModel, batches: Batches, context: WorkerContext) -> None:
        self._settings, self._model, self._batches, self._context = settings, model, batches, context
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self._latest_values: Tensor | None = None
        context.telemetry.before_report(self._record)

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        if seeding:
            return None, {}
        with torch.no_grad():
            values = expected_returns(self._model.online(as_tensors(observation)), self._model.support)
        self._latest_values, choices = values, values.numpy().argmax(1)
        if epsilon := self._settings.epsilon_at(self._context.env_steps()):
            explores = self._random.random(len(choices)) < epsilon
            choices = np.where(explores, self._random.integers(values.shape[1], size=len(choices)), choices)
        return choices[:, None], {}

    def update(self) -> Iterator[str]:
        settings, telemetry = self._settings, self._context.telemetry
        sample = self._batches.draw(settings.n_step, observe=(0, settings.n_step))
        with telemetry.stage("n-step buffering"):
            returns, discounts = sample.n_step_returns(settings.gamma)
        with telemetry.stage("device transfer"):
            now, later = (as_tensors(sample.observation(position)) for position in (0, 1))
            *facts, weights = map(
                torch.from_numpy, (sample.actions[0, :, 0], returns, discounts, sample.weights)
            )
        with telemetry.stage("TD errors"):
            losses, errors = self.losses(now, later, *facts)
        self._batches.set_priorities(sample, errors.numpy())
        with telemetry.stage("model update"):
            losses.backward(weights / len(weights))
        telemetry.mean("loss/total", float(losses.detach().numpy() @ sample.weights) / len(weights))
        yield GROUP

    def losses(
        self,
        now: dict[str, Tensor],
        later: dict[str, Tensor],
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Each row's loss and priority."""
        model, support = self._model, self._model.support
        with torch.no_grad():
            following = model.target(later)
            chosen = expected_returns(model.online(later) if self._settings.double else following, support)
            following = _of_actions(following, chosen.argmax(1))
        taken = _of_actions(model.online(now), actions)
        if support is None:
            return huber_losses(
                taken.squeeze(1), following.squeeze(1), returns, discounts, self._settings.huber_delta
            )
        return cross_entropies(taken, following, returns, discounts, support)

    def _record(self) -> None:
        telemetry = self._context.telemetry
        if not self._settings.noisy:
            telemetry.mean("epsilon", self._settings.epsilon_at(self._context.env_steps()))
        if self._latest_values is not None:
            telemetry.spread("value", self._latest_values.amax(1).tolist())


def _of_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """[B, atoms], from [B, actions, atoms]."""
    return outputs.gather(1, actions.view(-1, 1, 1).expand(-1, 1, outputs.shape[2])).squeeze(1)
