import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from hogwild.fused.distributions import FusedDistribution
from hogwild.networks.distributions import distribution_for
from hogwild.networks.masks import ILLEGAL

ROWS = 300


@pytest.mark.parametrize(
    "space",
    [Discrete(1), Discrete(20), MultiDiscrete([[2, 5], [1, 3]]), MultiBinary(4), Box(-1, 2, (2, 3))],
    ids=str,
)
def test_choices_scores_and_gradients_match_the_plain_distribution(space):
    plain, random = distribution_for(space), np.random.default_rng(0)
    fused = FusedDistribution(plain)
    outputs = random.normal(0, 3, (ROWS, plain.size + 2)).astype(np.float32)  # some deviations are clamped
    noise = random.random((ROWS, plain.noise_size))
    choices = np.zeros(noise.shape, plain.choice_type)
    fused.sample(fused.ends, outputs, fused.own_noise(noise), choices)
    np.testing.assert_allclose(choices, plain.choose(outputs[:, :-2], noise), atol=1e-5)

    tensor, pulls = (
        torch.tensor(outputs, requires_grad=True),
        random.normal(size=(2, ROWS)).astype(np.float32),
    )
    expected = torch.stack(plain.score(tensor[:, :-2], torch.from_numpy(choices)))
    (expected * torch.from_numpy(pulls)).sum().backward()
    scores, gradient = fused.score(outputs, choices), np.zeros_like(outputs)
    fused.backward(outputs, choices, scores, *pulls, gradient)
    np.testing.assert_allclose(scores[:2], expected.detach(), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(gradient, tensor.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("space", [MultiDiscrete([3, 4]), Box(-1, 1, (2,))], ids=str)
def test_outputs_that_are_nan_spoil_the_gradient_and_give_valid_actions(space):
    plain = distribution_for(space)
    fused, outputs = FusedDistribution(plain), np.full((1, plain.size), np.nan, np.float32)
    choices, gradient = np.zeros((1, 2), plain.choice_type), np.zeros_like(outputs)
    fused.sample(fused.ends, outputs, fused.own_noise(np.full((1, 2), 0.7)), choices)
    fused.backward(outputs, choices, fused.score(outputs, choices), *np.ones((2, 1), np.float32), gradient)
    assert plain.to_action(choices)[0] in space and np.isnan(gradient).all()


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_most_extreme_noise_chooses_no_illegal_action(noise):
    fused, choices = FusedDistribution(distribution_for(Discrete(40))), np.zeros((ROWS, 1), np.int64)
    outputs = np.random.default_rng(0).normal(size=(ROWS, 40)).astype(np.float32)
    outputs[:, [0, -1]] = ILLEGAL
    fused.sample(fused.ends, outputs, np.full((ROWS, 1), noise), choices)
    assert (choices == (38 if noise else 1)).all()
