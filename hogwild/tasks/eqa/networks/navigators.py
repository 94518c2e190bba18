"""The reactive and the LSTM navigators."""

import torch
from torch import Tensor, nn

from hogwild.tasks.eqa.networks.parts import (
    ACTION_SIZE,
    QUESTION_SIZE,
    START,
    Choices,
    Navigator,
    Sizes,
    Walks,
    projection,
)
from hogwild_envs.sim.body import ACTIONS
from hogwild_envs.tasks.eqa.demonstrations import FRAMES


class Reactive(Navigator):
    """An MLP over the last five frames. Before a walk's fifth, its first stands in for those missing."""

    def __init__(self, sizes: Sizes, *, asks: bool) -> None:
        super().__init__(QUESTION_SIZE * asks, sizes.dropout)
        self.hidden_size = size = max(1, sizes.image // 2)
        self.state_size = (FRAMES - 1) * size
        self.image = projection(sizes.features, size, sizes.dropout)
        self.mlp = projection(FRAMES * size + self.question_size, size, sizes.dropout)
        self.head = nn.Linear(size, ACTIONS)

    def forward(self, walks: Walks) -> dict[str, Choices]:
        images, question = self.image(walks.features), self.read(walks.tokens)
        steps = torch.arange(len(images), device=images.device)
        windows = [images[(steps - age).clamp(min=0)] for age in reversed(range(FRAMES))]
        hidden = self.mlp(torch.cat([*windows, question.expand(len(images), -1, -1)], -1))
        return {"action": Choices(self.head(hidden), walks.labels, walks.scored)}

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        image = self.image(features)
        earlier = torch.where((previous == START)[:, None], image.repeat(1, FRAMES - 1), state)
        window = torch.cat([earlier, image], 1)
        hidden = self.mlp(torch.cat([window, question], 1))
        return self.head(hidden), hidden, window[:, -self.state_size :]


class Recurrent(Navigator):
    """An LSTM over the frame, the previous action, and the question beside the frame or times it."""

    def __init__(self, sizes: Sizes, *, asks: bool, multiplies: bool = False) -> None:
        super().__init__(sizes.image if multiplies else QUESTION_SIZE * asks, sizes.dropout)
        self._multiplies = multiplies
        self.hidden_size, self.state_size = sizes.memory, 2 * sizes.memory
        self.image = projection(sizes.features, sizes.image, sizes.dropout)
        self.action = nn.Embedding(ACTIONS, ACTION_SIZE)
        self.core = nn.LSTM(
            sizes.image + ACTION_SIZE + (0 if multiplies else self.question_size), sizes.memory
        )
        self.head = nn.Linear(sizes.memory, ACTIONS)

    def forward(self, walks: Walks) -> dict[str, Choices]:
        hidden, _ = self.core(self._inputs(walks.features, self.read(walks.tokens), walks.previous))
        return {"action": Choices(self.head(hidden), walks.labels, walks.scored)}

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        before = tuple(part.contiguous() for part in state[None].chunk(2, -1))
        _, (hidden, cell) = self.core(self._inputs(features[None], question, previous[None]), before)
        return self.head(hidden[0]), hidden[0], torch.cat([hidden[0], cell[0]], 1)

    def _inputs(self, features: Tensor, question: Tensor, previous: Tensor) -> Tensor:
        images = self.image(features)
        seen = [images * question] if self._multiplies else [images, question.expand(len(images), -1, -1)]
        return torch.cat([*seen, self.action(previous)], -1)
