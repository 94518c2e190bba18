"""What the navigators and the answerer share."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hogwild_envs.tasks.eqa.vocabulary import NULL

MAX_WORDS = 512
WORD_SIZE = QUESTION_SIZE = 64
ACTION_SIZE = 32
START = 0  # as a previous action; stop, which has this number, never is one


@dataclass(frozen=True, kw_only=True)
class Sizes:
    features: int
    image: int  # of a projected frame
    memory: int
    dropout: float
    max_repeats: int  # of one action in PACMAN, before the planner is asked again


class Walks(NamedTuple):
    """A padded batch for teacher forcing. Each is [T, B] unless noted."""

    features: Tensor  # [T, B, F], of the frame before each action
    tokens: Tensor  # [B, Q]
    actions: Tensor  # as taken
    labels: Tensor  # the expert's; the same, except in DAgger's walks
    scored: Tensor  # bool

    @property
    def previous(self) -> Tensor:
        return torch.cat([torch.full_like(self.actions[:1], START), self.actions[:-1]])


class Choices(NamedTuple):
    """One head's predictions, and what they should be where `mask` is set."""

    logits: Tensor  # [T, B, K]
    targets: Tensor  # [T, B]
    mask: Tensor  # [T, B]


def projection(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))


class QuestionReader(nn.Module):
    """[B, Q] tokens to [B, size], through a two-layer LSTM."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.words = nn.Embedding(MAX_WORDS, WORD_SIZE)
        self.lstm = nn.LSTM(WORD_SIZE, QUESTION_SIZE, 2, batch_first=True)
        self.project = projection(QUESTION_SIZE, size, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        outputs, _ = self.lstm(self.words(tokens))
        ends = (tokens != NULL).sum(1) - 1
        return self.project(outputs[torch.arange(len(tokens)), ends])


class Navigator(nn.Module):
    """`forward` predicts whole walks for training; `step` acts once. The two agree."""

    state_size: int
    hidden_size: int

    def __init__(self, question_size: int, dropout: float) -> None:
        super().__init__()
        self.question_size = question_size
        self.reader = QuestionReader(question_size, dropout) if question_size else None

    def read(self, tokens: Tensor) -> Tensor:
        return self.reader(tokens) if self.reader else torch.zeros(len(tokens), 0, device=tokens.device)

    def forward(self, walks: Walks) -> dict[str, Choices]:
        raise NotImplementedError

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Action logits, what a critic may read, and the next state. A walk's first state is zeros."""
        raise NotImplementedError
