"""Answer from the question and the last five frames, or from the question alone."""

import torch
from torch import Tensor, nn

from hogwild.tasks.eqa.networks.parts import QuestionReader, projection
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

WIDTH = 128
DROPOUT = 0.2


class Answerer(nn.Module):
    """The question weighs the frames, and then picks out of them what it asks for."""

    def __init__(self, features: int, answers: int) -> None:
        super().__init__()
        self.reader = QuestionReader(WIDTH, 0.0)
        self.image = nn.Sequential(nn.Dropout(DROPOUT), projection(features, WIDTH, DROPOUT))
        self.ages = nn.Parameter(torch.linspace(-3, 0, FRAMES))  # the last frame is likeliest to show it
        self.query, self.gate = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Sequential(projection(2 * WIDTH, WIDTH, DROPOUT), nn.Linear(WIDTH, answers))

    def forward(self, tokens: Tensor, features: Tensor) -> Tensor:
        """[B, Q] tokens and [B, FRAMES, F] features, oldest first, to [B, answers] logits."""
        question, images = self.reader(tokens), self.image(features)
        relevance = (images * self.query(question)[:, None]).sum(-1) / WIDTH**0.5 + self.ages
        attended = (relevance.softmax(1)[..., None] * images).sum(1)
        return self.head(torch.cat([attended * self.gate(question).sigmoid(), question], 1))


class Guesser(nn.Module):
    """The question-only baseline."""

    def __init__(self, answers: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            QuestionReader(WIDTH, 0.0), projection(WIDTH, WIDTH, DROPOUT), nn.Linear(WIDTH, answers)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens)
