"""Several epochs of minibatches from each rollout, while other workers move the same weights.

The ratio is always taken against the policy that acted. So the clip and the KL limit bound the movement
of all the workers together, and a worker adds nothing where the others have already gone far enough.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import Actor, AutogradActor, FusedActor, as_tensors
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.on_policy import GROUP, OnPolicyAlgorithm, estimate_advantages, record_losses
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.algorithms.ppo.config import PPOConfig
from hogwild.algorithms.ppo.loss import PPOBatch, PPOCoefficients, PPOLossTerms, clipped_loss, ppo_gradient
from hogwild.algorithms.rewards.mixture import build_mixture
from hogwild.engine.protocols import WorkerContext
from hogwild.fused.network import FusedNetwork
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.distributions import Distribution

LEAST_DEVIATION = 1e-6


class PPO(OnPolicyAlgorithm):
    settings: PPOConfig
    keeps_graph = False

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        self.mixture = build_mixture(context)
        super().__init__(context, make_model, context.get(PPOConfig))

    def build_learner(
        self, model: nn.Module, actor: AutogradActor | FusedActor, context: WorkerContext
    ) -> "PPOLearner":
        passes = PPOFusedPass(model) if self.fuses(model) else PPOAutogradPass(model, self.distribution)
        random = np.random.default_rng(context.seeds.spawn(1)[0])
        return PPOLearner(self.settings, actor, passes, self.distribution, random, context.telemetry)


@dataclass(frozen=True)
class PPOLearner:
    settings: PPOConfig
    actor: Actor
    passes: "PPOAutogradPass | PPOFusedPass"
    distribution: Distribution
    random: np.random.Generator
    telemetry: Telemetry

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
        rows = np.flatnonzero(rollout.valid.any(0))
        if not len(rows):
            return
        settings, stage = self.settings, self.telemetry.stage
        with stage("backward pass"):
            batch, coefficients = self._prepare(rollout)
        minibatches, updates = min(settings.minibatches, len(rows)), 0
        for chosen in self._shuffled(rows, minibatches):
            with stage("forward pass"):
                part = PPOBatch(*(array.take(chosen, 1) for array in batch))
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

    def _prepare(self, rollout: RolloutBuffer) -> tuple[PPOBatch, PPOCoefficients]:
        settings = self.settings
        advantage, targets = estimate_advantages(rollout, self.actor, settings, self.telemetry)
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

    def _sequences(self, rollout: RolloutBuffer, rows: np.ndarray) -> "Sequences":
        return Sequences(
            {name: array[:-1].take(rows, 1) for name, array in rollout.observations.items()},
            self.actor.first_state()[rows],
            (rollout.terminated | rollout.truncated).take(rows, 1),
        )


class Sequences(NamedTuple):
    """Whole rollouts of some environments."""

    observations: Arrays  # [T, B, ...]
    first_state: np.ndarray  # [B, state_size]
    ended: np.ndarray  # [T, B]: the memory is cleared after these steps


class PPOAutogradPass:
    """Runs a minibatch's sequences through any model again, and takes the loss's gradient."""

    def __init__(self, model: nn.Module, distribution: Distribution) -> None:
        self._model, self._distribution = model, distribution

    def forward(self, sequences: Sequences, batch: PPOBatch, coefficients: PPOCoefficients) -> PPOLossTerms:
        outputs, values = unroll(self._model, sequences)
        log_prob, entropy = self._distribution.score(outputs, torch.from_numpy(batch.choices))
        self._loss, terms = clipped_loss(log_prob, entropy, values, batch, coefficients)
        return terms

    def backward(self) -> None:
        self._loss.backward()


class PPOFusedPass:
    """The same through the compiled kernels."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._networks: dict[tuple[int, ...], FusedNetwork] = {}  # minibatches may differ by one row

    def forward(self, sequences: Sequences, batch: PPOBatch, coefficients: PPOCoefficients) -> PPOLossTerms:
        steps, rows = shape = sequences.ended.shape
        if shape not in self._networks:
            self._networks[shape] = FusedNetwork(self._model, steps, rows)
        network, self._ended = self._networks[shape], sequences.ended
        network.load_weights()
        network.states_before[0] = sequences.first_state
        for t in range(steps):
            if t:
                network.carry_state(t - 1, t, sequences.ended[t - 1])
            network.step(t, {name: array[t] for name, array in sequences.observations.items()}, rows)
        return PPOLossTerms(
            *ppo_gradient(network.outputs, network.actions, batch, coefficients, network.d_outputs)
        )

    def backward(self) -> None:
        self._networks[self._ended.shape].backward(self._ended)


def unroll(model: nn.Module, sequences: Sequences) -> tuple[Tensor, Tensor]:
    """[T, B, size] outputs and [T, B] values. What needs no memory takes all the steps at once."""
    observations, state = as_tensors(sequences.observations), torch.from_numpy(sequences.first_state)
    ended, shape = torch.from_numpy(sequences.ended).unsqueeze(2), sequences.ended.shape
    together = {name: tensor.flatten(0, 1) for name, tensor in observations.items()}
    if not state.numel():
        outputs, values, _ = model(together, state.new_zeros(ended.numel(), 0))
    elif type(model) is RecurrentActorCritic:
        hidden = _run_cell(model.core, model.encoder(model.features(together)), state, ended)
        outputs, values = model.heads(hidden, hidden)
    else:
        steps = []
        for t, forget in enumerate(ended):
            *results, state = model({name: tensor[t] for name, tensor in observations.items()}, state)
            steps.append(results)
            state = state.masked_fill(forget, 0)
        outputs, values = map(torch.cat, zip(*steps, strict=True))
    return outputs.unflatten(0, shape), values.unflatten(0, shape)


def _run_cell(core: nn.Module, encoded: Tensor, state: Tensor, ended: Tensor) -> Tensor:
    """A GRU or LSTM cell's [T × B, memory] outputs for [T × B, width] inputs."""
    lstm, hidden = isinstance(core, nn.LSTMCell), []
    parts: Sequence[Tensor] = state.chunk(2, 1) if lstm else [state]
    for step, forget in zip(encoded.split(len(state)), ended, strict=True):
        parts = core(step, tuple(parts)) if lstm else [core(step, parts[0])]
        hidden.append(parts[0])
        if forget.any():
            parts = [part.masked_fill(forget, 0) for part in parts]
    return torch.cat(hidden)
