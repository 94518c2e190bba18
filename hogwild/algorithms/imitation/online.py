"""Imitation in running environments, for tasks whose episodes are endless and whose expert is cheap."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from hogwild.algorithms.a3c.algorithm import A3CLearner
from hogwild.algorithms.common.actors import Actor
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.on_policy import GROUP, estimate_advantages
from hogwild.algorithms.common.rollout import RolloutBuffer, RolloutCollector
from hogwild.algorithms.imitation.dagger import mix_actions
from hogwild.algorithms.imitation.loss import inflection_weights
from hogwild.engine.protocols import WorkerContext
from hogwild.networks.distributions import Distribution


class HasExpert(Protocol):
    """The environments of a task that offers an expert."""

    def expert_actions(self) -> np.ndarray:
        """What the expert would do next in each. It is asked once before each step."""
        ...


class LabellingCollector(RolloutCollector):
    """Asks the expert before each step, and takes its action or the learner's."""

    def __init__(
        self,
        environments: Environments,
        actor: Actor,
        distribution: Distribution,
        steps: int,
        context: WorkerContext,
        expert: HasExpert,
        share: float,
    ) -> None:
        super().__init__(environments, actor, distribution, steps, context)
        self._expert, self._share, self._progress = expert, share, context.progress
        self.labels = np.zeros_like(self._rollout.choices)

    def _simulate(self, t: int, choices: np.ndarray) -> None:
        labels = self.labels[t] = self._expert.expert_actions()[:, None]
        draws = self._random.random(labels.shape)
        super()._simulate(t, mix_actions(labels, choices, draws, self._share, self._progress()))


@dataclass(frozen=True)
class OnlineCloningLearner(A3CLearner):
    """Weighted cross-entropy is A3C's policy loss on the expert's actions, with weights as advantages."""

    labels: np.ndarray  # [T, B, 1], of the latest rollout
    inflection_weight: float

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
        labels, steps, telemetry = self.labels[..., 0], len(self.labels), self.context.telemetry
        previous = torch.from_numpy(rollout.observations["previous_action"][:-1].argmax(-1))
        weights = inflection_weights(torch.from_numpy(labels), previous, self.inflection_weight).numpy()
        with telemetry.stage("backward pass"):
            telemetry.mean("action_accuracy", float((self.actor.outputs().argmax(-1) == labels).mean()))
            targets = estimate_advantages(rollout, self.actor, self.settings, self.context).targets
            labelled = dataclasses.replace(rollout, choices=self.labels)
            action, value, _ = (
                term / steps for term in self._backward(labelled, weights / weights.mean(), targets)
            )
        telemetry.mean("loss/action", action)
        telemetry.mean("loss/value", value)
        telemetry.mean("loss/total", action + self.settings.value_weight * value)
        yield GROUP
