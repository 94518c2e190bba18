"""Fused passes against autograd, the loss against its definition, and search against unroll."""

import copy

import numpy as np
import pytest
import torch

from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.fused import FusedPasses
from hogwild.algorithms.efficientzero.loss import UnrollTargets, efficientzero_loss
from hogwild.algorithms.efficientzero.model import Planning, Searcher
from hogwild.algorithms.efficientzero.networks import MlpNetworks, ResNetworks, Support
from hogwild.algorithms.efficientzero.passes import AutogradPasses, Unrolled, UnrollInputs
from hogwild.algorithms.efficientzero.search import Gumbel
from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import FlatFeatures, MixedFeatures

STEPS, BATCH, ACTIONS, SUPPORT = 5, 7, 3, Support(4, 9)
SETTINGS = EfficientZeroConfig(bins=SUPPORT.bins, latent=32, projector=(20, 24))
SIZES = ACTIONS, SETTINGS, NetworkConfig(widths=(24, 40), memory=16)
WEIGHTS = {"value_weight": 0.25, "consistency_weight": 2.0}


def networks_for(shape):
    torch.manual_seed(0)
    features = FlatFeatures({"x": shape}) if len(shape) == 1 else MixedFeatures({"x": shape}, {})
    networks = MlpNetworks(features, *SIZES)
    for head in (networks.prediction, networks.prefix.head):
        torch.nn.init.normal_(head[-1].weight, std=0.5)
    return networks


def random_batch(shape, compared_share=0.7, seed=0):
    random = np.random.default_rng(seed)
    compared, known = random.random((STEPS, BATCH)) < compared_share, random.random((STEPS + 1, BATCH)) < 0.8
    first, results = ({"x": random.random((n, *shape), np.float32)} for n in (BATCH, compared.sum()))
    policies = np.float32(random.dirichlet([1] * ACTIONS, known.shape) * known[..., None])
    values, prefixes = (5 * random.standard_normal((n, BATCH), np.float32) for n in (STEPS + 1, STEPS))
    inputs = UnrollInputs(first, random.integers(ACTIONS, size=(STEPS, BATCH)), compared, results)
    return inputs, UnrollTargets(policies, values, prefixes, known, None), random.random(BATCH, np.float32)


def learn(passes, prefix_steps, inputs, targets, weights):
    unrolled = passes.unroll(inputs, prefix_steps)
    losses, gradients = efficientzero_loss(unrolled, targets, inputs.compared, weights, SUPPORT, **WEIGHTS)
    passes.backward(gradients)
    return losses


@pytest.mark.parametrize(
    ("shape", "prefix_steps", "compared_share"),
    [((5,), 5, 0.7), ((5,), 2, 1), ((5,), 1, 0), ((2, 9, 9), 5, 0.7)],
)
def test_fused_losses_and_gradients_match_autograd(shape, prefix_steps, compared_share):
    slow = networks_for(shape)
    fast = copy.deepcopy(slow)
    fused = FusedPasses(fast)
    learn(fused, prefix_steps, *random_batch(shape, seed=1))  # nothing of it may stay in the buffers
    fast.zero_grad()
    given = random_batch(shape, compared_share)
    expected = learn(AutogradPasses(slow), prefix_steps, *given)
    for ours, theirs in zip(learn(fused, prefix_steps, *given), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
    for (name, ours), theirs in zip(fast.named_parameters(), slow.parameters(), strict=True):
        wanted = torch.zeros_like(ours) if theirs.grad is None else theirs.grad
        np.testing.assert_allclose(ours.grad, wanted, atol=3e-5, rtol=1e-3, err_msg=name)


def test_the_loss_and_its_gradient_match_the_definition():
    inputs, targets, weights = random_batch((5,))
    torch.manual_seed(0)
    shapes = [
        ((STEPS + 1) * BATCH, SUPPORT.bins + ACTIONS),
        (STEPS * BATCH, SUPPORT.bins),
        inputs.compared.sum(),
    ]
    outputs = predictions, prefixes, cosines = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def entropy(logits, wanted):
        return -(logits.log_softmax(1).view(wanted.shape) * torch.from_numpy(wanted)).sum((0, 2))

    known = targets.known[..., None]
    total = (
        entropy(predictions[:, SUPPORT.bins :], targets.policies)
        + 0.25 * entropy(predictions[:, : SUPPORT.bins], SUPPORT.two_hot(targets.values) * known)
        + entropy(prefixes, SUPPORT.two_hot(targets.prefixes) * known[:-1])
        - 2 * torch.zeros(STEPS, BATCH).masked_scatter(torch.from_numpy(inputs.compared), cosines).sum(0)
    )
    ((total * torch.from_numpy(weights)).mean() / STEPS).backward()
    unrolled = Unrolled(*(output.detach().numpy() for output in outputs))
    losses, gradients = efficientzero_loss(unrolled, targets, inputs.compared, weights, SUPPORT, **WEIGHTS)
    np.testing.assert_allclose(losses.total, total.detach(), atol=1e-4)
    for ours, theirs in zip(gradients, outputs, strict=True):
        np.testing.assert_allclose(ours, theirs.grad, atol=1e-6)


def searcher_for(networks, *, fused, prefix_steps=5):
    settings = {"planner": Gumbel(simulations=12, discount=0.9), "support": SUPPORT, "distribution": None}
    return Searcher(networks, Planning(prefix_steps=prefix_steps, fused=fused, **settings))


def test_fused_searches_match_torch():
    networks = networks_for((5,))
    fast, slow = (searcher_for(networks, fused=fused, prefix_steps=2) for fused in (True, False))
    assert isinstance(fast.passes, FusedPasses)
    for roots in (3, 530, 50):
        seen = {"x": np.random.default_rng(roots).random((roots, 5), np.float32)}
        ours, theirs = (one.plan(seen, one.passes.encode(seen), None) for one in (fast, slow))
        alike = np.abs(ours.policy - theirs.policy).max(1) + np.abs(ours.values - theirs.values) < 1e-3
        assert alike.mean() > 0.98  # rounding can tip a near tie


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("prefix_steps", [1, 2, 5])
def test_the_search_sees_the_rewards_and_values_that_training_does(fused, prefix_steps):
    searcher, inputs = (
        searcher_for(networks_for((5,)), fused=fused, prefix_steps=prefix_steps),
        random_batch((5,))[0],
    )
    unrolled = searcher.passes.unroll(inputs, prefix_steps)
    values, prefixes = (SUPPORT.values(logits).reshape(-1, BATCH) for logits in unrolled[:2])
    model = searcher.imagination.begin(searcher.passes.encode(inputs.observation), STEPS)
    for step, actions in enumerate(inputs.actions):
        outcome = model(step + 1, np.full(BATCH, step), actions)
        earlier = prefixes[step - 1] if step % prefix_steps else 0
        np.testing.assert_allclose(outcome.rewards, prefixes[step] - earlier, atol=1e-4)
        np.testing.assert_allclose(outcome.values, values[step + 1], atol=1e-4)
    assert np.abs(prefixes).mean() > 0.1


@pytest.mark.parametrize(
    ("shape", "state"),
    [
        ((12, 96, 96), (6, 6)),
        ((4, 96, 96, 3), (6, 6)),
        ((4, 84, 84), (6, 6)),
        ((10, 10, 4), (10, 10)),
        ((20, 12), (10, 6)),
    ],
)
def test_the_resnet_shrinks_any_image_to_a_small_state(shape, state):
    searcher = searcher_for(ResNetworks("x", shape, *SIZES), fused=True)
    latent = searcher.passes.encode({"x": np.zeros((2, *shape), np.uint8)})
    assert latent.shape == (2, SETTINGS.latent * state[0] * state[1])
    outcome = searcher.imagination.begin(latent, 1)(1, np.array([0, 0]), np.array([0, 2]))
    assert [part.shape for part in outcome] == [(2,), (2,), (2, ACTIONS)]
