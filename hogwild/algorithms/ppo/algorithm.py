"""Several epochs of minibatches from each rollout, while other workers move the same weights.

The ratio is always taken against the policy that acted. So the clip and the KL limit bound the movement
of all the workers together, and a worker adds nothing where the others have already gone far enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from hogwild.algorithms.common.actors import Actor, AutogradActor, FusedActor
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.on_policy import GROUP, OnPolicy, estimate, record_losses
from hogwild.algorithms.common.rollout import Rollout
from hogwild.algorithms.ppo.config import PPOConfig
from hogwild.algorithms.ppo.loss import Coefficients, Lesson
from hogwild.algorithms.ppo.passes import AutogradPass, FusedPass, Sequences
from hogwild.algorithms.rewards.build import build_mixture
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.distributions import Distribution

LEAST_DEVIATION = 1e-6


def build(context: BuildContext, make_model: ModelMaker) -> "PPO":
    return PPO.of(context, make_model, settings=context.get(PPOConfig), mixture=build_mixture(context))


@dataclass(frozen=True, kw_only=True)
class PPO(OnPolicy):
    settings: PPOConfig

    keeps_graph = False

    def build_learner(
        self, model: nn.Module, actor: AutogradActor | FusedActor, context: WorkerContext
    ) -> "PPOLearner":
        passes = FusedPass(model) if self.fuses(model) else AutogradPass(model, self.distribution)
        random = np.random.default_rng(context.seeds.spawn(1)[0])
        return PPOLearner(self.settings, actor, passes, self.distribution, random, context.telemetry)


@dataclass(frozen=True)
class PPOLearner:
    settings: PPOConfig
    actor: Actor
    passes: AutogradPass | FusedPass
    distribution: Distribution
    random: np.random.Generator
    telemetry: Telemetry

    def learn(self, rollout: Rollout) -> Iterator[str]:
        rows = np.flatnonzero(rollout.valid.any(0))
        if not len(rows):
            return
        settings, stage = self.settings, self.telemetry.stage
        with stage("backward pass"):
            lesson, coefficients = self._lesson(rollout)
        minibatches, updates = min(settings.minibatches, len(rows)), 0
        for chosen in self._shuffled(rows, minibatches):
            with stage("forward pass"):
                part = Lesson(*(array.take(chosen, 1) for array in lesson))
                terms = self.passes.forward(self._sequences(rollout, chosen), part, coefficients)
            self.telemetry.mean("kl", terms.kl)
            self.telemetry.mean("clip_fraction", terms.clip_fraction)
            # The first epoch always runs, or a slow worker's experience would never count.
            if updates >= minibatches and terms.kl > settings.max_kl:
                break
            with stage("backward pass"):
                self.passes.backward()
            record_losses(
                self.telemetry,
                terms[:3],
                value_weight=coefficients.value,
                entropy_weight=coefficients.entropy,
            )
            updates += 1
            yield GROUP
        self.telemetry.mean("epochs", updates / minibatches)

    def _lesson(self, rollout: Rollout) -> tuple[Lesson, Coefficients]:
        settings = self.settings
        advantage, targets = estimate(rollout, self.actor, settings, self.telemetry)
        counted = advantage[rollout.valid]
        centre, deviation = (counted.mean(), float(counted.std())) if len(counted) > 1 else (0, 1.0)
        advantage = (advantage - centre) / np.float32(deviation + LEAST_DEVIATION)
        acted = map(torch.from_numpy, (self.actor.outputs(), rollout.choices))
        log_prob = self.distribution.score(*acted)[0].numpy()
        # Standardising has shrunk the policy's gradient; large returns must not let the critic's drown it.
        value_weight = settings.value_weight / max(1.0, deviation)
        return (
            Lesson(rollout.choices, log_prob, advantage, targets, rollout.valid),
            Coefficients(settings.clip, value_weight, settings.entropy_weight),
        )

    def _shuffled(self, rows: np.ndarray, minibatches: int) -> Iterator[np.ndarray]:
        for _ in range(self.settings.epochs):
            yield from np.array_split(self.random.permutation(rows), minibatches)

    def _sequences(self, rollout: Rollout, rows: np.ndarray) -> Sequences:
        return Sequences(
            {name: array[:-1].take(rows, 1) for name, array in rollout.observations.items()},
            self.actor.first_state()[rows],
            (rollout.terminated | rollout.truncated).take(rows, 1),
        )
