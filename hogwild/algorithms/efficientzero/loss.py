"""What the networks should have predicted along each window of the replay, and the loss against that.

The loss's gradient is written by hand, so that the fused passes and autograd share it.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.algorithms.common.replay.buffer import ReplayBatch
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.model import Searcher
from hogwild.algorithms.efficientzero.networks import Support
from hogwild.algorithms.efficientzero.passes import Unrolled
from hogwild.engine.protocols import Observation
from hogwild_envs.jit import FAST_MATH, kernel

# The replay's extra columns: the search's policy, and the run's step count when the step was played.
POLICY, PLAYED_AT = "policy", "born"


class UnrollTargets(NamedTuple):
    """For K imagined steps. After an episode terminates, rewards and values are known to be zero."""

    policies: np.ndarray  # [K + 1, B, A]; zeros where no action was taken
    values: np.ndarray  # [K + 1, B]
    prefixes: np.ndarray  # [K, B]
    known: np.ndarray  # [K + 1, B]: false from a time limit or the write head on
    horizons: np.ndarray  # [B]: real rewards in each value


def make_targets(
    sample: ReplayBatch,
    target: Searcher,
    settings: EfficientZeroConfig,
    env_steps: int,
    random: np.random.Generator,
) -> UnrollTargets:
    """`sample` has unroll_steps + td_steps steps, and the observations at all of its positions."""
    steps, batch = settings.unroll_steps, len(sample.weights)
    real, lengths = sample.real[: steps + 1], sample.real.sum(0)

    def encode(positions: np.ndarray, windows: np.ndarray) -> tuple[Observation, np.ndarray]:
        observation = {name: seen[positions, windows] for name, seen in sample.observations.items()}
        return observation, target.passes.encode(observation)

    ages = env_steps - sample.extras[PLAYED_AT][0]
    horizons = td_horizons(ages, settings.td_steps, settings.correction_age if settings.correction else None)
    ends = np.minimum(np.arange(steps + 1)[:, None] + horizons, lengths)
    bootstraps, open_ended = np.zeros(ends.shape, np.float32), real & ~(sample.terminal & (ends == lengths))
    if open_ended.any():
        observation, latent = encode(ends[open_ended], open_ended.nonzero()[1])
        bootstraps[open_ended] = (
            target.plan(observation, latent, random).values
            if settings.search_values
            else target.values(latent)
        )

    policies = sample.extras[POLICY][: steps + 1] * real[..., None]
    # Not the first of the batch: the replay draws it in order of place.
    reanalysed = real & (random.permutation(batch) < round(settings.reanalyse_share * batch))
    if reanalysed.any():
        policies[reanalysed] = target.plan(*encode(*reanalysed.nonzero()), random).policy
    policies[real] = softened(policies[real], settings.target_temperature)

    values = value_targets(sample.rewards, ends, bootstraps, settings.gamma)
    prefixes = value_prefixes(sample.rewards[:steps], target.prefix_steps)
    return UnrollTargets(policies, values, prefixes, real | sample.terminal, horizons)


def softened(policies: np.ndarray, temperature: float) -> np.ndarray:
    """A search starts from the priors, so plain targets add up every past verdict until none can undo it."""
    powers = policies ** (1 / temperature)
    return powers / powers.sum(-1, keepdims=True)


def td_horizons(ages: np.ndarray, td_steps: int, correction_age: int | None) -> np.ndarray:
    """The off-policy correction: an older policy's rewards are trusted for fewer steps."""
    lost = ages // correction_age if correction_age else np.zeros_like(ages)
    return (td_steps - lost).clip(1, td_steps)


def value_targets(rewards: np.ndarray, ends: np.ndarray, bootstraps: np.ndarray, gamma: float) -> np.ndarray:
    """[P, B]: from each position, the discounted [T, B] rewards before its end, and the bootstrap there."""
    positions, times = np.arange(len(ends))[:, None], np.arange(len(rewards))
    discounts = np.triu(gamma ** np.maximum(times - positions, 0))
    summed = np.einsum("pt,ptb->pb", discounts, rewards * (times[:, None] < ends[:, None]))
    return (summed + gamma ** np.maximum(ends - positions, 0) * bootstraps).astype(np.float32)


def value_prefixes(rewards: np.ndarray, prefix_steps: int) -> np.ndarray:
    """Running sums of [K, B] rewards, that start again every `prefix_steps`."""
    parts = np.split(rewards, range(prefix_steps, len(rewards), prefix_steps))
    return np.concatenate([part.cumsum(0) for part in parts])


class UnrollLosses(NamedTuple):
    """Before any weight. The first two are [K + 1, B], the next two [K, B], and the total is [B]."""

    policy: np.ndarray
    value: np.ndarray
    value_prefix: np.ndarray
    consistency: np.ndarray
    total: np.ndarray


def efficientzero_loss(
    unrolled: Unrolled,
    targets: UnrollTargets,
    compared: np.ndarray,
    weights: np.ndarray,
    support: Support,
    *,
    value_weight: float,
    consistency_weight: float,
) -> tuple[UnrollLosses, Unrolled]:
    """The losses, and the gradient of mean(weights × total) / K.

    total = Σ policy + value_weight · value + value prefix − consistency_weight · cosine, over the steps.
    """
    steps, batch = targets.prefixes.shape
    scale = (weights / (batch * steps)).astype(np.float32)
    gradients = Unrolled(
        np.zeros_like(unrolled.predictions),
        np.zeros_like(unrolled.prefixes),
        -consistency_weight * scale[compared.nonzero()[1]],
    )
    values = support.two_hot(targets.values) * targets.known[..., None]
    prefixes = support.two_hot(targets.prefixes) * targets.known[:-1, :, None]
    value = _cross_entropy(unrolled.predictions, 0, values, value_weight * scale, gradients.predictions)
    policy = _cross_entropy(
        unrolled.predictions, support.bins, targets.policies, scale, gradients.predictions
    )
    prefix = _cross_entropy(unrolled.prefixes, 0, prefixes, scale, gradients.prefixes)
    consistency = np.zeros_like(prefix)
    consistency[compared] = -unrolled.cosines
    total = (policy + value_weight * value).sum(0) + (prefix + consistency_weight * consistency).sum(0)
    return UnrollLosses(policy, value, prefix, consistency, total), gradients


@kernel(fastmath=FAST_MATH)
def _cross_entropy(
    logits: np.ndarray, first: int, targets: np.ndarray, scale: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """[T, B], of [T, B, C] targets and the C columns of logits from `first` on. Zeros as a target mask it."""
    steps, batch, classes = targets.shape
    losses = np.empty((steps, batch), np.float32)
    for step in range(steps):
        for window in range(batch):
            row, wanted = step * batch + window, targets[step, window]
            given, slope = logits[row, first:], gradient[row, first:]
            top, total, mass, matched = given[0], np.float32(0), np.float32(0), np.float32(0)
            for column in range(classes):
                top = max(top, given[column])
            for column in range(classes):
                slope[column] = math.exp(given[column] - top)
                total += slope[column]
                mass += wanted[column]
                matched += wanted[column] * (given[column] - top)
            losses[step, window] = mass * math.log(total) - matched
            for column in range(classes):
                slope[column] = scale[window] * (mass / total * slope[column] - wanted[column])
    return losses
