"""Walks as a navigator learns from them, one by one and in padded batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogwild.tasks.eqa.navigators import START, Walks
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

FEATURE_TYPE = np.float16  # whether they are cached or not


class EncodedWalk(NamedTuple):
    question: str
    features: np.ndarray  # [n, F], of the frame before each action
    actions: np.ndarray  # [n], as taken
    labels: np.ndarray  # [n], the expert's
    first_scored: int = 0

    def scoring_last(self, steps: int) -> "EncodedWalk":
        return self._replace(first_scored=max(0, len(self.actions) - steps))

    def window(self, draw: float) -> "EncodedWalk":
        """The frames up to a scored step, which `draw` in [0, 1) picks. Only that step is scored."""
        end = 1 + self.first_scored + int(draw * (len(self.actions) - self.first_scored))
        steps = np.arange(end - FRAMES, end)
        frames = steps.clip(0)
        actions = np.where(steps < 0, START, self.actions[frames])
        return EncodedWalk(self.question, self.features[frames], actions, self.labels[frames], FRAMES - 1)


class WalkBatch(NamedTuple):
    walks: Walks
    env_steps: int  # its frames, without the padding


def as_batch(lessons: Sequence[EncodedWalk], tokens: Tensor) -> WalkBatch:
    lengths = [len(lesson.actions) for lesson in lessons]
    shape = (max(lengths), len(lessons))
    features = np.zeros((*shape, lessons[0].features.shape[1]), FEATURE_TYPE)
    actions, labels, scored = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, bool)
    for row, (lesson, length) in enumerate(zip(lessons, lengths, strict=True)):
        features[:length, row] = lesson.features
        actions[:length, row], labels[:length, row] = lesson.actions, lesson.labels
        scored[lesson.first_scored : length, row] = True
    walks = Walks(
        torch.from_numpy(features).float(), tokens, *map(torch.from_numpy, (actions, labels, scored))
    )
    return WalkBatch(walks, sum(lengths))
