"""Scoring a run's weights while it trains, for its metrics and best.pt, on a small share of its compute."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import pstdev
from typing import Any, Generic, TypeVar

from hogwild.engine.store import Store
from hogwild.engine.worker import TimeIsUp
from hogwild.evaluation.player import PlayRequest, Weights
from hogwild.evaluation.scores import curve_points, summarise
from hogwild.evaluation.wording import remarks
from hogwild.metrics.collector import MetricsCollector
from hogwild.processes.pool import Pool
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.checkpoint import Checkpoint
from hogwild.tasks.task import DrawsLate, Row
from hogwild.training.preparation import PreparedRun
from hogwild.training.saver import Saver

log = logging.getLogger("hogwild")

_Snapshot = TypeVar("_Snapshot")
# Shares of the run's CPU time so far: a pass starts only below the first, and pauses at the second.
# It is measured, since a loaded machine gives a run far less than its cores for the time that passes.
STARTING_SHARE, GREATEST_SHARE = 0.04, 0.09


class Validation:
    """Hands snapshots to the evaluator, and passes its scores on to the metrics and the saver."""

    def __init__(
        self,
        setup: PreparedRun,
        supervisor: Supervisor,
        metrics: MetricsCollector,
        saver: Saver,
        store: Store,
        *,
        seconds: float,
    ) -> None:
        assert setup.player
        self._supervisor, self._metrics, self._saver = supervisor, metrics, saver
        self._names, self._batches = setup.task.metrics, setup.player.episodes.batches
        self._origin, self._episodes = setup.origin, setup.player.episodes
        self._pause = 0.05 if setup.workers else 0.0
        self.pool = Pool(
            supervisor,
            setup.player,
            ["evaluator"] if setup.workers else [],
            trace=setup.config.trace,
            on_report=metrics.absorb,
        )
        self._schedule = EvaluationSchedule(
            self.pool,
            self._requests,
            least_seconds=setup.config.eval_seconds,
            now=seconds,
        )
        self._store, self._every_steps = store, setup.config.eval_steps
        self._only_final = setup.task.single_instance  # until then, a worker has it open
        self.let_workers_go_on()
        self._warned_of_error = self._warned_of_left_out = False
        self.rows: list[Row] = []  # of the latest pass

    def tick(
        self, seconds: float, snapshot: Callable[[], Checkpoint], *, workers_wait: bool
    ) -> dict[str, Any] | None:
        """Start a pass if one is due. Returns any new scores."""
        if self.pool.error and not self._warned_of_error:
            self._warned_of_error = True
            self._store.pause_at[0] = 0
            log.warning("%s\nTraining goes on, without scores until its end.", self.pool.error)
        if self._every_steps:
            is_due = workers_wait and self._schedule.is_idle
        else:
            is_due = not self._only_final and self._schedule.due(seconds)
        if is_due:
            self._schedule.start(snapshot(), seconds)
        return self._collect()

    def let_workers_go_on(self) -> None:
        """Under --eval-steps, as far as its next multiple."""
        if every := self._every_steps:
            self._store.pause_at[0] = (self._store.counts()["env_steps"] // every + 1) * every

    def score_final(
        self, final: Checkpoint, out_of_time: Callable[[], bool], show: Callable[[int, int], None]
    ) -> dict[str, Any] | None:
        """`show` is often told how many episodes have been played, and how many there are."""
        self.pool.revive()
        self.pool.limit_cpu(None)
        self._schedule.start(final, final.seconds)
        self._draw_meanwhile(out_of_time)
        while not self.pool.error:
            show(sum(map(len, self.pool.answers_so_far())), sum(map(len, self._batches)))
            if scores := self._collect():
                return scores
            if out_of_time():
                return self._score_so_far()
            self._supervisor.poll(self._pause)
        return None

    def _draw_meanwhile(self, out_of_time: Callable[[], bool]) -> None:
        """The report will need the episodes in this process, which only waits while they are scored."""

        def keep_in_touch() -> None:
            self._supervisor.poll(0)
            if out_of_time():
                raise TimeIsUp

        if isinstance(self._episodes, DrawsLate):
            with suppress(TimeIsUp):
                self._episodes.draw(keep_in_touch)

    def _score_so_far(self) -> dict[str, Any] | None:
        """Scores on part of the episodes do not compare with the others, so they go in the summary alone."""
        self.rows = [row for rows in self.pool.answers_so_far() for row in rows]
        if not self.rows:
            log.warning("There was no time to score the final weights; `hogwild eval` will")
            return None
        log.warning("There was time to score the final weights on only %d episodes", len(self.rows))
        return summarise(self.rows, self._names) | self._origin

    def _requests(self, snapshot: Checkpoint) -> list[PlayRequest]:
        return [PlayRequest(episodes, Weights.of(snapshot)) for episodes in self._batches]

    def _collect(self) -> dict[str, Any] | None:
        if (finished := self._schedule.finished()) is None:
            return None
        snapshot, batches = finished
        self.rows = [row for rows in batches for row in rows]
        scores = summarise(self.rows, self._names) | self._origin
        if (warnings := remarks(scores)) and not self._warned_of_left_out:
            self._warned_of_left_out = True
            log.warning(
                "In the evaluator's pass at step %s: %s", f"{snapshot.env_steps:,}", " ".join(warnings)
            )
        if self._names[0] in scores:  # no EQA walk may be long enough for it
            self._saver.offer_best(snapshot, self._names[0], scores[self._names[0]], self._origin)
        values = {name: scores[name] for name in (*scores["ci95"], "episodes")}
        if returns := [row["return"] for row in self.rows if row.get("return") is not None]:
            values |= {"return_min": min(returns), "return_max": max(returns), "return_std": pstdev(returns)}
        left_out = {
            "invalid_episodes": sum(scores["invalid_episodes"].values()),
            "cut_episodes": scores["cut_episodes"],
        }
        values |= {name: count for name, count in left_out.items() if self._warned_of_left_out}
        values |= {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds}
        if self._every_steps and 0 < int(self._store.pause_at[0]) <= snapshot.env_steps:
            over = snapshot.env_steps % self._every_steps  # from the rollouts that were under way
            values |= {"env_steps": snapshot.env_steps - over, "steps_over": over}
        self._metrics.note({f"eval/{name}": value for name, value in values.items()})
        self._metrics.note({f"eval_curve/{name}": value for name, value in curve_points(scores).items()})
        return scores


class EvaluationSchedule(Generic[_Snapshot]):
    """When to start a pass. It holds each snapshot until its scores arrive, to be saved as it was scored."""

    def __init__(
        self,
        pool: Pool,
        requests: Callable[[_Snapshot], Sequence[Any]],
        *,
        least_seconds: float,
        now: float,
    ) -> None:
        self.pool = pool
        self._requests, self._least_seconds = requests, least_seconds
        self._snapshot: _Snapshot | None = None
        self._latest = now
        self._start_up_cpu_seconds: float | None = None

    @property
    def is_idle(self) -> bool:
        return self._snapshot is None and self.pool.error is None

    def due(self, now: float) -> bool:
        """Ask often, since it also paces the pass under way."""
        if self._start_up_cpu_seconds is None:
            self._start_up_cpu_seconds = self.pool.supervisor.cpu_seconds
        compute = self.pool.supervisor.cpu_seconds - self._start_up_cpu_seconds
        self.pool.limit_cpu(GREATEST_SHARE * compute)
        affordable = self.pool.cpu_seconds <= STARTING_SHARE * compute
        return self.is_idle and affordable and now - self._latest >= self._least_seconds

    def start(self, snapshot: _Snapshot, now: float) -> None:
        """Any pass under way is abandoned."""
        self._snapshot, self._latest = snapshot, now
        self.pool.submit(self._requests(snapshot))

    def finished(self) -> tuple[_Snapshot, list[Any]] | None:
        if self._snapshot is None or (answers := self.pool.answers()) is None:
            return None
        snapshot, self._snapshot = self._snapshot, None
        return snapshot, answers
