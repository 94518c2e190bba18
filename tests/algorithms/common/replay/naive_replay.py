"""Random episodes, written both to a replay and to a plain dict that samples are checked against."""

import itertools
import sys
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from hogwild.algorithms.common.environments import EnvStep
from hogwild.algorithms.common.replay.buffer import ReplayBuffer, ShardWriter
from hogwild.algorithms.common.replay.layout import ReplayLayout, SlotContents
from hogwild.networks.spaces import Spaces
from hogwild.processes.shared_memory import ArraySpec

ENDINGS = {"none": 0.8, "terminal": 0.08, "time limit": 0.08, "invalid": 0.04}


def new_replay(steps=0, *, shards=2, rings=2, frames=1, exponent=0.0):
    spaces = Spaces.of(Box(-np.inf, np.inf, (frames, 1)), Discrete(7))
    contents = SlotContents.of(spaces, stacked_frames=frames, extras={"note": ArraySpec((), "int32")})
    return ReplayBuffer(
        ReplayLayout.holding(steps, contents, shards=shards, envs_per_shard=rings, priority_exponent=exponent)
    )


class Step(NamedTuple):
    """Every frame is a number of its own, and a step is known by its newest."""

    seen: tuple
    after: tuple
    ending: str


class NaiveReplay:
    """The step from frame n has action n % 7, reward n / 4 and the note -n."""

    def __init__(self, replay, seed=0, endings=ENDINGS):
        self.steps, self._endings = {}, endings
        self._random, self._numbers = np.random.default_rng(seed), itertools.count(1)
        self.attach(replay)

    def attach(self, replay):
        self.replay, self._writers, self._stacks = replay, {}, {}

    def restart(self, shard):
        self._stacks[shard] = [self._first() for _ in range(self.replay.layout.envs_per_shard)]
        self._writers[shard] = ShardWriter(self.replay, shard, _observation(self._stacks[shard]))

    def write(self, count, shards=None):
        for _, shard in itertools.product(range(count), shards or range(self.replay.layout.shards)):
            if shard not in self._writers:
                self.restart(shard)
            self._step(shard)

    def check(self, replay=None, *, steps=4, whole=True, count=400):
        """Compare a sample with the dict. Unless `whole`, a window may be cut short."""
        sample = (replay or self.replay).sample(count, steps, self._random)
        seen = sample.observations["observation"][..., 0].astype(int).transpose(1, 0, 2).tolist()
        for row, stacks in enumerate(seen):
            length, window = int(sample.real[:, row].sum()), self.window(stacks[0][-1], steps)
            assert length == len(window) if whole else 1 <= length <= len(window)
            window, padding = window[:length], steps - length
            numbers, terminal = [step.seen[-1] for step in window], window[-1].ending == "terminal"
            last = window[-1].seen if terminal else window[-1].after
            assert list(map(tuple, stacks)) == [step.seen for step in window] + [last] * (padding + 1)
            assert sample.real[:, row].tolist() == [True] * length + [False] * padding
            assert sample.rewards[:, row].tolist() == [n / 4 for n in numbers] + [0] * padding
            assert sample.actions[:length, row, 0].tolist() == [n % 7 for n in numbers]
            assert sample.extras["note"][:length, row].tolist() == [-n for n in numbers]
            assert sample.terminal[row] == terminal
        return sample

    def window(self, number, most):
        window = [self.steps[number]]
        while len(window) < most and window[-1].ending == "none" and window[-1].after[-1] in self.steps:
            window.append(self.steps[window[-1].after[-1]])
        return window

    def _first(self):
        return (next(self._numbers),) * self.replay.layout.contents.stacked_frames

    def _step(self, shard):
        stacks = self._stacks[shard]
        endings = self._random.choice(list(self._endings), len(stacks), p=list(self._endings.values()))
        steps = [
            Step(seen, (*seen[1:], next(self._numbers)), ending)
            for seen, ending in zip(stacks, endings, strict=True)
        ]
        self.steps |= {step.seen[-1]: step for step in steps if step.ending != "invalid"}
        self._stacks[shard] = [s.after if s.ending in ("none", "invalid") else self._first() for s in steps]
        numbers = np.array([stack[-1] for stack in stacks])
        finals = [step.after for step in steps if step.ending == "time limit"]
        transition = EnvStep(
            _observation(self._stacks[shard]),
            numbers / 4,
            endings == "terminal",
            endings == "time limit",
            endings != "invalid",
            _observation(finals) if finals else None,
        )
        self._writers[shard].add(numbers[:, None] % 7, transition, {"note": -numbers})


def _observation(stacks):
    return {"observation": np.array(stacks, np.float32)[..., None]}


def first_frames(sample):
    return sample.observations["observation"][0, :, -1, 0].astype(int)


def drawable(replay):
    return set(first_frames(replay.sample(30 * len(replay), 1, np.random.default_rng(0))).tolist())


@contextmanager
def at_each_line(module, action):
    """Run `action` between any two lines of `module`, as another process might."""

    def trace(frame, event, argument):
        if frame.f_code.co_filename == module.__file__:
            action()
            return trace
        return None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)
