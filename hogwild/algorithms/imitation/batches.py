"""Walks whose frames are encoded, padded batches of them, and what a model that learns from them offers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

FEATURE_TYPE = np.float16  # whether they are cached or not, so that caching changes no result
NO_ACTION = 0  # the previous action at a walk's start; stop, which has this number, never is one


class EncodedWalk(NamedTuple):
    question: str
    features: np.ndarray  # [n, F], of the frame before each action
    actions: np.ndarray  # [n], as taken
    labels: np.ndarray  # [n], the expert's
    first_scored: int = 0  # earlier steps are seen, and add nothing to the loss

    def scoring_last(self, steps: int) -> "EncodedWalk":
        return self._replace(first_scored=max(0, len(self.actions) - steps))

    def window(self, frames: int, draw: float) -> "EncodedWalk":
        """So many frames up to a scored step, which `draw` in [0, 1) picks. Only that step is scored."""
        end = 1 + self.first_scored + int(draw * (len(self.actions) - self.first_scored))
        steps = np.arange(end - frames, end)
        kept = steps.clip(0)
        actions = np.where(steps < 0, NO_ACTION, self.actions[kept])
        return EncodedWalk(self.question, self.features[kept], actions, self.labels[kept], frames - 1)


class WalkBatch(NamedTuple):
    """Walks padded to one length, for teacher forcing. Each tensor is [T, B] unless noted."""

    features: Tensor  # [T, B, F], of the frame before each action
    tokens: Tensor  # [B, Q], of the questions
    actions: Tensor  # as taken
    labels: Tensor  # the expert's; the same, except in DAgger's walks
    scored: Tensor  # bool
    env_steps: int  # its frames, without the padding

    @property
    def previous(self) -> Tensor:
        return torch.cat([torch.full_like(self.actions[:1], NO_ACTION), self.actions[:-1]])


def pad_walks(walks: Sequence[EncodedWalk], tokens: Tensor) -> WalkBatch:
    lengths = [len(walk.actions) for walk in walks]
    shape = (max(lengths), len(walks))
    features = np.zeros((*shape, walks[0].features.shape[1]), FEATURE_TYPE)
    actions, labels, scored = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, bool)
    for row, (walk, length) in enumerate(zip(walks, lengths, strict=True)):
        features[:length, row] = walk.features
        actions[:length, row], labels[:length, row] = walk.actions, walk.labels
        scored[walk.first_scored : length, row] = True
    return WalkBatch(
        features=torch.from_numpy(features).float(),
        tokens=tokens,
        actions=torch.from_numpy(actions),
        labels=torch.from_numpy(labels),
        scored=torch.from_numpy(scored),
        env_steps=sum(lengths),
    )


class Predictions(NamedTuple):
    """One head's predictions, and what they should be where `mask` is set."""

    logits: Tensor  # [T, B, K]
    targets: Tensor  # [T, B]
    mask: Tensor  # [T, B]


class WalkModel(Protocol):
    """The model that a task with demonstrations supplies."""

    encoder: Any  # a frozen module, from uint8 [N, H, W, 3] frames to [N, encoder.size] features
    navigator: Any  # the module that is trained, from a `WalkBatch` to each head's `Predictions` by name
    state_size: int

    def tokens(self, questions: Sequence[str]) -> Tensor: ...

    def train(self, mode: bool = True) -> Self: ...

    def __call__(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, values and the next state. The observation has `features` for its encoded frames."""
        ...
