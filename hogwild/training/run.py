"""The parent's loop: supervise, log, evaluate and save until the budget is spent."""

import logging
import time
from contextlib import ExitStack
from typing import Any

import psutil

from hogwild.config.typed import plain
from hogwild.engine.clock import AwakeClock
from hogwild.engine.evaluator import Evaluator
from hogwild.engine.machine import usable_cores
from hogwild.engine.pool import Pool
from hogwild.engine.signals import StopSignals
from hogwild.engine.store import Store
from hogwild.engine.supervisor import Supervisor
from hogwild.engine.team import InlineTeam, ProcessTeam, Team
from hogwild.engine.worker import Plan
from hogwild.errors import Interrupted, RunError
from hogwild.report.at_end import write_own_report
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.folder import FORMAT_VERSION, RunFolder
from hogwild.runs.progress import Progress, Status
from hogwild.runs.recording import open_metrics
from hogwild.runs.shelf import Shelf
from hogwild.scoring.player import Request, as_weights
from hogwild.scoring.scores import as_csv, summarise
from hogwild.tasks.catalogue import gradients_per_step
from hogwild.tasks.task import Row
from hogwild.training.preparation import Setup
from hogwild.training.saver import Saver
from hogwild_envs.files import write_atomically

log = logging.getLogger("hogwild")

HURRIED_SECONDS = 5.0  # from a signal or a failure to giving up on the final scores


class Run:
    def __init__(self, setup: Setup, folder: RunFolder) -> None:
        self._setup, self._config, self._folder = setup, setup.config, folder
        self._store = Store(
            setup.model,
            setup.algorithm.groups(),
            workers=max(1, setup.workers),
            gradients_per_step=gradients_per_step(setup.config, setup.active),
        )
        self._supervisor = Supervisor(setup.workers + 1, hang_seconds=setup.config.hang_seconds)
        if setup.resumed:
            self._store.load_state_dict(vars(setup.resumed))
        self._first_step = self._env_steps()
        self._seconds = setup.resumed.seconds if setup.resumed else 0.0
        self._saver = Saver(Shelf(folder.checkpoints), setup.config, setup.resumed)
        self._progress = Progress(setup.task.metrics, setup.workers, setup.active)
        self._team: Team | None = None
        self._evaluator: Evaluator[Checkpoint] | None = None
        self._startup_seconds: float | None = None

    def train(self, signals: StopSignals) -> dict[str, Any]:
        totals = self._setup.resumed.totals if self._setup.resumed else {}
        self._earlier_totals = dict(totals)
        with ExitStack() as stack:
            self._metrics = open_metrics(self._config, self._folder, self._setup.resumed)
            stack.callback(self._metrics.close)
            stack.enter_context(self._supervisor)
            self._announce()
            if not self._setup.resumed:
                self._saver.save(self._snapshot())
            signals.defer()
            failure: BaseException | None = None
            try:
                with self._progress:
                    self._work(signals)
            except BaseException as error:
                failure = error
            summary, failure = self._finish(signals, failure)
        write_own_report(self._folder, hurried=failure is not None)
        if failure:
            raise failure
        return summary

    def _work(self, signals: StopSignals) -> None:
        self._start_evaluator()
        if self._share_spent() >= 1:
            log.info("This run is already complete; a larger --steps or --minutes extends it")
            return
        self._team = team = self._start_team()
        clock: AwakeClock | None = None
        stage = self._metrics.telemetry.stage
        while self._share_spent() < 1 and signals.received is None:
            pause = team.tick()
            with stage("waiting"):
                self._supervisor.poll(pause)
            if not team.working:
                continue
            if clock is None:  # starting up is not charged to the training time
                clock = AwakeClock(self._seconds)
                self._startup_seconds = time.time() - psutil.Process().create_time()
            self._seconds = clock.now()
            with stage("scheduling evaluation"):
                self._evaluate_when_due()
            if self._seconds - self._metrics.seconds >= self._config.log_seconds:
                with stage("logging"):
                    self._log()
            if self._saver.due(self._env_steps(), self._seconds):
                with stage("saving"):
                    self._saver.save(self._snapshot())
            if self._progress.due():
                self._progress.update(self._status())
        self._progress.update(self._status())

    def _finish(
        self, signals: StopSignals, failure: BaseException | None
    ) -> tuple[dict[str, Any], BaseException | None]:
        """Save first; the final scores are waited for only briefly after a signal or a failure."""
        stopping = time.monotonic()
        if self._team:
            self._team.stop()
        final = self._snapshot()
        self._saver.save(final)
        rows = self._score_final(final, signals, stopping if failure or signals.received else None)
        scores = self._accept_scores(final, rows) if rows else None
        if scores:
            self._saver.save(final)  # now with the best score
        self._log()

        if failure is None and self._saver.problem:
            failure = RunError(self._saver.problem)
        if failure is None and signals.received:
            failure = Interrupted(signals.received)
        if failure is None and self._evaluator and scores is None:
            failure = self._evaluator.pool.error
        summary = self._summary(final, scores, failure)
        try:
            if rows:
                write_atomically(self._folder.episodes, as_csv(rows))
            self._folder.write_summary(summary)
        except OSError as error:
            failure = failure or RunError(
                f"The summary could not be written to {self._folder.path}: {error}."
            )
        if not self._saver.problem:
            log.info("Saved step %s in %s", f"{final.env_steps:,}", self._folder.path)
        if failure:
            log.error("%s", failure, extra={"terminal": False})
        return summary, failure

    def _announce(self) -> None:
        setup, config = self._setup, self._config
        budget = [f"{config.steps:,} steps"] * bool(config.steps) + [f"{config.minutes} minutes"] * bool(
            config.minutes
        )
        log.info(
            "Training %s with %s (%s, %s) for %s in %s",
            config.task,
            config.algo,
            config.model,
            "fused" if setup.algorithm.fuses(setup.model) else "autograd",
            " or ".join(budget),
            self._folder.path,
        )
        if setup.resumed:
            log.info("Resuming from step %s", f"{self._first_step:,}")

    def _start_team(self) -> Team:
        setup, config = self._setup, self._config
        plan = Plan(
            algorithm=setup.algorithm,
            workers=max(1, setup.workers),
            seed=config.seed,
            steps=config.steps,
            trace=config.trace,
            debug_histograms=config.debug_histograms,
        )
        if setup.workers == 0:
            return InlineTeam(plan, self._store, on_report=self._metrics.absorb)
        return ProcessTeam(
            plan, self._store, self._supervisor, max_active=setup.active, on_report=self._metrics.absorb
        )

    def _start_evaluator(self) -> None:
        if player := self._setup.player:

            def requests(snapshot: Checkpoint) -> list[Request]:
                return [Request(episodes, as_weights(snapshot.model)) for episodes in player.episodes.batches]

            self._evaluator = Evaluator(
                Pool(
                    self._supervisor,
                    player,
                    ["evaluator"] if self._setup.workers else [],
                    trace=self._config.trace,
                    on_report=self._metrics.absorb,
                ),
                requests,
                cores=min(self._setup.active, usable_cores()),
                least_seconds=self._config.eval_seconds,
                now=self._seconds,
            )

    def _evaluate_when_due(self) -> None:
        if self._evaluator is None:
            return
        if finished := self._evaluator.finished():
            self._accept_scores(finished[0], _joined(finished[1]))
            self._log()
        elif self._evaluator.due(self._seconds):
            self._evaluator.start(self._snapshot(), self._seconds)

    def _score_final(
        self, final: Checkpoint, signals: StopSignals, hurried_since: float | None
    ) -> list[Row] | None:
        if self._evaluator is None:
            return None
        self._evaluator.start(final, self._seconds)
        while not self._evaluator.pool.error:
            if finished := self._evaluator.finished():
                return _joined(finished[1])
            if signals.received and hurried_since is None:
                hurried_since = time.monotonic()
            if hurried_since is not None and time.monotonic() - hurried_since > HURRIED_SECONDS:
                log.warning("There was no time to score the final weights; `hogwild eval` will")
                break
            self._supervisor.poll(0.05 if self._setup.workers else 0)
        return None

    def _accept_scores(self, snapshot: Checkpoint, rows: list[Row]) -> dict[str, Any]:
        metrics = self._setup.task.metrics
        scores = summarise(rows, metrics)
        self._saver.offer_best(snapshot, metrics[0], scores[metrics[0]])
        where = {"env_steps": snapshot.env_steps, "seconds": snapshot.seconds, "episodes": scores["episodes"]}
        self._metrics.note(
            {f"eval/{name}": value for name, value in ({m: scores[m] for m in metrics} | where).items()}
        )
        return scores

    def _env_steps(self) -> int:
        return self._store.counts()["env_steps"]

    def _share_spent(self) -> float:
        """Of the steps or the minutes, whichever is more. It also tells the workers the time."""
        by_time = self._seconds / (60 * self._config.minutes) if self._config.minutes else 0.0
        self._store.time_progress.numpy()[0] = by_time
        return max(by_time, self._env_steps() / self._config.steps if self._config.steps else 0.0)

    def _totals(self) -> dict[str, float]:
        restarts = {
            "worker_restarts": self._team.restarts if self._team else 0,
            "evaluator_restarts": self._evaluator.pool.restarts if self._evaluator else 0,
        }
        return {
            **self._metrics.totals,
            **{name: self._earlier_totals.get(name, 0) + count for name, count in restarts.items()},
        }

    def _status(self) -> Status:
        restarts = int(self._totals()["worker_restarts"])
        return Status(
            env_steps=self._env_steps(),
            seconds=self._seconds,
            progress=self._share_spent(),
            restarts=restarts,
        )

    def _log(self) -> None:
        status = self._status()
        self._metrics.note(self._totals() | {"updates": self._store.counts()["updates"]})
        self._progress.record(self._metrics.flush(status.env_steps, self._seconds), status)

    def _snapshot(self) -> Checkpoint:
        return Checkpoint(
            model={name: tensor.clone() for name, tensor in self._setup.model.state_dict().items()},
            **self._store.state_dict(),
            seconds=self._seconds,
            totals=self._totals(),
            best=self._saver.best,
            config=plain(self._config),
            spaces=self._setup.spaces.describe(),
        )

    def _summary(
        self, final: Checkpoint, scores: dict[str, Any] | None, failure: BaseException | None
    ) -> dict[str, Any]:
        counters, totals = final.counters, self._totals()
        ending = (
            "finished"
            if failure is None
            else "interrupted"
            if isinstance(failure, KeyboardInterrupt)
            else "failed"
        )
        return {
            "format_version": FORMAT_VERSION,
            "status": ending,
            "run_dir": str(self._folder.path),
            "env_steps": final.env_steps,
            "updates": counters["updates"],
            "seconds": final.seconds,
            "startup_seconds": self._startup_seconds,
            "steps_per_second": final.env_steps / final.seconds if final.seconds else 0.0,
            "staleness_mean": counters["staleness"] / max(1, counters["gradients"]),
            "worker_restarts": int(totals["worker_restarts"]),
            "evaluator_restarts": int(totals["evaluator_restarts"]),
            "evaluator_cpu_seconds": self._evaluator.pool.cpu_seconds if self._evaluator else 0.0,
            "non_finite": {
                kind: int(totals.get(f"non_finite/{kind}", 0))
                for kind in ("observations", "rewards", "gradients")
            },
            "resumed_from_step": self._first_step,
            "best": self._saver.best,
            "eval": scores,
        }


def _joined(batches: list[list[Row]]) -> list[Row]:
    return [row for rows in batches for row in rows]
