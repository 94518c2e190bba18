"""What the networks should have predicted along each window of the replay."""

from typing import NamedTuple

import numpy as np

from hogwild.algorithms.common.replay.buffer import Sample
from hogwild.algorithms.efficientzero.networks.searcher import Searcher
from hogwild.algorithms.efficientzero.settings import Settings

POLICY, BORN = "policy", "born"  # the replay's extra columns: the search's result, and the run's step count


class Targets(NamedTuple):
    """For K imagined steps. After an episode terminates, rewards and values are known to be zero."""

    policies: np.ndarray  # [K + 1, B, A]; zeros where no action was taken
    values: np.ndarray  # [K + 1, B]
    prefixes: np.ndarray  # [K, B]
    known: np.ndarray  # [K + 1, B]: false from a time limit or the write head on
    horizons: np.ndarray  # [B]: real rewards in each value


def make_targets(
    sample: Sample, target: Searcher, settings: Settings, env_steps: int, random: np.random.Generator
) -> Targets:
    """`sample` has unroll_steps + td_steps steps, and the observations at all of its positions."""
    steps, batch = settings.unroll_steps, len(sample.weights)
    real, lengths = sample.real[: steps + 1], sample.real.sum(0)

    def encode(positions: np.ndarray, windows: np.ndarray) -> np.ndarray:
        return target.passes.encode(
            {name: seen[positions, windows] for name, seen in sample.observations.items()}
        )

    horizons = td_horizons(env_steps - sample.extras[BORN][0], settings.td_steps, settings.correction_age)
    ends = np.minimum(np.arange(steps + 1)[:, None] + horizons, lengths)
    bootstraps, open_ended = np.zeros(ends.shape, np.float32), real & ~(sample.terminal & (ends == lengths))
    if open_ended.any():
        latent = encode(ends[open_ended], open_ended.nonzero()[1])
        bootstraps[open_ended] = (
            target.plan(latent, random).values if settings.search_values else target.values(latent)
        )

    policies = sample.extras[POLICY][: steps + 1] * real[..., None]
    # Not the first of the batch: the replay draws it in order of place.
    renewed = real & (random.permutation(batch) < round(settings.reanalyse_share * batch))
    if renewed.any():
        policies[renewed] = target.plan(encode(*renewed.nonzero()), random).policy

    values = value_targets(sample.rewards, ends, bootstraps, settings.gamma)
    prefixes = value_prefixes(sample.rewards[:steps], target.prefix_steps)
    return Targets(policies, values, prefixes, real | sample.terminal, horizons)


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
