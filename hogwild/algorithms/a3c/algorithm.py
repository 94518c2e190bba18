"""One gradient from each rollout, through the fused kernels where the model allows."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import nn

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.algorithms.a3c.loss import a3c_gradient, barrier_term, loss_terms
from hogwild.algorithms.common.actors import AutogradActor, FusedActor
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
from hogwild.algorithms.rewards.mixture import build_mixture
from hogwild.engine.protocols import WorkerContext
from hogwild.fused import rounded
from hogwild.networks.distributions import Distribution


def build_model(context: BuildContext) -> nn.Module:
    return build_actor_critic(context, context.get(A3CConfig))


class A3C(OnPolicyAlgorithm):
    settings: A3CConfig

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        self.mixture = build_mixture(context)
        self.bfloat16 = context.bfloat16 and rounded.is_faster()
        super().__init__(context, make_model, context.get(A3CConfig))

    def build_learner(
        self, model: nn.Module, actor: AutogradActor | FusedActor, context: WorkerContext
    ) -> "A3CLearner":
        extra = self.extra_losses(model, context.telemetry, scale=self.settings.rollout_steps)
        return A3CLearner(
            self.settings, model, actor, self.distribution, context, extra=extra, mask=self.spaces.mask
        )


@dataclass(frozen=True)
class A3CLearner:
    """The actor has kept its forward pass from acting, so learning is only a backward pass."""

    settings: A3CConfig
    model: nn.Module
    actor: AutogradActor | FusedActor
    distribution: Distribution
    context: WorkerContext
    _: KW_ONLY
    extra: ExtraLosses | None = None
    mask: str | None = None

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
        if not rollout.valid.any():
            return
        with self.context.telemetry.stage("backward pass"):
            advantage, targets = estimate_advantages(rollout, self.actor, self.settings, self.context)
            sums = self._backward(rollout, advantage, targets)
        settings, means = self.settings, [term / len(rollout.valid) for term in sums]
        record_losses(
            self.context.telemetry,
            means,
            value_weight=settings.value_weight,
            entropy_weight=settings.entropy_weight,
            extra=self.extra,
        )
        yield GROUP

    def _backward(
        self, rollout: RolloutBuffer, advantage: np.ndarray, targets: np.ndarray
    ) -> tuple[float, ...]:
        """Leave the loss's gradient in the model, and return its three terms, each summed over time."""
        value_weight, entropy_weight = self.settings.value_weight, self.settings.entropy_weight
        rows = np.arange(rollout.valid.shape[1])
        if isinstance(self.actor, FusedActor):
            network = self.actor.network
            sums = a3c_gradient(
                self.actor.distribution,
                network.outputs,
                rollout.choices,
                advantage,
                targets,
                rollout.valid,
                (value_weight, entropy_weight, self.settings.barrier_weight),
                network.d_outputs,
            )
            d_hidden = self.extra.backward_into(network, rollout, rows) if self.extra else None
            network.backward(rollout.terminated | rollout.truncated, d_hidden)
            return sums
        outputs, values = self.actor.graph()  # the same, through autograd
        log_prob, entropy = self.distribution.score(outputs, torch.from_numpy(rollout.choices))
        terms = loss_terms(
            log_prob, entropy, values, *map(torch.from_numpy, (advantage, targets, rollout.valid))
        )
        if barrier_weight := self.settings.barrier_weight:
            barrier = barrier_term(outputs, torch.from_numpy(rollout.valid))
            terms = terms._replace(policy=terms.policy + barrier_weight * barrier)
        total = terms.policy + value_weight * terms.value - entropy_weight * terms.entropy
        if self.extra:  # the acting pass has not kept its hidden states
            again = unroll(self.model, Sequences.of(rollout, self.actor.first_state(), rows), self.mask)
            total = total + self.extra.total(rollout, rows, *again)
        total.backward()
        return tuple(term.item() for term in terms)
