"""Answers by attending over the evidence of every frame of a walk.

It corrects the guess from the question alone. Evidence for a class counts only for the answer of the same
name, so there is little to learn, and no way to learn a training house by heart.
"""

import torch
from torch import Tensor, nn

from hogwild.tasks.eqa.answerer import WIDTH
from hogwild.tasks.eqa.grounded.grounding import CATEGORIES, COLOURS, EVIDENCE, QUALITIES, ROOMS, ZONES

SUMS = 1 + CATEGORIES + COLOURS + ROOMS  # the attention that frames have had, and their votes for each class
HIDDEN = 32
MOST_RELEVANCE = 10.0
GAIN = 4.0  # votes have to outweigh a prior


class WalkAnswerer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reading = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.Tanh())
        self.gates = nn.Linear(HIDDEN, ZONES + 2)
        self.quality, self.strictness = nn.Linear(QUALITIES, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.relevance = nn.Linear(HIDDEN, 1)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def forward(self, question: Tensor, evidence: Tensor) -> Tensor:
        """[N, SUMS] from [N, WIDTH] and [N, EVIDENCE]. Add them up over the frames of a walk."""
        sizes = [QUALITIES, COLOURS, ROOMS, EVIDENCE - QUALITIES - COLOURS - ROOMS]
        qualities, colours, rooms, zones = evidence.split(sizes, 1)
        reading = self.reading(question)
        learned = self.relevance((self.quality(qualities) + self.strictness(reading)).relu())
        relevance = GAIN * (learned + qualities[:, :1] - 1)  # at first, by how sure the target is
        attention = (MOST_RELEVANCE * (relevance / MOST_RELEVANCE).tanh()).exp()
        of_zones, of_colours, of_rooms = (GAIN * self.gates(reading)).split([ZONES, 1, 1], 1)
        categories = (of_zones[..., None] * zones.unflatten(1, (ZONES, CATEGORIES))).sum(1)
        votes = torch.ones_like(attention), categories, of_colours * colours, of_rooms * rooms
        return attention * torch.cat(votes, 1)


def answer_logits(sums: Tensor, prior: Tensor, classes: Tensor) -> Tensor:
    """`classes` has each answer's column of `sums`, or 0. Having seen nothing counts as one frame."""
    votes = sums / (1 + sums[:, :1])
    return prior + votes[:, classes] * (classes > 0)
