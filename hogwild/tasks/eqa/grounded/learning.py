"""How A3C and PPO train the agent. Its answerer learns beside them, from the agent's own walks.

Perception runs with the environments, once for each frame, so the navigator alone is what an update repeats.
"""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.nn import functional

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.algorithms.common.losses import LossBatch
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.tasks.eqa.grounded.perception import Perception
from hogwild.tasks.eqa.grounded.training_envs import ADVICE, PerceivingEnvs, Walk

GROUP = "answerer"
OPTIMIZER = Optimizer(kind="adam", lr=4e-3, schedule="linear", max_norm=1.0)
WALKS_PER_UPDATE = 16
IMITATION_WEIGHT = 0.1


@dataclass(frozen=True)
class GroundedTraining:
    """The grounded agent's `FrontEnd`."""

    answer_reward: float

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(module="perception.answerer", optimizer=OPTIMIZER)}

    def losses(self) -> dict[str, Callable[[LossBatch], Tensor]]:
        return {"imitation": imitation_loss}

    def policy(self, model: Any) -> nn.Module:
        return model.navigator

    def wrap(
        self, envs: EnvFactory, learner: Learner, model: Any, context: WorkerContext
    ) -> tuple[EnvFactory, Learner]:
        walks: list[Walk] = []

        def make(count: int, context: WorkerContext) -> VectorEnv:
            return PerceivingEnvs(envs.make(count, context), model.perception, self.answer_reward, walks)

        return dataclasses.replace(envs, make=make), AnswerLearner(
            learner, model.perception, walks, context.telemetry
        )


def imitation_loss(batch: LossBatch) -> Tensor:
    advice = batch.observations[ADVICE][:-1, :, 0].long()
    return IMITATION_WEIGHT * functional.cross_entropy(batch.outputs.flatten(0, 1), advice.flatten())


@dataclass(frozen=True)
class AnswerLearner:
    """After the navigator's learner, takes a step on the walks that have ended."""

    learner: Learner
    perception: Perception
    walks: list[Walk]
    telemetry: Telemetry

    def learn(self, rollout: Any) -> Iterator[str]:
        yield from self.learner.learn(rollout)
        while len(self.walks) >= WALKS_PER_UPDATE:
            with self.telemetry.stage("backward pass"):
                self._fit([self.walks.pop() for _ in range(WALKS_PER_UPDATE)])
            yield GROUP

    def _fit(self, walks: list[Walk]) -> None:
        questions, priors, frames, numbers = zip(*walks, strict=True)
        owners = torch.arange(len(walks)).repeat_interleave(torch.tensor(list(map(len, frames))))
        votes = self.perception.answerer(
            torch.stack(questions)[owners], torch.from_numpy(np.concatenate(frames))
        )
        sums = votes.new_zeros(len(walks), votes.shape[1]).index_add(0, owners, votes)
        logits, answers = self.perception.logits(sums, torch.stack(priors)), torch.tensor(numbers)
        loss = functional.cross_entropy(logits, answers, reduction="sum") / len(walks)
        loss.backward()
        self.telemetry.mean("loss/answer", loss.item())
        self.telemetry.mean("answer_accuracy", (logits.argmax(1) == answers).float().mean().item())
