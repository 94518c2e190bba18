"""Writing one worker's shard, in an order that leaves it whole wherever the worker is killed."""

from collections.abc import Mapping

import numpy as np

from hogwild.algorithms.common.environments import Arrays, Transition
from hogwild.algorithms.common.replay.buffer import Replay
from hogwild.algorithms.common.replay.layout import BARE, EXTRA, OBSERVATION, STEP, TERMINAL
from hogwild.algorithms.common.replay.sum_tree import set_leaf
from hogwild.engine.atomics import fence, store_release
from hogwild_envs.jit import kernel


class ShardWriter:
    """`first` begins new episodes. Those that an earlier writer left unfinished end as at a time limit."""

    def __init__(self, replay: Replay, shard: int, first: Arrays) -> None:
        layout = replay.layout
        self._arrays, self._contents, self._length = replay.arrays, layout.contents, layout.length
        self._lanes = np.arange(shard * layout.lanes_per_shard, (shard + 1) * layout.lanes_per_shard)
        self._held = replay.arrays["held"][shard]
        self._heads = self._append(self._lanes, first, np.ones(len(self._lanes), bool))

    def add(self, choices: np.ndarray, step: Transition, extras: Mapping[str, np.ndarray]) -> None:
        """What was done after the latest observations, and what came of it."""
        arrays, heads = self._arrays, self._heads
        if choices.dtype.kind == "f" and not np.isfinite(choices).all():
            choices = np.nan_to_num(choices.clip(-1, 1))  # what the environment was given
        arrays["action"][heads], arrays["reward"][heads] = choices, step.reward
        for name, values in extras.items():
            arrays[EXTRA + name][heads] = values
        if step.final_observation:
            cut = self._lanes[step.truncated]
            self._append(cut, step.final_observation, np.zeros(len(cut), bool))
        self._heads = self._append(self._lanes, step.observation, step.terminated | step.truncated)
        priority = arrays["highest_priority"][0]
        _complete(heads, step.valid, step.terminated, arrays["kind"], arrays["tree"], priority, self._held)

    def _append(self, lanes: np.ndarray, observation: Arrays, begins: np.ndarray) -> np.ndarray:
        arrays, frames = self._arrays, self._contents.stacked_frames
        bookkeeping = arrays["written"], arrays["kind"], arrays["history"], arrays["tree"], self._held
        slots = _vacate(lanes, begins, frames, self._length, *bookkeeping)
        for name, values in observation.items():
            values = values[:, -1] if frames > 1 else values
            if OBSERVATION + name in self._contents.quantised:
                values = np.rint(255 * values.clip(0, 1))
            arrays[OBSERVATION + name][slots] = values
        _advance(lanes, arrays["written"])
        return slots


@kernel
def _vacate(
    lanes: np.ndarray,
    begins: np.ndarray,
    frames: int,
    length: int,
    written: np.ndarray,
    kind: np.ndarray,
    history: np.ndarray,
    tree: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """Make room for the next observation of each lane, and return its slot."""
    slots = lanes * length + written[lanes] % length
    for row, slot in enumerate(slots):
        if kind[slot] != BARE:
            store_release(kind, slot, BARE)
            held[0] -= 1
            if len(tree):
                set_leaf(tree, slot, 0.0)
        before = slot - 1 if slot % length else slot - 1 + length
        history[slot] = 0 if begins[row] else min(history[before] + 1, frames - 1)
    return slots


@kernel
def _advance(lanes: np.ndarray, written: np.ndarray) -> None:
    for lane in lanes:
        store_release(written, lane, written[lane] + 1)
    fence()  # a reader that sees what is overwritten next must also see that the writer had come near


@kernel
def _complete(
    slots: np.ndarray,
    valid: np.ndarray,
    terminated: np.ndarray,
    kind: np.ndarray,
    tree: np.ndarray,
    priority: float,
    held: np.ndarray,
) -> None:
    for row, slot in enumerate(slots):
        if valid[row]:
            store_release(kind, slot, TERMINAL if terminated[row] else STEP)
            held[0] += 1
            if len(tree):
                set_leaf(tree, slot, priority)
