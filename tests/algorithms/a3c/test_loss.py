"""A3C's loss against values worked by hand."""

import math

import pytest
import torch

from hogwild.algorithms.a3c.loss import barrier_term, loss_terms


def test_the_barrier_spares_stop_and_lifts_an_action_however_unlikely():
    logits = torch.tensor([[[0.4, 0.1, 0.25, 0.25]], [[0.5, 1e-20, 0.25, 0.25]]]).log().requires_grad_()
    assert barrier_term(logits, torch.tensor([[True], [False]])).item() == pytest.approx(math.log(160) / 3)
    barrier_term(logits, torch.tensor([[False], [True]])).backward()
    assert logits.grad[1, 0].tolist() == pytest.approx([1 / 2, -1 / 3, -1 / 12, -1 / 12])


def test_the_loss_sums_over_time_and_averages_over_the_batch():
    ones = torch.ones(3, 2)
    valid = torch.tensor([[True, True], [True, True], [False, False]])
    terms = loss_terms(-0.5 * ones, 0.7 * ones, ones, 2 * ones, 4 * ones, valid)
    assert [term.item() for term in terms] == pytest.approx([2.0, 9.0, 1.4])
    with pytest.raises(ValueError, match="shapes"):
        loss_terms(ones, ones, ones[..., None], ones, ones, valid)
