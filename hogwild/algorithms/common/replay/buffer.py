"""The replay in shared memory: drawing batches from it, and writing one worker's shard of it.

Nothing is locked. A writer stores in an order that leaves its shard whole wherever it is killed. A reader
checks afterwards that no writer came near what it read, and otherwise reads again. A *window* is a run of
consecutive steps that stays within one episode and behind the write head.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hogwild.algorithms.common.environments import Arrays, EnvStep
from hogwild.algorithms.common.replay.layout import (
    EXTRA,
    NO_STEP,
    OBSERVATION,
    STEP,
    TERMINAL,
    UNSAFE_SLOTS,
    ReplayLayout,
)
from hogwild.algorithms.common.replay.sum_tree import find_leaf, set_leaf
from hogwild.processes.shared_memory import SharedArrays, fence, load_acquire, store_release
from hogwild_envs.jit import kernel

MIN_PRIORITY = 1e-6  # so that every step can come up again
GOLDEN_RATIO = 0.6180339887498949  # steps of it spread the retries evenly over 0-1
MAX_DRAWS = 100_000


@dataclass(frozen=True, kw_only=True)
class ReplayBatch:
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


class ReplayBuffer:
    """The parent makes it, so it outlives any worker. Only a `ShardWriter` writes steps."""

    def __init__(self, layout: ReplayLayout, *, on_disk: Path | None = None) -> None:
        self.layout = layout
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
    ) -> ReplayBatch:
        """Draw `count` windows of `steps` steps, with the observations at the positions in `observe`.

        Those are by default all. `beta` is the exponent of the importance weights.
        """
        arrays, length = self.arrays, self.layout.length
        kind, history, written = arrays["kind"], arrays["history"], arrays["written"]
        while True:
            shares = random.random(count)
            if len(arrays["tree"]):  # one from each equal part of the total, for less variance
                shares = (np.arange(count) + shares) / count
            starts, serials, priorities = draw_starts(shares, arrays["tree"], kind, history, written, length)
            slots, real, terminal = window_slots(starts, steps, kind, length)
            oldest_read, taken = serials - history[starts], slots[:-1]
            sample = ReplayBatch(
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

    def set_priorities(self, sample: ReplayBatch, errors: np.ndarray) -> None:
        """Each window's first step is then drawn in proportion to its |error| ** the layout's exponent."""
        if exponent := self.layout.priority_exponent:
            arrays, values = self.arrays, (np.abs(errors, dtype=np.float64) + MIN_PRIORITY) ** exponent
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


class ShardWriter:
    """Writes one worker's steps, starting with the observations `first`.

    Episodes that an earlier writer left unfinished end as at a time limit.
    """

    def __init__(self, replay: ReplayBuffer, shard: int, first: Arrays) -> None:
        layout = replay.layout
        self._arrays, self._contents, self._length = replay.arrays, layout.contents, layout.length
        self._rings = np.arange(shard * layout.envs_per_shard, (shard + 1) * layout.envs_per_shard)
        self._held = replay.arrays["held"][shard]
        self._heads = self._append(self._rings, first, np.ones(len(self._rings), bool))

    def add(self, choices: np.ndarray, step: EnvStep, extras: Mapping[str, np.ndarray]) -> None:
        """Store the actions that followed the latest observations, and their results."""
        arrays, heads = self._arrays, self._heads
        if choices.dtype.kind == "f" and not np.isfinite(choices).all():
            choices = np.nan_to_num(choices.clip(-1, 1))  # what the environment was given
        arrays["action"][heads], arrays["reward"][heads] = choices, step.reward
        for name, values in extras.items():
            arrays[EXTRA + name][heads] = values
        if step.final_observation:
            cut = self._rings[step.truncated]
            self._append(cut, step.final_observation, np.zeros(len(cut), bool))
        self._heads = self._append(self._rings, step.observation, step.terminated | step.truncated)
        priority = arrays["highest_priority"][0]
        _publish_steps(
            heads, step.valid, step.terminated, arrays["kind"], arrays["tree"], priority, self._held
        )

    def _append(self, rings: np.ndarray, observation: Arrays, begins: np.ndarray) -> np.ndarray:
        arrays, frames = self._arrays, self._contents.stacked_frames
        bookkeeping = arrays["written"], arrays["kind"], arrays["history"], arrays["tree"], self._held
        slots = _clear_next_slots(rings, begins, frames, self._length, *bookkeeping)
        for name, values in observation.items():
            values = values[:, -1] if frames > 1 else values
            if OBSERVATION + name in self._contents.quantised:
                values = np.rint(255 * values.clip(0, 1))
            arrays[OBSERVATION + name][slots] = values
        _advance_heads(rings, arrays["written"])
        return slots


@kernel
def _clear_next_slots(
    rings: np.ndarray,
    begins: np.ndarray,
    frames: int,
    length: int,
    written: np.ndarray,
    kind: np.ndarray,
    history: np.ndarray,
    tree: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """Make room for the next observation of each ring, and return its slot."""
    slots = rings * length + written[rings] % length
    for row, slot in enumerate(slots):
        if kind[slot] != NO_STEP:
            store_release(kind, slot, NO_STEP)
            held[0] -= 1
            if len(tree):
                set_leaf(tree, slot, 0.0)
        before = slot - 1 if slot % length else slot - 1 + length
        history[slot] = 0 if begins[row] else min(history[before] + 1, frames - 1)
    return slots


@kernel
def _advance_heads(rings: np.ndarray, written: np.ndarray) -> None:
    for ring in rings:
        store_release(written, ring, written[ring] + 1)
    fence()  # a reader that sees what is overwritten next must also see that the writer had come near


@kernel
def _publish_steps(
    slots: np.ndarray,
    valid: np.ndarray,
    terminated: np.ndarray,
    kind: np.ndarray,
    tree: np.ndarray,
    priority: float,
    held: np.ndarray,
) -> None:
    """Mark the valid slots as steps, last of all, so that a reader who sees one also sees its contents."""
    for row, slot in enumerate(slots):
        if valid[row]:
            store_release(kind, slot, TERMINAL if terminated[row] else STEP)
            held[0] += 1
            if len(tree):
                set_leaf(tree, slot, priority)


@kernel
def serial_at(written: np.ndarray, length: int, slot: int) -> int:
    newest = load_acquire(written, slot // length) - 1
    return newest - (newest - slot) % length


@kernel
def _is_safe(written: np.ndarray, length: int, slot: int, serial: int) -> bool:
    return serial >= max(0, load_acquire(written, slot // length) + UNSAFE_SLOTS - length)


@kernel
def draw_starts(
    shares: np.ndarray,
    tree: np.ndarray,
    kind: np.ndarray,
    history: np.ndarray,
    written: np.ndarray,
    length: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots, serials and priorities of steps, one for each of `shares`; uniform if `tree` is empty."""
    slots, serials = np.empty(len(shares), np.int64), np.empty(len(shares), np.int64)
    priorities = np.ones(len(shares))
    ends = np.cumsum(np.minimum(written, length))
    for row, share in enumerate(shares):
        for attempt in range(MAX_DRAWS + 1):
            if attempt == MAX_DRAWS or not ends[-1]:
                raise LookupError("the replay holds no step to learn from")
            if len(tree):
                slot = min(find_leaf(tree, share), len(kind) - 1)
                priorities[row] = load_acquire(tree, len(tree) // 2 + slot)
            else:
                place = int(share * ends[-1])
                ring = np.searchsorted(ends, place, side="right")
                slot = ring * length + place - (ends[ring - 1] if ring else 0)
            serial = serial_at(written, length, slot)
            is_step = load_acquire(kind, slot) != NO_STEP
            usable = is_step and _is_safe(written, length, slot, serial - history[slot])
            if usable and priorities[row] > 0:
                slots[row], serials[row] = slot, serial
                break
            if len(tree):
                set_leaf(tree, slot, 0.0)
            share = (share * 1021 + GOLDEN_RATIO) % 1.0
    return slots, serials, priorities


@kernel
def window_slots(starts: np.ndarray, steps: int, kind: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
    """[steps + 1, B] slots, the last repeating; [steps, B], which steps are real; [B], which terminate."""
    slots = np.empty((steps + 1, len(starts)), np.int64)
    real, terminal = np.zeros((steps, len(starts)), np.bool_), np.zeros(len(starts), np.bool_)
    for row, slot in enumerate(starts):
        going = True
        for t in range(steps):
            slots[t, row], here = slot, load_acquire(kind, slot)
            going = real[t, row] = going and here != NO_STEP
            if going and here == STEP:
                slot += 1 if (slot + 1) % length else 1 - length
            elif going:
                terminal[row], going = True, False
        slots[steps, row] = slot
    return slots, real, terminal


@kernel
def are_intact(starts: np.ndarray, oldest_read: np.ndarray, written: np.ndarray, length: int) -> bool:
    """Whether no writer has come near any window, each of which was read from the given serial on."""
    fence()  # the windows are read before the write heads are
    intact = True
    for row, slot in enumerate(starts):
        intact &= _is_safe(written, length, slot, oldest_read[row])
    return intact


@kernel
def reprioritise(
    tree: np.ndarray,
    slots: np.ndarray,
    serials: np.ndarray,
    values: np.ndarray,
    written: np.ndarray,
    length: int,
) -> float:
    """Skips steps that have been overwritten since, and values that are not finite. Returns the highest."""
    highest = 0.0
    for row, slot in enumerate(slots):
        if np.isfinite(values[row]) and _is_safe(written, length, slot, serials[row]):
            set_leaf(tree, slot, values[row])
            highest = max(highest, values[row])
    return highest
