"""A worker's rotating window of prepared scenes, bounded in bytes."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, Protocol, TypeVar

import numpy as np

from hogwild_envs.errors import InputError, check_range
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Scene

logger = logging.getLogger("hogwild_envs")

VISIT_STEPS = 24_000  # steps played in a scene that has to be loaded again for its next visit
KEPT_VISIT_STEPS = 8_000  # and in one that stays in memory
SMALL_SHARD = 64  # scenes; loading this many once is cheap even with short visits
MAX_FAILURES = 200  # unusable scenes, with no usable one, after which the rest are not tried


class HasBytes(Protocol):
    @property
    def nbytes(self) -> int: ...


P = TypeVar("P", bound=HasBytes)


class UnsuitedScene(InputError):
    """A valid scene that the task cannot use. That is normal, so it is skipped without a warning."""


def warn_unusable(name: str, error: InputError) -> None:
    level = logging.DEBUG if isinstance(error, UnsuitedScene) else logging.WARNING
    logger.log(level, "Skipping scene %s: %s", name, error)


class SceneWindow(Generic[P]):
    """Visits a shard's scenes in turn, several at a time, each for the same number of steps.

    A visit occupies a slot. Whoever plays starts episodes only in slots that are `open`, counts them in
    `running` and their steps off `steps_left`, and calls `rotate` now and then. A scene stays in its
    slot until its last episode ends. Scenes are kept between visits only if the whole shard fits.
    """

    def __init__(
        self,
        library: SceneLibrary,
        prepare: Callable[[Scene], P],
        *,
        agents: int,
        cache_mb: float,
        shard: tuple[int, int],
        while_loading: Callable[[], AbstractContextManager[object]] = nullcontext,
        visit_steps: int | None = None,  # in place of the usual ones
    ) -> None:
        check_range("cache_mb", cache_mb, 0, above=True)
        check_range("The number of workers in shard", shard[1], 1)
        check_range("The worker in shard", shard[0], 0, shard[1] - 1)
        self.library = library
        self._prepare, self._while_loading = prepare, while_loading
        self._limit_bytes = cache_mb * 2**20
        self._shard, self._visit_steps = shard, visit_steps
        self._width = min(max(agents // 2, 4), 32)
        self._visit_scale = max(1, agents // 64)  # a visit outlasts the episodes that begin with it

        slots = self._width + agents
        self.open = np.zeros(slots, np.bool_)
        self.running = np.zeros(slots, np.int64)
        self.steps_left = np.zeros(slots, np.int64)
        self.scene_in: dict[int, int] = {}  # slot: index in the library
        self.prepared: dict[int, P] = {}  # by index in the library

        self._unusable: dict[int, str] = {}
        self._hits = self._loads = self._episodes = 0

    def restart(self, rng: np.random.Generator) -> None:
        """Begin again, with no episode running, in an order that depends only on `rng`."""
        self.open[:], self.running[:] = False, 0
        self.scene_in.clear()
        self._rng = rng
        self._overrun: Counter[int] = Counter()  # steps past a visit's end, which shorten the next
        self._sizes_seen = self._bytes_seen = self._largest_bytes = 0
        self._begin(*self._shard)
        self._fill()

    def rotate(self) -> bool:
        """End the visits that have had their steps and begin others. Returns whether any changed."""
        spent = [slot for slot in self.scene_in if self.steps_left[slot] <= 0]
        if not spent:
            return False
        self.open[spent] = False
        for slot in spent:
            if not self.running[slot]:
                index = self.scene_in.pop(slot)
                if self._shard_fits() or len(self._indices) <= SMALL_SHARD:
                    self._overrun[index] -= int(self.steps_left[slot])
        self._fill()
        return True

    def count_episodes(self, begun: int) -> None:
        """Each load is one episode's miss, and every other episode is a hit."""
        self._episodes += begun
        self._hits = max(self._hits, self._episodes - self._loads)

    def stats(self) -> dict[str, float]:
        return {"hits": self._hits, "loads": self._loads, "bytes": self._bytes()}

    def _begin(self, worker: int, workers: int) -> None:
        count = len(self.library)
        self._indices = range(worker * count // workers, -(-(worker + 1) * count // workers))
        self._low, self._high = worker * count / workers, (worker + 1) * count / workers
        self._offset, self._stride = self._rng.integers(len(self._indices), size=2).tolist()
        while math.gcd(self._stride, len(self._indices)) != 1:
            self._stride += 1
        self._turn = 0

    def _next_visit(self) -> tuple[int, int]:
        """The next scene, and its steps. Workers share those of a scene that straddles their shards."""
        count = len(self._indices)
        if self._turn % count == 0:
            is_kept = self._shard_fits() if self._turn else count <= SMALL_SHARD
            usual = KEPT_VISIT_STEPS if is_kept else VISIT_STEPS
            self._lap_steps = (self._visit_steps or usual) * self._visit_scale
        index = self._indices[(self._offset + self._turn * self._stride) % count]
        self._turn += 1
        return index, math.ceil(self._lap_steps * (min(index + 1, self._high) - max(index, self._low)))

    def _shard_fits(self) -> bool:
        return self._bytes_seen * len(self._indices) <= self._limit_bytes * self._sizes_seen

    def _bytes(self) -> int:
        return sum(scene.nbytes for scene in self.prepared.values())

    def _fill(self) -> None:
        while self.open.sum() < min(self._width, len(self._indices)):
            in_use = set(self.scene_in.values())
            room_bytes = self._limit_bytes - sum(self.prepared[index].nbytes for index in in_use)
            # Keep room for one more, which has to open while the others' last episodes run out.
            needed_bytes = self._largest_bytes * (1 if self._shard_fits() else 2)
            if self.open.any() and room_bytes < needed_bytes and len(in_use) < len(self._indices):
                break
            self._begin_visit()
            self._evict()
        self._evict()

    def _begin_visit(self) -> None:
        while True:
            index, steps = self._next_visit()
            skipped = min(steps, self._overrun[index])
            if skipped:
                self._overrun[index] -= skipped
            if skipped < steps and self._fetch(index):
                break
        slot = next(slot for slot in range(len(self.open)) if slot not in self.scene_in)
        self.scene_in[slot], self.open[slot], self.steps_left[slot] = index, True, steps - skipped
        nbytes = self.prepared[index].nbytes
        self._sizes_seen, self._bytes_seen = self._sizes_seen + 1, self._bytes_seen + nbytes
        self._largest_bytes = max(self._largest_bytes, nbytes)

    def _fetch(self, index: int) -> bool:
        if index in self.prepared:
            return True
        if index not in self._unusable:
            try:
                with self._while_loading():
                    self.prepared[index] = self._prepare(self.library.load(index))
            except InputError as error:
                warn_unusable(self.library.name(index), error)
                self._unusable[index] = str(error)
            else:
                self._loads += 1
                return True
        if not self._loads and len(self._unusable) >= min(len(self.library), MAX_FAILURES):
            raise InputError(
                f"None of the {len(self._unusable)} scenes tried is usable. The last: {self._unusable[index]}"
            )
        if all(other in self._unusable for other in self._indices):
            if len(self._indices) == len(self.library):
                raise InputError(f"No scene is usable any more. The last: {self._unusable[index]}")
            self._begin(0, 1)  # borrow the other workers' scenes
        return False

    def _evict(self) -> None:
        in_use = set(self.scene_in.values())
        excess_bytes = self._bytes() - self._limit_bytes if self._shard_fits() else math.inf
        for index in [index for index in self.prepared if index not in in_use]:
            if excess_bytes > 0:
                excess_bytes -= self.prepared.pop(index).nbytes
