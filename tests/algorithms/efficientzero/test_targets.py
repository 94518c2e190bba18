"""Targets and transforms against examples worked by hand."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from hogwild.algorithms.common.replay.buffer import ReplayBatch
from hogwild.algorithms.efficientzero.algorithm import augmented
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.loss import (
    PLAYED_AT,
    POLICY,
    make_targets,
    softened,
    td_horizons,
    value_prefixes,
)
from hogwild.algorithms.efficientzero.networks import Support, squashed, unsquashed
from hogwild.config.migration import migrated
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten

SETTINGS = EfficientZeroConfig(
    target_temperature=1, gamma=0.5, unroll_steps=2, td_steps=2, correction=False, correction_age=100
)
STORED, SEARCHED = [0.5, 0.5], [0.25, 0.75]


class Target:
    """The state at position p is worth 100 p, or twice that after a search."""

    prefix_steps, passes = 5, SimpleNamespace(encode=lambda observation: observation["x"])

    def values(self, latent):
        return 100 * latent

    def plan(self, observation, latent, random):
        return SimpleNamespace(values=200 * latent, policy=np.tile(SEARCHED, (len(latent), 1)))


def targets_of(length, *, terminal=False, age=0, copies=1, **changes):
    """For windows with the rewards 1, 2, 4 and 8, cut to `length`."""

    def batch(values):
        return np.stack([np.array(values)] * copies, 1)

    real = batch(np.arange(4) < length)
    sample = ReplayBatch(
        observations={"x": batch(np.minimum(range(5), length - terminal))},
        rewards=batch([1, 2, 4, 8]) * real,
        extras={POLICY: batch([STORED] * 4), PLAYED_AT: batch([1000 - age] * 4)},
        real=real,
        terminal=np.full(copies, terminal),
        weights=np.ones(copies),
        **dict.fromkeys(("actions", "indices", "serials")),
    )
    settings = dataclasses.replace(SETTINGS, **changes)
    return make_targets(sample, Target(), settings, 1000, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("given", "values", "known"),
    [
        ({"length": 4}, [2 + 50, 4 + 75, 8 + 100], 3),
        ({"length": 4, "search_values": True}, [2 + 100, 4 + 150, 8 + 200], 3),
        ({"length": 4, "age": 150, "correction": True}, [1 + 50, 2 + 100, 4 + 150], 3),
        ({"length": 4, "age": 150}, [2 + 50, 4 + 75, 8 + 100], 3),
        ({"length": 3, "terminal": True}, [2 + 50, 4, 4], 3),
        ({"length": 1, "terminal": True}, [1, 0, 0], 3),
        ({"length": 2}, [2 + 50, 2 + 100], 2),
    ],
    ids=["whole", "searched", "corrected", "uncorrected", "terminated", "terminated at once", "time limit"],
)
def test_values_bootstrap_unless_the_episode_terminated(given, values, known):
    targets = targets_of(**given)
    assert targets.known[:, 0].tolist() == [step < known for step in range(3)]
    assert targets.values[targets.known].tolist() == values


def test_after_a_termination_there_is_no_policy_and_no_more_reward():
    targets = targets_of(1, terminal=True)
    assert targets.policies[:, 0].tolist() == [SEARCHED, [0, 0], [0, 0]]
    assert targets.prefixes[:, 0].tolist() == [1, 1]


@pytest.mark.parametrize("share", [0, 0.75, 1])
def test_a_share_of_the_windows_is_reanalysed(share):
    windows = targets_of(4, copies=8, reanalyse_share=share).policies.swapaxes(0, 1).tolist()
    assert (windows.count([SEARCHED] * 3), windows.count([STORED] * 3)) == (8 * share, 8 - 8 * share)


def test_policy_targets_are_softened():
    policies = targets_of(1, terminal=True, target_temperature=2).policies[:, 0]
    assert policies == pytest.approx(np.array([[1, 3**0.5], [0, 0], [0, 0]]) / (1 + 3**0.5))


def test_a_few_searches_can_undo_any_number_of_earlier_ones():
    def rounds_to_change_its_mind(temperature):
        settings, policy = EfficientZeroConfig(), np.full(2, 0.5)
        push = np.exp([55 * settings.value_scale, 0])  # the most that a search of two actions adds
        for _ in range(200):
            policy = softened(policy * push, temperature)
        for rounds in range(1, 999):
            policy = softened(policy * push[::-1], temperature)
            if policy[1] > 0.51:
                return rounds

    assert rounds_to_change_its_mind(1) > 200
    assert rounds_to_change_its_mind(EfficientZeroConfig().target_temperature) == 2


def test_only_new_gumbel_runs_without_a_goal_soften_their_targets():
    def temperature(settings):
        return resolve(flatten(settings)).values["efficientzero.target_temperature"]

    cartpole = {"task": "CartPole-v1", "algo": "efficientzero"}
    others = (
        migrated(cartpole, 1),
        cartpole | {"task": "pointnav"},
        cartpole | {"efficientzero.search": "puct"},
    )
    assert temperature(cartpole) > 1 and {*map(temperature, others)} == {1}


def test_prefixes_start_again_every_five_steps():
    rewards = np.array([[1, 0, 2, 0, 1, 3]]).T
    assert value_prefixes(rewards, 5).ravel().tolist() == [1, 1, 3, 3, 4, 3]
    assert (value_prefixes(rewards, 1) == rewards).all()


def test_older_steps_get_fewer_real_rewards():
    assert td_horizons(np.array([0, 29_999, 65_000, 10**6]), 5, 30_000).tolist() == [5, 5, 3, 1]


def test_three_is_shared_between_the_bins_of_one_and_two():
    assert squashed(3.0) == pytest.approx(1.003)
    shares = Support(300, 601).two_hot(np.array([3.0, -3.0, 1e9]))
    assert shares[0, 301:303] == pytest.approx([0.997, 0.003], abs=1e-5)
    assert shares[1] == pytest.approx(shares[0, ::-1]) and shares[2, -1] == 1


def test_values_come_back_from_their_bins():
    support, values = Support(20, 41), np.float32([-400, -2.5, 0, 0.01, 3, 99])
    assert unsquashed(squashed(values)) == pytest.approx(values, rel=1e-5)
    logits = np.log(support.two_hot(values) + np.float32(1e-20))
    assert support.values(logits) == pytest.approx(values, rel=1e-4, abs=1e-5)


def test_the_temperature_falls_at_a_half_and_three_quarters():
    assert [SETTINGS.temperature_at(done) for done in (0, 0.49, 0.5, 0.75, 1.1)] == [1, 1, 0.5, 0.25, 0.25]


def test_stacked_frames_shift_together_by_up_to_four_pixels_and_change_brightness():
    images = np.zeros((100, 2, 96, 96, 3), np.uint8)
    images[:, :, 48, 48] = 200
    changed = augmented(images, np.random.default_rng(0))
    assert (changed[:, 0] == changed[:, 1]).all()
    _, rows, columns = changed[:, 0, ..., 0].nonzero()
    assert set(rows) == set(columns) == set(range(44, 53)) and len(rows) == 100
    assert 180 <= changed[changed > 0].min() < 190 < 210 < changed.max() <= 220
