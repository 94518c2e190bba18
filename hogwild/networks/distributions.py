"""Distributions over each kind of action, from a model's raw outputs.

A *choice* is an action as the distribution sees it; `to_action` gives what the environment takes.
"""

import math
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

LOG_STD_RANGE = (-5.0, 2.0)


class Distribution(Protocol):
    size: int  # outputs that the model gives
    noise_size: int
    encoded_size: int
    choice_type: type

    def choose(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Sample [B, noise_size] choices with uniform `noise`, or take the likeliest without any."""
        ...

    def to_action(self, choices: np.ndarray) -> np.ndarray: ...

    def encode(self, choices: Tensor) -> Tensor:
        """[..., encoded_size]: choices as the input of a network."""
        ...

    def score(self, outputs: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability and the entropy, both shaped like the leading dimensions."""
        ...


def distribution_for(space: Any) -> Distribution:
    return Gaussian(space) if isinstance(space, spaces.Box) else Categorical(space)


def standard_normal(uniform: np.ndarray) -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy(uniform.clip(1e-9, 1 - 1e-9))).numpy()


class Categorical:
    """One independent choice for each part of the action; the outputs are their logits, joined."""

    choice_type: type = np.int64

    def __init__(self, space: Any) -> None:
        self._start: Any
        if isinstance(space, spaces.MultiBinary):
            counts, self._start = np.full(space.shape, 2), 0
        else:
            counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            self._start = space.start
        self._shape, self._dtype = (-1, *space.shape), space.dtype
        ends = np.cumsum(counts.ravel()).tolist()
        self.parts = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.size = self.encoded_size = ends[-1]
        self.noise_size = len(ends)

    def choose(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        choices = np.empty((len(outputs), self.noise_size), np.int64)
        for index, part in enumerate(self.parts):
            logits = outputs[:, part]
            if noise is None:
                choices[:, index] = logits.argmax(1)
            else:
                cumulative = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
                choices[:, index] = (cumulative[:, :-1] <= noise[:, index, None] * cumulative[:, -1:]).sum(1)
        return choices

    def to_action(self, choices: np.ndarray) -> np.ndarray:
        return (choices.reshape(self._shape) + self._start).astype(self._dtype, copy=False)

    def encode(self, choices: Tensor) -> Tensor:
        starts = torch.tensor([part.start for part in self.parts])
        return torch.zeros(*choices.shape[:-1], self.size).scatter_(-1, choices + starts, 1.0)

    def score(self, outputs: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        log_prob = entropy = outputs.new_zeros(())
        for index, part in enumerate(self.parts):
            logs = outputs[..., part].log_softmax(-1)
            log_prob = log_prob + logs.gather(-1, choices[..., index, None]).squeeze(-1)
            entropy = entropy - (logs.exp() * logs).sum(-1)
        return log_prob, entropy


class Gaussian:
    """The outputs are means, then log deviations. Where the box is bounded, ±1 are its bounds."""

    choice_type: type = np.float32

    def __init__(self, space: spaces.Box) -> None:
        self._space, self._is_whole = space, np.issubdtype(space.dtype, np.integer)
        self.noise_size = self.encoded_size = math.prod(space.shape)
        self.size = 2 * self.noise_size
        bounded = space.bounded_below & space.bounded_above & (space.high < 1e30) & (space.low > -1e30)
        low, high = np.where(bounded, space.low, -1.0), np.where(bounded, space.high, 1.0)
        self.centre, self.reach = (high + low) / 2, (high - low) / 2

    def choose(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        mean, log_std = np.split(outputs, 2, axis=1)
        if noise is None:
            return mean
        return (mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * standard_normal(noise)).astype(np.float32)

    def to_action(self, choices: np.ndarray) -> np.ndarray:
        finite = choices if np.isfinite(choices).all() else np.nan_to_num(choices)
        action = self.centre + self.reach * finite.reshape(-1, *self._space.shape)
        if self._is_whole:
            action = action.round()
        return action.clip(self._space.low, self._space.high).astype(self._space.dtype)

    def encode(self, choices: Tensor) -> Tensor:
        return choices

    def score(self, outputs: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, -1)
        normal = torch.distributions.Normal(mean, log_std.clamp(*LOG_STD_RANGE).exp(), validate_args=False)
        return normal.log_prob(choices).sum(-1), normal.entropy().sum(-1)
