import math

import pytest
import torch

from hogwild.algorithms.imitation.batches import Predictions
from hogwild.algorithms.imitation.loss import inflection_weights, masked_loss


def test_the_loss_is_a_weighted_mean_over_the_unmasked_steps():
    labels, previous = torch.tensor([[1], [0], [0]]), torch.tensor([[1], [1], [0]])
    logits = torch.tensor([[[0.25, 0.75]]] * 3).log()
    weights = inflection_weights(labels, previous, 3.0)
    loss = masked_loss(Predictions(logits, labels, torch.tensor([[True], [True], [False]])), weights)
    assert loss.item() == pytest.approx(-(math.log(0.75) + 3 * math.log(0.25)) / 4)
    assert masked_loss(Predictions(logits, labels, torch.zeros(3, 1, dtype=torch.bool)), weights) == 0
