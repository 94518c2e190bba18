import copy

import numpy as np
import pytest
import torch

from hogwild.fused.autograd import fuse
from hogwild.networks.blocks import MLP, GRUCell, NoisyLinear, frozen
from hogwild.networks.navigation_features import NavigationFeatures
from hogwild_envs.sim.encodings import Encoding, EncodingKind


class TorchNoise:
    """The numbers that the plain layers draw."""

    def standard_normal(self, size, dtype):
        return torch.randn(size).numpy()


def twins(module):
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    fast = copy.deepcopy(module)
    fuse(fast, TorchNoise())
    return module, fast


def assert_same_passes(modules, run, *shapes):
    found = []
    for module in modules:
        torch.manual_seed(1)
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        result = run(module, *inputs)
        (result * torch.randn_like(result)).sum().backward()
        found.append([result, *(each.grad for each in [*inputs, *module.parameters()])])
    torch.testing.assert_close(*found, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("noise_scale", [None, 0.5])
@pytest.mark.parametrize(("widths", "outputs", "rows"), [((9,), 1, 1), ((17, 8, 33), 6, 5), ((32,), 1, 21)])
def test_a_fused_mlp_has_autograds_gradients(norm, noise_scale, widths, outputs, rows):
    torch.manual_seed(0)
    modules = twins(MLP(3, widths, outputs, norm=norm, noise_scale=noise_scale))
    assert_same_passes(modules, lambda mlp, x, y: mlp(x) * mlp(y[:, ::2]), (rows, 3), (rows, 6))


@pytest.mark.parametrize("size", [7, 32])
def test_a_fused_gru_has_autograds_gradients_with_and_without_a_state(size):
    torch.manual_seed(0)
    assert_same_passes(twins(GRUCell(3, size)), lambda cell, x, y: cell(y, cell(x)), (5, 3), (5, 3))


@pytest.mark.parametrize("module", [MLP(3, (8,), 2, norm=True), GRUCell(3, 7)], ids=["mlp", "gru"])
def test_frozen_parameters_pass_a_gradient_on_and_get_none(module):
    plain, fast = twins(module)
    x = torch.randn(4, 3, requires_grad=True)
    with frozen(list(fast.parameters())):
        total = fast(x).sum()
    total.backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(plain(x).sum(), x)[0])
    assert not any(parameter.grad.any() for parameter in fast.parameters())


def test_a_nan_is_not_hidden_from_the_engine():
    _, fast = twins(MLP(3, (8,), 2, norm=True))
    assert fast(torch.full((1, 3), np.nan)).isnan().all()


def test_noise_is_factorised_and_off_in_evaluation():
    layer = NoisyLinear(16, 5, scale=0.1)
    assert layer.weight.abs().max() <= 0.25 and (layer.weight_deviation == 0.025).all()
    basis = torch.cat([torch.zeros(1, 16), torch.eye(16)])
    noise = layer(basis) - layer.eval()(basis)
    assert torch.linalg.matrix_rank(noise, atol=1e-5) == 1
    assert torch.equal(layer(basis), torch.nn.functional.linear(basis, layer.weight, layer.bias))


def test_fused_navigation_features_equal_the_plain_ones_and_still_pass_a_gradient_on():
    torch.manual_seed(0)
    shapes = {"goal": (2,), "scan": (9,), "compass": (1,), "other": (2, 3)}
    kinds = {"goal": EncodingKind.GOAL, "scan": EncodingKind.RANGES, "compass": EncodingKind.ANGLES}
    plain, fast = twins(NavigationFeatures(shapes, {name: Encoding(kinds[name], 0.2) for name in kinds}))
    observation = {name: torch.rand(5, 2, *shape)[:, 0] for name, shape in shapes.items()}
    assert fast.fused
    torch.testing.assert_close(fast(observation), plain(observation))

    observation["other"].requires_grad_()
    fast(observation).sum().backward()
    assert torch.equal(observation["other"].grad, torch.ones(5, 2, 3))
