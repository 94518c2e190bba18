import numpy as np
import pytest
import torch
from torch import nn

from hogwild.fused.elementwise import tanh
from hogwild.fused.layers import BufferedSequential
from hogwild.fused.matmul import load, store
from hogwild_envs.jit import kernel


@pytest.mark.parametrize("width", [5, 16, 37])
def test_a_sequence_of_every_packed_layer_has_autograds_gradients(width):
    torch.manual_seed(0)
    modules = nn.Sequential(
        nn.LayerNorm(3, elementwise_affine=False),
        nn.Linear(3, width),
        nn.BatchNorm1d(width, affine=False, track_running_stats=False),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.LayerNorm(width),
        nn.ReLU(),
        nn.Linear(width, 4),
        nn.ReLU(),
    )
    x, dy = torch.randn(19, 3, requires_grad=True), torch.randn(19, 4)
    y = modules(x)
    wanted = torch.autograd.grad(y, [x, *modules.parameters()], dy)

    fused = BufferedSequential(modules, 3)
    for layer in fused.linears:
        layer.load_weights()
    rows = fused.rows(len(x))
    fused.input[rows, :3], fused.d_output[rows, :4] = x.detach().numpy(), dy.numpy()
    np.testing.assert_allclose(fused.forward(rows)[:, :4], y.detach(), atol=1e-5)
    dx = torch.from_numpy(fused.backward(rows)[:, :3])
    for layer in fused.linears:
        layer.store_gradients()
    torch.testing.assert_close(
        (dx, *(each.grad for each in modules.parameters())), wanted, atol=1e-4, rtol=1e-3
    )


def test_a_layer_without_a_fused_form_is_refused():
    with pytest.raises(TypeError, match="Tanh"):
        BufferedSequential([nn.Linear(3, 4), nn.Tanh()], 3)


def test_the_fast_tanh_is_close_everywhere_and_keeps_nan():
    @kernel
    def apply(values):
        for row in range(len(values)):
            store(values, row, 0, tanh(load(values, row, 0)))

    x = np.concatenate([np.linspace(-12, 12, 16 * 999), [np.nan, np.inf, -np.inf, 1e30] * 4]).astype(
        np.float32
    )
    y = x.reshape(-1, 16).copy()
    apply(y)
    np.testing.assert_allclose(y.ravel(), np.tanh(x), atol=1e-5)
    assert np.nanmax(np.abs(y)) <= 1
