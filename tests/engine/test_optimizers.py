import numpy as np
import pytest
import torch

from hogwild.engine.optimizers import Optimizer


def test_adamax_matches_torchs():
    random, ours = np.random.default_rng(0), Optimizer(kind="adamax", lr=0.01, beta2=0.999)
    weights, moments = np.ones(6, np.float32), tuple(np.zeros((2, 6), np.float32))
    parameter = torch.ones(6, requires_grad=True)
    theirs = torch.optim.Adamax([parameter], 0.01)
    for count in range(1, 20):
        gradient = (random.normal(size=6) * (np.arange(6) > 0)).astype(np.float32)
        parameter.grad = torch.tensor(gradient)
        theirs.step()
        ours.step(weights, moments, gradient, norm=1.0, count=count, progress=0.0, soap=None)
    assert weights == pytest.approx(parameter.detach().numpy(), abs=1e-6)
