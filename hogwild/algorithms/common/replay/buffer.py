"""Reading a replay, from any process."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.replay.layout import EXTRA, OBSERVATION, Layout
from hogwild.algorithms.common.replay.moments import Moments
from hogwild.algorithms.common.replay.windows import are_intact, draw_starts, reprioritise, walk
from hogwild.engine.shared_arrays import SharedArrays

LEAST_PRIORITY = 1e-6  # so that every step can come up again


@dataclass(frozen=True, kw_only=True)
class Sample:
    """B windows of up to T steps, time-major. One ends early with its episode, or at the write head.

    From there on its rewards are zero, and all else repeats. If it did not terminate, the observation
    that repeats is the one that followed its last step, to bootstrap from.
    """

    observations: Arrays  # [P, B, ...], at the P positions that were asked for, each of 0 to T
    actions: np.ndarray  # [T, B, parts], as the distribution sees them
    rewards: np.ndarray  # [T, B]
    extras: Arrays  # [T, B, ...]
    real: np.ndarray  # [T, B]; always true at t = 0
    terminal: np.ndarray  # [B]: the last real step ended its episode, and not by a time limit
    weights: np.ndarray  # [B]: for importance sampling, the greatest being 1
    indices: np.ndarray  # [B]: the first step's slot
    serials: np.ndarray  # [B]

    def observation(self, index: int) -> Arrays:
        """[B, ...], at one of the positions that were asked for."""
        return {name: array[index] for name, array in self.observations.items()}

    def n_step_returns(self, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """Both [B]: the discounted sum of rewards, and the discount of the value at position T."""
        powers = np.float32(gamma) ** np.arange(len(self.rewards) + 1, dtype=np.float32)
        return powers[:-1] @ self.rewards, powers[self.real.sum(0)] * ~self.terminal


class Replay:
    """The parent makes it, so it outlives any worker. Only a `ShardWriter` writes steps.

    Nothing is locked. A reader checks afterwards that no writer came near what it read, or reads again.
    """

    def __init__(
        self, layout: Layout, *, moments: Moments | None = None, on_disk: Path | None = None
    ) -> None:
        self.layout, self.moments = layout, moments
        self.arrays = SharedArrays(layout.shapes(), on_disk)
        self.arrays["highest_priority"][0] = 1.0

    def __len__(self) -> int:
        """The steps that it holds."""
        return int(self.arrays["held"][:, 0].sum())

    def sample(
        self,
        count: int,
        steps: int,
        random: np.random.Generator,
        *,
        beta: float = 1.0,
        observe: Sequence[int] | None = None,
    ) -> Sample:
        """`observe` has the positions whose observations are wanted; by default, all."""
        arrays, length = self.arrays, self.layout.length
        kind, history, written = arrays["kind"], arrays["history"], arrays["written"]
        while True:
            shares = random.random(count)
            if len(arrays["tree"]):  # one from each equal part of the total, for less variance
                shares = (np.arange(count) + shares) / count
            starts, serials, priorities = draw_starts(shares, arrays["tree"], kind, history, written, length)
            slots, real, terminal = walk(starts, steps, kind, length)
            oldest_read, taken = serials - history[starts], slots[:-1]
            sample = Sample(
                observations=self._observations(slots if observe is None else slots[list(observe)]),
                actions=arrays["action"].take(taken, 0),
                rewards=arrays["reward"].take(taken) * real,
                extras={name: column.take(taken, 0) for name, column in self._columns(EXTRA).items()},
                real=real,
                terminal=terminal,
                weights=((priorities.min() / priorities) ** beta).astype(np.float32),
                indices=starts,
                serials=serials,
            )
            if are_intact(starts, oldest_read, written, length):
                return sample

    def set_priorities(self, sample: Sample, errors: np.ndarray) -> None:
        """Each window's first step is then drawn in proportion to its |error| ** the layout's exponent."""
        if exponent := self.layout.priority_exponent:
            arrays, values = self.arrays, (np.abs(errors, dtype=np.float64) + LEAST_PRIORITY) ** exponent
            highest = reprioritise(
                arrays["tree"], sample.indices, sample.serials, values, arrays["written"], self.layout.length
            )
            if highest > arrays["highest_priority"][0]:
                arrays["highest_priority"][0] = highest

    def _columns(self, prefix: str) -> Arrays:
        return {name[len(prefix) :]: array for name, array in self.arrays.items() if name.startswith(prefix)}

    def _observations(self, slots: np.ndarray) -> Arrays:
        contents, length = self.layout.contents, self.layout.length
        if contents.stacked_frames > 1:
            back = np.minimum(np.arange(contents.stacked_frames)[::-1], self.arrays["history"][slots, None])
            place = slots[..., None] % length
            slots = slots[..., None] - place + (place - back) % length
        observations = {}
        for name, column in self._columns(OBSERVATION).items():
            values = column.take(slots, 0)
            if OBSERVATION + name in contents.quantised:
                values = values / np.float32(255)
            observations[name] = values if values.dtype == np.uint8 else values.astype(np.float32, copy=False)
        return observations
