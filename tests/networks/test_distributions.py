import numpy as np
import pytest
import torch
from gymnasium import spaces

from hogwild.networks.distributions import distribution_for
from hogwild.networks.spaces import Spaces

EVEN_NOISE = (np.arange(1000)[:, None] + 0.5) / 1000


def test_categorical_samples_in_proportion():
    distribution = distribution_for(spaces.Discrete(4, start=10))
    logits = np.tile(np.log([0.1, 1e-30, 0.6, 0.3]) + 500, (1000, 1))
    actions = distribution.to_action(distribution.choose(logits, EVEN_NOISE))
    assert np.bincount(actions - 10).tolist() == [100, 0, 600, 300]
    assert distribution.to_action(distribution.choose(logits[:1], None)).tolist() == [12]


def test_independent_parts_add_their_log_probabilities_and_entropies():
    distribution = distribution_for(spaces.MultiDiscrete([2, 4]))
    log_prob, entropy = distribution.score(torch.zeros(1, 6), torch.tensor([[1, 3]]))
    assert (log_prob.item(), entropy.item()) == pytest.approx((-np.log(8), np.log(8)))


def test_gaussian_samples_are_scaled_to_the_bounds_and_clipped():
    distribution = distribution_for(spaces.Box(2, 6, (1,)))
    choices = distribution.choose(np.tile([0.5, np.log(0.25)], (1000, 1)), EVEN_NOISE)
    assert (choices.mean(), choices.std()) == pytest.approx((0.5, 0.25), abs=1e-3)
    assert distribution.to_action(np.array([[-1.0], [0.5], [9.0]])).ravel().tolist() == [2, 5, 6]
    assert distribution_for(spaces.Box(-np.inf, np.inf, (1,))).to_action(np.array([[9.0]])).item() == 9


@pytest.mark.parametrize(
    "action",
    [
        spaces.Discrete(3, start=1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-1, np.inf, (2,)),
    ],
    ids=str,
)
def test_spaces_survive_a_checkpoint(action):
    seen = spaces.Dict({"a": spaces.Box(0, 255, (9, 9), np.uint8), "b": spaces.Tuple([spaces.Discrete(5)])})
    restored = Spaces.from_description(Spaces.of(seen, action).describe())
    assert restored.action == action
    assert restored.shapes == {"a": (9, 9), "b/0": (5,)} and restored.observation["a"].dtype == np.uint8
