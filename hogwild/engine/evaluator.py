"""When to score a snapshot of the weights, so that the evaluator takes little of the compute."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from hogwild.processes.pool import Pool

Snapshot = TypeVar("Snapshot")
# Shares of the run's CPU time so far: a pass starts only below the first, and pauses at the second.
# It is measured, since a loaded machine gives a run far less than its cores for the time that passes.
STARTING_SHARE, GREATEST_SHARE = 0.04, 0.09


class Evaluator(Generic[Snapshot]):
    """The parent's side. It holds each snapshot until its scores arrive, to be saved as it was scored."""

    def __init__(
        self,
        pool: Pool,
        requests: Callable[[Snapshot], Sequence[Any]],
        *,
        least_seconds: float,
        now: float,
    ) -> None:
        self.pool = pool
        self._requests, self._least_seconds = requests, least_seconds
        self._snapshot: Snapshot | None = None
        self._latest = now
        self._start_up_cpu_seconds: float | None = None

    def due(self, now: float) -> bool:
        """Ask often, since it also paces the pass under way."""
        if self._start_up_cpu_seconds is None:
            self._start_up_cpu_seconds = self.pool.supervisor.cpu_seconds
        compute = self.pool.supervisor.cpu_seconds - self._start_up_cpu_seconds
        self.pool.ration(GREATEST_SHARE * compute)
        affordable = self.pool.cpu_seconds <= STARTING_SHARE * compute
        idle = self._snapshot is None and self.pool.error is None
        return idle and affordable and now - self._latest >= self._least_seconds

    def start(self, snapshot: Snapshot, now: float) -> None:
        """Any pass under way is abandoned."""
        self._snapshot, self._latest = snapshot, now
        self.pool.submit(self._requests(snapshot))

    def finished(self) -> tuple[Snapshot, list[Any]] | None:
        if self._snapshot is None or (answers := self.pool.answers()) is None:
            return None
        snapshot, self._snapshot = self._snapshot, None
        return snapshot, answers
