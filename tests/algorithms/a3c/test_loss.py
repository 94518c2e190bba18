"""A3C's loss against values worked by hand."""

import pytest
import torch

from hogwild.algorithms.a3c.loss import loss_terms


def test_the_loss_sums_over_time_and_averages_over_the_batch():
    ones = torch.ones(3, 2)
    valid = torch.tensor([[True, True], [True, True], [False, False]])
    terms = loss_terms(-0.5 * ones, 0.7 * ones, ones, 2 * ones, 4 * ones, valid)
    assert [term.item() for term in terms] == pytest.approx([2.0, 9.0, 1.4])
    with pytest.raises(ValueError, match="shapes"):
        loss_terms(ones, ones, ones[..., None], ones, ones, valid)
