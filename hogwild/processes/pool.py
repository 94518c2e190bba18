"""Supervised children that answer requests: the evaluator, and the workers of eval-only mode."""

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from hogwild.metrics.telemetry import Telemetry, TelemetryReport
from hogwild.processes.child import ALLOWANCE_MS, ParentLink
from hogwild.processes.supervisor import Child, Supervisor

# Takes a request and a heartbeat to call. Each child has its own copy, which may keep state.
Handler = Callable[[Any, Callable[[], None]], Any]


class Pool:
    """A request whose child dies goes to the next one. With no names, the caller does the work."""

    def __init__(
        self,
        supervisor: Supervisor,
        handler: Handler,
        names: Sequence[str],
        *,
        trace: bool = False,
        on_report: Callable[[str, TelemetryReport], None] = lambda *_: None,
    ) -> None:
        self.supervisor, self._handler = supervisor, handler
        self._trace, self._on_report = trace, on_report
        self._queue: deque[tuple[int, Any]] = deque()
        self._taken: dict[Child, tuple[int, Any]] = {}
        self._answers: dict[int, Any] = {}
        self._expected = 0
        self.cpu_seconds = 0.0  # spent on all requests so far
        self._cpu_limit = math.inf
        self.error: Exception | None = None  # why a child was given up
        self._children = [supervisor.add(name, self, index) for index, name in enumerate(names)]

    @property
    def restarts(self) -> int:
        return sum(child.restarts for child in self._children)

    def submit(self, requests: Sequence[Any]) -> None:
        """Start on these, and forget any earlier ones."""
        self._taken.clear()
        self._queue, self._answers, self._expected = deque(enumerate(requests)), {}, len(requests)
        self._hand_out()

    def limit_cpu(self, cpu_seconds: float | None) -> None:
        """Make a child pause whenever `self.cpu_seconds`, with its request under way, would pass this.

        With no children, the pause comes between requests.
        """
        self._cpu_limit = math.inf if cpu_seconds is None else cpu_seconds
        for child in self._children:
            left = 0 if cpu_seconds is None else max(1, int(1000 * (cpu_seconds - self.cpu_seconds)))
            child.row[ALLOWANCE_MS] = left

    def answers_so_far(self) -> list[Any]:
        """The answers that have arrived, in the order of the requests."""
        return [self._answers[index] for index in sorted(self._answers)]

    def revive(self) -> None:
        """Give each child that was given up one more chance."""
        self.error = None
        for child in self._children:
            self.supervisor.restart(child)

    def answers(self) -> list[Any] | None:
        """All the answers, in the order of the requests, or None while some are missing."""
        if self._queue and not self._children and self.cpu_seconds <= self._cpu_limit:
            index, request = self._queue.popleft()
            self._answers[index], cpu_seconds = _answer(self._handler, request, lambda: None)
            self.cpu_seconds += cpu_seconds
        return self.answers_so_far() if len(self._answers) == self._expected else None

    def _hand_out(self) -> None:
        for child in self._children:
            if self._queue and child.life and not child.busy:
                self._taken[child] = _, request = self._queue.popleft()
                child.busy = True
                child.send(request)

    def job(self, child: Child) -> Callable[[ParentLink, Any], None]:
        return functools.partial(_serve, self._handler, self._trace)

    def on_start(self, child: Child) -> None:
        self._hand_out()

    def on_message(self, child: Child, message: Any) -> None:
        answer, cpu_seconds, report = message
        if self._queue:  # memory is compared from pass to pass: during the first, a handler fills its cache
            report.trace.snapshots.clear()
        self._on_report(child.name, report)
        self.cpu_seconds += cpu_seconds
        if child in self._taken:
            self._answers[self._taken.pop(child)[0]] = answer
        child.busy, child.productive = False, True
        self._hand_out()

    def on_death(self, child: Child) -> None:
        if child in self._taken:
            self._queue.appendleft(self._taken.pop(child))
            # It has not reported what it spent on that.
            self.cpu_seconds = max(self.cpu_seconds, sum(each.cpu_seconds for each in self._children))

    def on_give_up(self, child: Child, error: Exception) -> None:
        self.error = error


def run_requests(
    handler: Handler, requests: Sequence[Any], names: Sequence[str], *, hang_seconds: float
) -> list[Any]:
    """Answer `requests` in children with these names, which end with the call."""
    with Supervisor(len(names), hang_seconds=hang_seconds) as supervisor:
        pool = Pool(supervisor, handler, names)
        pool.submit(requests)
        while (answers := pool.answers()) is None:
            supervisor.poll(0.1 if names else 0)
            if pool.error:
                raise pool.error
        return answers


def _answer(handler: Handler, request: Any, heartbeat: Callable[[], None]) -> tuple[Any, float]:
    started = time.process_time()
    return handler(request, heartbeat), time.process_time() - started


def _keep_pace(link: ParentLink, started: float) -> None:
    link.heartbeat()
    while 0 < link.row[ALLOWANCE_MS] < 1000 * (time.process_time() - started):
        time.sleep(0.05)
        link.heartbeat()


def _serve(handler: Handler, trace: bool, link: ParentLink, _: Any) -> None:
    telemetry = Telemetry(trace=trace)
    while True:
        with telemetry.stage("waiting"):
            request = link.receive()
        with telemetry.iteration(), telemetry.stage("evaluation"):
            answer = _answer(handler, request, functools.partial(_keep_pace, link, time.process_time()))
        link.send((*answer, telemetry.drain()))
