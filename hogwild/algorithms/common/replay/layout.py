"""What a replay holds for each step, where, and at what cost in memory.

Each worker has a *shard*, in which each of its environments has a *ring* of slots. A slot holds an
observation and then the action and reward that followed. The next observation is the next slot's.
A slot's *serial* counts up for ever, and its place in the ring is the serial modulo the ring's length.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from hogwild.algorithms.common.replay.sum_tree import tree_size
from hogwild.networks.distributions import distribution_for
from hogwild.networks.features import SMALLEST_IMAGE_SIDE
from hogwild.networks.spaces import Spaces
from hogwild.processes.machine import usable_memory
from hogwild.processes.shared_memory import STRIDE, ArraySpec
from hogwild_envs.errors import InputError

# The kinds of slot. The newest of a ring is always NO_STEP, and so is an episode's last at a time limit.
NO_STEP, STEP, TERMINAL = 0, 1, 2
UNSAFE_SLOTS = 2  # the oldest of a full ring, which its writer may be overwriting
MIN_RING_LENGTH = 64
OBSERVATION, EXTRA = "observation/", "extra/"  # prefixes of column names


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and sorted(shape)[-2] >= SMALLEST_IMAGE_SIDE


@dataclass(frozen=True, kw_only=True)
class SlotContents:
    """What one slot holds."""

    columns: dict[str, ArraySpec]
    quantised: frozenset[str]  # columns of floats in 0-1, kept as bytes
    stacked_frames: int

    @classmethod
    def of(
        cls, spaces: Spaces, *, stacked_frames: int = 1, extras: Mapping[str, ArraySpec] | None = None
    ) -> "SlotContents":
        columns, quantised = {}, set()
        for name, box in spaces.observation.items():
            shape, dtype, source = spaces.shapes[name], np.dtype(box.dtype), spaces.parts[name]
            if isinstance(source, Box) and source.dtype is not None:
                if source.dtype.kind != "f":
                    dtype = min(source.dtype, dtype, key=lambda kind: kind.itemsize)
                elif _is_image(shape) and source.low.min() >= 0 and source.high.max() <= 1:
                    dtype = np.dtype(np.uint8)
                    quantised.add(OBSERVATION + name)
            columns[OBSERVATION + name] = ArraySpec(shape[1:] if stacked_frames > 1 else shape, dtype.name)
        distribution = distribution_for(spaces.action)
        columns |= {
            "action": ArraySpec((distribution.noise_size,), np.dtype(distribution.choice_type).name),
            "reward": ArraySpec((), "float32"),
            "kind": ArraySpec((), "uint8"),
            "history": ArraySpec((), "uint8"),  # how many slots before this one its stack of frames reaches
        }
        columns |= {EXTRA + name: shape for name, shape in (extras or {}).items()}
        return cls(columns=columns, quantised=frozenset(quantised), stacked_frames=stacked_frames)


@dataclass(frozen=True, kw_only=True)
class ReplayLayout:
    """The sizes of a replay's shared arrays."""

    contents: SlotContents
    shards: int
    envs_per_shard: int
    length: int  # of a ring
    priority_exponent: float  # 0 for uniform sampling, which needs no tree

    @classmethod
    def holding(
        cls, steps: int, contents: SlotContents, *, shards: int, envs_per_shard: int, priority_exponent: float
    ) -> "ReplayLayout":
        """The smallest layout that always offers the newest `steps` steps."""
        length = math.ceil(steps / (shards * envs_per_shard)) + UNSAFE_SLOTS + contents.stacked_frames
        return cls(
            contents=contents,
            shards=shards,
            envs_per_shard=envs_per_shard,
            length=max(length, MIN_RING_LENGTH + contents.stacked_frames),
            priority_exponent=priority_exponent,
        )

    @property
    def rings(self) -> int:
        return self.shards * self.envs_per_shard

    @property
    def slots(self) -> int:
        return self.rings * self.length

    def shapes(self) -> dict[str, ArraySpec]:
        columns = self.contents.columns.items()
        return {name: ArraySpec((self.slots, *shape.dimensions), shape.dtype) for name, shape in columns} | {
            "written": ArraySpec((self.rings,), "int64"),  # slots ever written to each ring
            "held": ArraySpec((self.shards, STRIDE), "int64"),  # steps in each shard, in column 0
            "tree": ArraySpec((tree_size(self.slots) if self.priority_exponent else 0,), "float64"),
            "highest_priority": ArraySpec((1,), "float64"),
        }

    @property
    def nbytes(self) -> int:
        return sum(shape.nbytes for shape in self.shapes().values())

    def check_budget(self, budget_mb: float | None) -> None:
        """Without a budget, it may take half of the memory that this process may use."""
        usable_mb, needed_mb = usable_memory() / 2**20, self.nbytes / 2**20
        allowed_mb = min(budget_mb, usable_mb) if budget_mb else usable_mb / 2
        if needed_mb <= allowed_mb:
            return
        sizes = {name: shape.nbytes for name, shape in self.contents.columns.items()}
        seen = sum(size for name, size in sizes.items() if name.startswith(OBSERVATION))
        slot, tree_mb = sum(sizes.values()), self.shapes()["tree"].nbytes / 2**20
        if not budget_mb:
            limit = f"half of the {usable_mb:,.0f} MB here; --replay.memory-mb sets another"
        else:
            limit = "--replay.memory-mb" if budget_mb <= usable_mb else "all the memory here"
        fitting = int(allowed_mb * 2**20 / (slot + (32 if self.priority_exponent else 0)))
        fitting -= self.rings * (UNSAFE_SLOTS + self.contents.stacked_frames + 2) + 8 * STRIDE * self.shards
        cure = (
            f"Set --replay.capacity to {fitting:,} or less"
            if fitting >= self.rings * MIN_RING_LENGTH
            else "Lower --replay.capacity, --num-processes and --envs-per-worker"
        )
        raise InputError(
            f"The replay needs {needed_mb:,.1f} MB: {_counted(self.shards, 'worker')} × "
            f"{_counted(self.envs_per_shard, 'environment')} × "
            f"{self.length:,} steps × {slot:,} bytes ({seen:,} for the observation)"
            f"{f' + {tree_mb:,.1f} MB of priorities' if tree_mb else ''}. "
            f"Its budget is {allowed_mb:,.1f} MB ({limit}). {cure}."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
