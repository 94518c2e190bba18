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
from hogwild.algorithms.common.losses import ExtraLosses
from hogwild.algorithms.common.on_policy import (
    GROUP,
    OnPolicyAlgorithm,
    build_actor_critic,
    estimate_advantages,
    record_losses,
)
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.algorithms.common.unroll import Sequences, unroll
from hogwild.algorithms.ppo.config import PPOConfig
from hogwild.algorithms.ppo.loss import PPOBatch, PPOCoefficients, PPOLossTerms, clipped_loss, ppo_gradient
from hogwild.algorithms.rewards.mixture import build_mixture
from hogwild.engine.protocols import WorkerContext
from hogwild.fused.distributions import FusedDistribution
from hogwild.fused.network import FusedNetwork
from hogwild.networks.distributions import Distribution

LEAST_DEVIATION = 1e-6


def build_model(context: BuildContext) -> nn.Module:
    return build_actor_critic(context, context.get(PPOConfig))


class PPO(OnPolicyAlgorithm):
    settings: PPOConfig
    keeps_graph = False

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        self.mixture = build_mixture(context)
        super().__init__(context, make_model, context.get(PPOConfig))

    def build_learner(
        self, model: nn.Module, actor: AutogradActor | FusedActor, context: WorkerContext
    ) -> "PPOLearner":
        fuses, mask = isinstance(actor, FusedActor), self.spaces.mask
        passes = (PPOFusedPass if fuses else PPOAutogradPass)(model, self.distribution, mask)
        random = np.random.default_rng(context.seeds.spawn(1)[0])
        extra = self.extra_losses(model, context.telemetry)
        return PPOLearner(self.settings, actor, passes, self.distribution, random, context, extra)


@dataclass(frozen=True)
class PPOLearner:
    settings: PPOConfig
    actor: Actor
    passes: "PPOAutogradPass | PPOFusedPass"
    distribution: Distribution
    random: np.random.Generator
    context: WorkerContext
    extra: ExtraLosses | None = None

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
        rows = np.flatnonzero(rollout.valid.any(0))
        if not len(rows):
            return
        settings, telemetry, stage = self.settings, self.context.telemetry, self.context.telemetry.stage
        with stage("backward pass"):
            batch, coefficients = self._prepare(rollout)
        minibatches, updates = min(settings.minibatches, len(rows)), 0
        for chosen in self._shuffled(rows, minibatches):
            with stage("forward pass"):
                part = PPOBatch(*(array.take(chosen, 1) for array in batch))
                sequences = Sequences.of(rollout, self.actor.first_state(), chosen)
                terms = self.passes.forward(sequences, part, coefficients)
            telemetry.mean("kl", terms.kl)
            telemetry.mean("clip_fraction", terms.clip_fraction)
            # The first epoch always runs, or a slow worker's experience would never count.
            if updates >= minibatches and terms.kl > settings.max_kl:
                break
            with stage("backward pass"):
                self.passes.backward(self.extra, rollout, chosen)
            record_losses(
                telemetry,
                terms[:3],
                value_weight=coefficients.value,
                entropy_weight=coefficients.entropy,
                extra=self.extra,
            )
            updates += 1
            yield GROUP
        telemetry.mean("epochs", updates / minibatches)

    def _prepare(self, rollout: RolloutBuffer) -> tuple[PPOBatch, PPOCoefficients]:
        settings = self.settings
        advantage, targets = estimate_advantages(rollout, self.actor, settings, self.context)
        counted = advantage[rollout.valid]
        centre, deviation = (counted.mean(), float(counted.std())) if len(counted) > 1 else (0, 1.0)
        advantage = (advantage - centre) / np.float32(deviation + LEAST_DEVIATION)
        acted = map(torch.from_numpy, (self.actor.outputs(), rollout.choices))
        log_prob = self.distribution.score(*acted)[0].numpy()
        # Standardising has shrunk the policy's gradient; large returns must not let the critic's drown it.
        value_weight = settings.value_weight / max(1.0, deviation)
        return (
            PPOBatch(rollout.choices, log_prob, advantage, targets, rollout.valid),
            PPOCoefficients(settings.clip, value_weight, settings.entropy_weight),
        )

    def _shuffled(self, rows: np.ndarray, minibatches: int) -> Iterator[np.ndarray]:
        for _ in range(self.settings.epochs):
            yield from np.array_split(self.random.permutation(rows), minibatches)


class PPOAutogradPass:
    """Runs a minibatch's sequences through any model again, and takes the loss's gradient."""

    def __init__(self, model: nn.Module, distribution: Distribution, mask: str | None = None) -> None:
        self._model, self._distribution, self._mask = model, distribution, mask

    def forward(self, sequences: Sequences, batch: PPOBatch, coefficients: PPOCoefficients) -> PPOLossTerms:
        _, outputs, values = self._unrolled = unroll(self._model, sequences, self._mask)
        log_prob, entropy = self._distribution.score(outputs, torch.from_numpy(batch.choices))
        self._loss, terms = clipped_loss(log_prob, entropy, values, batch, coefficients)
        return terms

    def backward(self, extra: ExtraLosses | None, rollout: RolloutBuffer, rows: np.ndarray) -> None:
        (self._loss + extra.total(rollout, rows, *self._unrolled) if extra else self._loss).backward()


class PPOFusedPass:
    """The same through the compiled kernels."""

    def __init__(self, model: nn.Module, distribution: Distribution, mask: str | None = None) -> None:
        self._model, self._distribution, self._mask = model, FusedDistribution(distribution), mask
        self._networks: dict[tuple[int, ...], FusedNetwork] = {}  # minibatches may differ by one row

    def forward(self, sequences: Sequences, batch: PPOBatch, coefficients: PPOCoefficients) -> PPOLossTerms:
        steps, rows = shape = sequences.ended.shape
        if shape not in self._networks:
            self._networks[shape] = FusedNetwork(self._model, steps, rows, mask=self._mask)
        network, self._ended = self._networks[shape], sequences.ended
        network.load_weights()
        network.unroll(*sequences)
        return ppo_gradient(self._distribution, network.outputs, batch, coefficients, network.d_outputs)

    def backward(self, extra: ExtraLosses | None, rollout: RolloutBuffer, rows: np.ndarray) -> None:
        network = self._networks[self._ended.shape]
        network.backward(self._ended, extra.backward_into(network, rollout, rows) if extra else None)
