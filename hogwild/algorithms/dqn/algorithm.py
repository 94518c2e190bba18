"""Q-learning from the replay, against a shared target network."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.context import RETURNS, BuildContext
from hogwild.algorithms.common.off_policy import OffPolicyAlgorithm, OffPolicyLearner, Transitions
from hogwild.algorithms.dqn.config import DQNConfig
from hogwild.algorithms.dqn.loss import cross_entropies, huber_losses
from hogwild.algorithms.dqn.networks import QModel, QNetwork, expected_returns
from hogwild.engine.protocols import Group, Target, WorkerContext
from hogwild.networks.distributions import distribution_for
from hogwild.networks.masks import masked

GROUP = "online"
RETURN_RANGE = (-100.0, 100.0)  # unless it is given
LARGEST_RETURN = 80.0  # under --normalise.returns, which leaves room for better ones


def build_model(context: BuildContext) -> QModel:
    dqn = context.get(DQNConfig)
    low, high = dqn.return_range or RETURN_RANGE
    support = torch.linspace(low, high, dqn.atoms) if dqn.distributional else None
    online = QNetwork(
        context.features(),
        distribution_for(context.spaces.action).size,
        widths=context.network.widths,
        atoms=1 if support is None else len(support),
        dueling=dqn.dueling,
        noise_scale=dqn.noise_scale if dqn.noisy else None,
    )
    model = QModel(online, support, temperature=dqn.temperature)
    return context.with_return_scale(
        model, dqn.gamma, scaled_to=LARGEST_RETURN * max(-low, high) / RETURN_RANGE[1]
    )


class DQN(OffPolicyAlgorithm):
    def groups(self) -> dict[str, Group]:
        target = Target(module="target", every=self.get(DQNConfig).target_period)
        return {GROUP: Group(module="online", optimizer=self.optimizer, target=target)}

    def build_learner(self, model: QModel, context: WorkerContext) -> "DQNLearner":
        return DQNLearner(self, model, context)


class DQNLearner(OffPolicyLearner):
    model: QModel

    def __init__(self, algorithm: DQN, model: QModel, context: WorkerContext) -> None:
        super().__init__(algorithm, model, context)
        self._settings, self._mask = algorithm.get(DQNConfig), algorithm.spaces.mask
        self._exploration = np.random.default_rng(context.seeds.spawn(1)[0])
        self._latest_values: Tensor | None = None
        context.telemetry.before_report(self._record)

    def act(self, observation: dict[str, Tensor]) -> np.ndarray:
        values = expected_returns(self.model.online(observation), self.model.support)
        values = self._latest_values = masked(values, observation, self._mask)
        choices, random = values.numpy().argmax(1), self._exploration
        if epsilon := self._settings.epsilon_at(self.env_steps):
            explores = random.random(len(choices)) < epsilon
            choices = np.where(explores, random.integers(values.shape[1], size=len(choices)), choices)
        return choices

    def update(self) -> Iterator[str]:
        batch = self.transitions(self._settings.gamma, self._settings.n_step)
        with self.stage("TD errors"):
            losses, errors = self.losses(batch)
        self.set_priorities(batch, errors)
        with self.stage("model update"):
            total = losses.dot(batch.weights / errors.shape[0])
            total.backward()
        self.log("loss/total", total)
        yield GROUP

    def losses(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Each row's loss and priority."""
        model, support, settings = self.model, self.model.support, self._settings
        with torch.no_grad():
            following = model.target(batch.next_observations)
            chooser = model.online(batch.next_observations) if settings.double else following
            best = (
                masked(expected_returns(chooser, support), batch.next_observations, self._mask)
                .numpy()
                .argmax(1)
            )
            following = torch.from_numpy(following.numpy()[np.arange(len(best)), best])
        taken = _of_actions(model.online(batch.observations), batch.actions)
        if support is None:
            if scale := getattr(model, RETURNS, None):  # a value beyond any return so far is an overestimate
                following = following.clamp(-scale.scaled_to, scale.scaled_to)
            return huber_losses(
                taken.squeeze(1), following.squeeze(1), batch.returns, batch.discounts, settings.huber_delta
            )
        return cross_entropies(taken, following, batch.returns, batch.discounts, support)

    def _record(self) -> None:
        if not self._settings.noisy:
            self.log("epsilon", self._settings.epsilon_at(self.env_steps))
        if self._latest_values is not None:
            best = self._latest_values.amax(1) / self.context.statistics.reward_factor
            self.context.telemetry.spread("value", best.tolist())


def _of_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """[B, atoms], from [B, actions, atoms]."""
    return outputs.gather(1, actions.view(-1, 1, 1).expand(-1, 1, outputs.shape[2])).squeeze(1)
