"""The clipped loss against values worked by hand, and its compiled twin against autograd."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from hogwild.algorithms.ppo.loss import PPOBatch, PPOCoefficients, clipped_loss, ppo_gradient
from hogwild.fused.distributions import FusedDistribution
from hogwild.networks.distributions import Categorical


def one_step(ratio, advantage):
    zero, log_prob = np.zeros((1, 1), np.float32), torch.full((1, 1), math.log(ratio), requires_grad=True)
    batch = PPOBatch(zero[..., None], zero, zero + advantage, zero + 3, np.ones((1, 1), bool))
    loss, terms = clipped_loss(
        log_prob, torch.ones(1, 1), torch.ones(1, 1), batch, PPOCoefficients(0.2, 0.5, 0.1)
    )
    loss.backward()
    return loss.item(), terms, log_prob.grad.item()


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "gradient"),
    [
        (1.1, 2, 2.2, -2.2),
        (1.5, 2, 2.4, 0),  # a good action is likely enough already
        (0.5, 2, 1.0, -1.0),
        (0.5, -2, -1.6, 0),
        (1.5, -2, -3.0, 3.0),
        (50, -2, -6.0, 0),  # too far from what was tried to say anything
    ],
)
def test_the_ratio_is_clipped_only_where_it_has_gone_far_enough(ratio, advantage, objective, gradient):
    loss, terms, found = one_step(ratio, advantage)
    assert found == pytest.approx(gradient)
    assert loss == pytest.approx(-objective + 0.5 * 2 - 0.1, abs=1e-5)
    assert terms == pytest.approx(
        (-objective, 2, 1, ratio - 1 - math.log(ratio), int(ratio != 1.1)), abs=1e-4
    )


def test_an_enormous_ratio_leaves_the_gradient_finite():
    assert one_step(1e60, -1)[2] == one_step(1e60, 1)[2] == 0


@settings(max_examples=20)
@given(st.integers(1, 5), st.integers(1, 6), st.integers(2, 7))
def test_the_compiled_gradient_matches_autograd(steps, rows, actions):
    random = np.random.default_rng([steps, rows, actions])
    outputs = random.normal(size=(steps, rows, actions + 1)).astype(np.float32)
    choices = random.integers(actions, size=(steps, rows, 1))
    valid = random.random((steps, rows)) < 0.8
    valid[0, 0] = True
    tensor = torch.tensor(outputs, requires_grad=True)
    log_prob, entropy = Categorical(Discrete(actions)).score(tensor[..., :-1], torch.from_numpy(choices))
    drift, advantage, target = random.normal(size=(3, steps, rows)).astype(np.float32)
    batch = PPOBatch(choices, log_prob.detach().numpy() + drift, advantage, target, valid)
    coefficients = PPOCoefficients(0.3, 0.7, 0.2)

    loss, terms = clipped_loss(log_prob, entropy, tensor[..., -1], batch, coefficients)
    loss.backward()
    gradient = np.zeros_like(outputs)
    fused = FusedDistribution(Categorical(Discrete(actions)))
    assert ppo_gradient(fused, outputs, batch, coefficients, gradient) == pytest.approx(terms, abs=1e-4)
    np.testing.assert_allclose(gradient, tensor.grad, atol=1e-5)
    assert not gradient[~valid].any()
