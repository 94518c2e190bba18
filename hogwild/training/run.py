"""The parent's loop: supervise, log, evaluate and save until the budget is spent."""

import dataclasses
import logging
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hogwild.cluster.connection import NodeLink
from hogwild.cluster.sync import NodeSync
from hogwild.config.run import TrainConfig
from hogwild.config.values import Values, nest
from hogwild.engine.protocols import WORKER_STEPS
from hogwild.engine.team import Team
from hogwild.engine.worker import TimeIsUp
from hogwild.errors import Interrupted, NodeLost, RunError
from hogwild.evaluation.wording import origin_text
from hogwild.metrics.collector import JsonLinesSink, MetricsCollector, Sink
from hogwild.metrics.progress import ProgressStatus, ProgressView, scoring_progress
from hogwild.metrics.telemetry import TelemetryReport
from hogwild.metrics.trace_log import TraceLog
from hogwild.metrics.wandb import WandbSink
from hogwild.processes.machine import TrainingClock, process_age_seconds
from hogwild.processes.signals import StopSignals
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.claim import HeldFolder
from hogwild.runs.folder import FORMAT_VERSION, RunFolder, write_episode_table
from hogwild.training.callback import Callback, Metrics
from hogwild.training.nodes import start_as_leader
from hogwild.training.preparation import PreparedRun, new_store, start_team
from hogwild.training.saver import Saver
from hogwild.training.validation import Validation
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

HURRIED_SECONDS = 5.0  # from a signal or a failure to giving up on the final scores


class Run:
    """`train` opens and closes, `_supervise` is the loop, and `_finish` saves and scores at the end."""

    def __init__(self, setup: PreparedRun, folder: HeldFolder) -> None:
        self._setup, self._config, self._folder = setup, setup.config, folder
        self._store = new_store(setup)
        self._supervisor = Supervisor(setup.workers + 1, hang_seconds=setup.config.hang_seconds)
        self._first_step = self._env_steps()
        self._set_seconds(setup.resumed.seconds if setup.resumed else 0.0)
        self._earlier_totals = dict(setup.resumed.totals) if setup.resumed else {}
        self._clock: TrainingClock | None = None
        self._saver = Saver(
            folder.pinned,
            setup.resumed,
            setup.replay,
            every_seconds=setup.config.save_seconds,
            every_steps=setup.config.save_steps,
            keep=setup.config.keep_checkpoints,
        )
        self._progress = ProgressView(setup.task.metrics, setup.workers, setup.active)
        self._team: Team | None = None
        self._nodes: NodeSync | None = None
        self._validation: Validation | None = None
        self._startup_seconds: float | None = None
        self._is_training, self._stopped_by_callback = True, False

    def train(
        self, signals: StopSignals, callback: Callback | None = None, link: NodeLink | None = None
    ) -> dict[str, Any]:
        """Returns the summary, or saves and raises what ended the run. `link` is to the other nodes."""
        self._callback = callback
        with ExitStack() as stack:
            if link:
                self._nodes = stack.enter_context(closing(start_as_leader(link, self._setup, self._store)))
            try:
                self._metrics = open_metrics(self._config, self._folder.pinned, self._setup.resumed)
            except OSError as error:
                raise self._folder.original.unusable(error) from None
            stack.callback(self._metrics.close)
            stack.enter_context(self._supervisor)
            self._supervisor.stopping = lambda: signals.received is not None
            log.info("%s", start_message(self._setup, self._folder.original.path))
            if self._setup.resumed:
                log.info("Resuming from step %s", f"{self._first_step:,}")
            else:
                self._saver.save(self._snapshot())
            if not self._is_over():
                self._saver.open_replay(resuming=self._setup.resumed is not None)
            signals.defer()  # from here on, a signal only asks the loop to end
            failure: BaseException | None = None
            try:
                with self._progress.showing(), self._interruptible_if_inline(signals):
                    self._supervise(signals)
            except BaseException as error:
                failure = error
            if self._clock:
                self._clock.close()
            summary, failure = self._finish(signals, failure)
        with nullcontext() if failure else signals.at_once():
            self._write_report(hurried=failure is not None)
        folder = self._folder.locate()
        if folder.path != Path(summary["run_dir"]):  # it was moved or deleted while the report was written
            self._saver.save(self._snapshot())
            summary["run_dir"] = str(folder.path)
            self._folder.pinned().write_summary(summary)
        if failure:
            raise failure
        return summary

    def _write_report(self, *, hurried: bool) -> None:
        try:  # only now, so that training starts sooner; but by now the code may have been upgraded
            from hogwild.report.page import write_report_after_training
        except Exception as error:
            log.warning("No report was written (%s); `hogwild report` will write one", error)
            return
        episodes = self._setup.player.episodes if self._setup.player else None
        write_report_after_training(self._folder.pinned, hurried=hurried, episodes=episodes)

    def _supervise(self, signals: StopSignals) -> None:
        """Start the workers, and then hear them, evaluate, log and save until the run has to end."""
        if self._setup.player:
            self._validation = Validation(
                self._setup, self._supervisor, self._metrics, self._saver, self._store, seconds=self._seconds
            )
        if self._share_spent() >= 1:
            log.info("This run is already complete; a larger --steps or --minutes extends it")
        if self._is_over():
            return
        nodes = self._nodes
        self._team = team = start_team(
            self._setup, self._store, self._supervisor, nodes, self._hear, self._check_time
        )
        stage = self._metrics.telemetry.stage
        while not (
            self._is_over()
            or self._stopped_by_callback
            or self._folder.disturbed
            or signals.received
            or (nodes and nodes.leaving)
        ):
            try:
                wait_seconds = team.tick()
            except TimeIsUp:
                break
            with stage("waiting"):
                self._supervisor.poll(wait_seconds)
            if nodes:
                nodes.deliver_reports(self._metrics.absorb)
            if not team.has_updated:
                continue
            if self._clock is None:  # starting up is not charged to the training time
                self._clock = TrainingClock(self._seconds + team.first_work_seconds)
                self._startup_seconds = process_age_seconds()
            self._read_clock()
            if not self._is_over():  # or the last row and scores are about to come
                self._score_and_log(team)
            if self._saver.due(self._env_steps(), self._seconds):
                with stage("saving"):
                    self._saver.save(self._snapshot())
                    self._saver.save_replay()
            if self._progress.due():
                self._progress.update(self._status())
        self._progress.update(self._status())
        if self._is_over() and self._env_steps() == self._first_step:
            log.warning(
                "The minutes ran out within the first rollout, so nothing was learned. "
                "Give more --minutes, or lower --envs-per-worker."
            )

    def _score_and_log(self, team: Team) -> None:
        stage, validation, scores = self._metrics.telemetry.stage, self._validation, None
        if validation:
            with stage("scheduling evaluation"):
                scores = validation.tick(self._seconds, self._snapshot, workers_wait=team.is_waiting)
        if scores or (
            self._seconds - self._metrics.seconds >= self._config.log_seconds and not team.is_waiting
        ):
            with stage("logging"):
                self._call_back(self._log(), scores)
        if validation and scores and not self._stopped_by_callback:
            validation.let_workers_go_on()

    def _call_back(self, row: dict[str, float], scores: dict[str, Any] | None) -> None:
        if self._callback and not self._stopped_by_callback:
            answer = self._callback(Metrics(row, scores and dict(scores), self._change_stage))
            self._stopped_by_callback = isinstance(answer, bool | np.bool_) and not answer

    def _change_stage(self, changes: Values) -> None:
        curriculum = self._setup.curriculum
        before = curriculum.algorithm
        if self._is_training:
            curriculum.change(changes)
        if self._team and curriculum.algorithm is not before:
            log.info("From step %s, training has %s", f"{self._env_steps():,}", curriculum.stage)
            self._team.switch_to(curriculum.algorithm)

    def _hear(self, sender: str, report: TelemetryReport) -> None:
        self._setup.wrapper_state.update(report.wrapper_state)
        self._metrics.absorb(sender, report)

    def _check_time(self) -> None:
        """The heartbeat of a worker in this process, whose rollout keeps the loop from reading the clock."""
        if self._clock and self._setup.last_second:
            self._read_clock()
            if self._seconds >= self._setup.last_second:
                raise TimeIsUp

    def _interruptible_if_inline(self, signals: StopSignals) -> AbstractContextManager[None]:
        """An environment in this process may never return to a loop that looks for signals."""
        return nullcontext() if self._setup.workers else signals.at_once()

    def _finish(
        self, signals: StopSignals, failure: BaseException | None
    ) -> tuple[dict[str, Any], BaseException | None]:
        """Returns the summary, and what to raise. It saves first, so that no later fault can lose the run."""
        stopped_at, self._is_training = time.monotonic(), False
        try:
            if self._team:
                self._team.stop()
            if self._nodes:
                failure = self._leave_nodes(self._nodes, failure, signals)
        finally:
            final = self._snapshot()
            self._saver.save(final)
        if self._team:
            complete = self._share_spent() >= 1 and not self._saver.problem
            self._saver.save_replay(discard=complete and not self._config.values.get("replay.keep"))
        scores = None
        try:
            if not isinstance(failure, NodeLost):  # the run is about to start again
                hurried = failure or signals.received or (self._folder.disturbed and self._share_spent() < 1)
                scores = self._score_final(final, signals, stopped_at if hurried else None)
        except (Exception, Interrupted) as error:
            failure = failure or error
        final = dataclasses.replace(final, best=self._saver.best, totals=self._totals())
        row, stopped_early = self._log(), self._stopped_by_callback
        try:
            if not (failure or signals.received):
                self._call_back(row, scores)
        except Exception as error:
            failure = error
        pinned, folder = self._folder.pinned(), self._folder.locate()
        if scores or self._folder.disturbed:
            self._saver.save(final)

        failure = self._reason_for_ending(failure, signals, scores, folder.path)
        summary = summary_of(
            final,
            run_dir=folder.path,
            failure=failure,
            paused=self._share_spent() < 1 and self._is_over(),
            stopped_by_callback=stopped_early,
            scores=scores,
            resumed_from_step=self._first_step,
            startup_seconds=self._startup_seconds,
            lost_node=self._nodes is not None and self._nodes.has_lost_one,
            merges=self._nodes.costs() if self._nodes else None,
            evaluator_cpu_seconds=self._validation.pool.cpu_seconds if self._validation else 0.0,
        )
        try:
            pinned.write_summary(summary)  # the smaller first, in case the disk is nearly full
            if self._validation and scores:
                write_episode_table(pinned.episodes, self._validation.rows)
        except InputError as error:
            failure = failure or RunError(str(error), scores=scores)
        if not self._saver.problem:
            log.info("Saved step %s in %s", f"{final.env_steps:,}", folder.path)
        if summary["status"] == "paused":
            log.info(
                "Paused at %.0f%% of its steps, as --minutes counts all of its %.3g minutes so far. "
                "Resume it with more minutes, or with none.",
                *(100 * self._share_spent(), self._seconds / 60),
            )
        if failure:
            log.error("%s", failure, extra={"terminal": False})
        return summary, failure

    def _reason_for_ending(
        self,
        failure: BaseException | None,
        signals: StopSignals,
        scores: dict[str, Any] | None,
        saved_in: Path,
    ) -> BaseException | None:
        """What the caller is told; None for a clean end. A lost save matters more than a signal."""
        if self._folder.disturbed and not self._saver.problem and failure is None and self._share_spent() < 1:
            failure = RunError(
                f"{self._folder.original.path} was {self._folder.disturbed} during the run. "
                f"Its weights are safe in {saved_in}; to go on, give that as --run-dir."
            )
        if self._saver.problem and (failure is None or isinstance(failure, Interrupted)):
            failure = RunError(self._saver.problem, scores=scores)
        if failure is None and signals.received:
            failure = Interrupted(signals.received)
        if failure is None and self._validation and scores is None:
            failure = self._validation.pool.error
        return failure

    def _leave_nodes(
        self, nodes: NodeSync, failure: BaseException | None, signals: StopSignals
    ) -> BaseException | None:
        """Take in the other nodes' last steps, and return how the run as a whole has ended."""
        ending = failure or (Interrupted(signals.received) if signals.received else None)
        verdict = nodes.finish(ending)
        nodes.deliver_reports(self._metrics.absorb)
        if isinstance(verdict, NodeLost) and (signals.received or self._share_spent() >= 1):
            log.warning("%s Its last few updates are left out.", verdict)
            return ending
        return ending or verdict

    def _score_final(
        self, final: Checkpoint, signals: StopSignals, hurried_since: float | None
    ) -> dict[str, Any] | None:
        """After a signal or a failure, the scores are waited for only briefly."""
        if self._validation is None or (hurried_since and final.env_steps == self._first_step):
            return None

        def out_of_time() -> bool:
            nonlocal hurried_since
            if signals.received and hurried_since is None:
                hurried_since = time.monotonic()
            return hurried_since is not None and time.monotonic() - hurried_since > HURRIED_SECONDS

        if hurried_since and not self._setup.workers:  # an environment in this process keeps no deadline
            return None
        with self._interruptible_if_inline(signals), scoring_progress(self._config.log_seconds) as show:
            return self._validation.score_final(final, out_of_time, show)

    def _env_steps(self) -> int:
        return self._store.counts()["env_steps"]

    def _read_clock(self) -> None:
        """Kernels that are first needed late, as a replay's updates are, compile off the clock too."""
        assert self._clock and self._team
        self._set_seconds(max(self._seconds, self._clock.now() - self._team.compiling_seconds()))

    def _set_seconds(self, seconds: float) -> None:
        """Note the training time, and tell the workers, whose schedules may follow it."""
        self._seconds = seconds
        self._store.time_progress.numpy()[0] = self._share_of_minutes()

    def _share_of_minutes(self) -> float:
        return self._seconds / (60 * self._config.minutes) if self._config.minutes else 0.0

    def _share_spent(self) -> float:
        """Of the steps or the minutes, whichever is more."""
        steps = self._config.steps
        return max(self._share_of_minutes(), self._env_steps() / steps if steps else 0.0)

    def _is_over(self) -> bool:
        pause = self._setup.pause_minutes
        return self._share_spent() >= 1 or (pause is not None and self._seconds >= 60 * pause)

    def _totals(self) -> dict[str, float]:
        elsewhere = self._nodes.foreign_restarts if self._nodes else 0
        restarts = {
            "worker_restarts": elsewhere + (self._team.restarts if self._team else 0),
            "evaluator_restarts": self._validation.pool.restarts if self._validation else 0,
        }
        return {
            **self._metrics.totals,
            **{name: self._earlier_totals.get(name, 0) + count for name, count in restarts.items()},
        }

    def _status(self) -> ProgressStatus:
        restarts = int(self._totals()["worker_restarts"])
        return ProgressStatus(
            env_steps=self._env_steps(),
            seconds=self._seconds,
            progress=self._share_spent(),
            restarts=restarts,
        )

    def _log(self) -> dict[str, float]:
        self._folder.locate()  # to notice if it has gone
        status = self._status()
        self._metrics.note(self._totals() | {"updates": self._store.counts()["updates"]})
        worker_steps = self._store.worker_rows[:, WORKER_STEPS].tolist()
        self._metrics.note(self._setup.curriculum.metrics())
        record = self._metrics.flush(status.env_steps, self._seconds, worker_steps)
        self._progress.record(record, status)
        return {"env_steps": record.env_steps, **record.scalars}

    def _snapshot(self) -> Checkpoint:
        self._store.statistics.copy_into(self._setup.model)
        return Checkpoint(
            model={name: tensor.clone() for name, tensor in self._setup.model.state_dict().items()},
            **self._store.state_dict(),
            seconds=self._seconds,
            totals=self._totals(),
            best=self._saver.best,
            config=self._config.plain(),
            spaces=self._setup.spaces.describe(),
            inputs=self._setup.inputs,
            wrapper_state={name: torch.tensor(values) for name, values in self._setup.wrapper_state.items()},
            curriculum=nest(self._setup.curriculum.stage),
        )


def open_metrics(
    config: TrainConfig, locate: Callable[[], RunFolder], resumed: Checkpoint | None
) -> MetricsCollector:
    """With each place that the run logs to. `locate` gives the folder, wherever it has gone."""
    from hogwild.metrics.tensorboard import TensorBoardSink  # here, so that no child carries it

    totals = resumed.totals if resumed else {}
    env_steps, seconds = (resumed.env_steps, resumed.seconds) if resumed else (0, 0.0)
    folder = locate()
    rows = JsonLinesSink(folder.metrics, env_steps)
    sinks: list[Sink] = [rows, TensorBoardSink(folder.path / "tensorboard", rows.last_record())]
    if config.wandb:
        try:
            sinks.append(WandbSink(folder.path.resolve(), config.wandb, config.plain()))
        except OSError as error:
            log.warning("Weights & Biases could not be started (%s); training goes on", error)
    return MetricsCollector(
        sinks,
        totals,
        env_steps,
        seconds,
        TraceLog(lambda *files: locate().write_trace(*files)) if config.trace else None,
    )


def start_message(setup: PreparedRun, run_dir: Path) -> str:
    config = setup.config
    limits = []
    if config.steps:
        limits.append(f"{config.steps:,} steps")
    if config.minutes:
        limits.append(f"{config.minutes:g} minutes")
    path = "fused" if setup.algorithm.fuses(setup.model) else "autograd"
    method = f"{config.algo} ({config.model}, {path})"
    if (config.nodes or 1) > 1:
        method += f" on {config.nodes} nodes"
    lines = [f"Training {config.task} with {method} for {' or '.join(limits)} in {run_dir}"]
    if setup.player and config.eval_scenes:
        lines.append(f"The eval scores, which choose best.pt, are in {origin_text(setup.origin)}")
    if setup.origin["seen_in_training"] and setup.player:
        lines[-1] += ". For held-out scores, give other scenes as --eval-scenes."
    return "\n".join(lines)


def summary_of(
    final: Checkpoint,
    *,
    run_dir: Path,
    failure: BaseException | None,
    paused: bool,
    stopped_by_callback: bool,
    scores: dict[str, Any] | None,
    resumed_from_step: int,
    startup_seconds: float | None,
    evaluator_cpu_seconds: float,
    lost_node: bool,
    merges: dict[str, Any] | None,
) -> dict[str, Any]:
    counters, totals = final.counters, final.totals
    ending = "interrupted" if isinstance(failure, KeyboardInterrupt) else "failed"
    return {
        "format_version": FORMAT_VERSION,
        "status": ending if failure else "paused" if paused else "finished",
        "signal": signal.Signals(failure.signal_number).name if isinstance(failure, Interrupted) else None,
        "stopped_by_callback": stopped_by_callback,
        "run_dir": str(run_dir),
        "env_steps": final.env_steps,
        "updates": counters["updates"],
        "seconds": final.seconds,
        "startup_seconds": startup_seconds,
        "steps_per_second": final.env_steps / final.seconds if final.seconds else 0.0,
        "staleness_mean": counters["staleness"] / max(1, counters["gradients"]),
        "worker_restarts": int(totals["worker_restarts"]),
        "evaluator_restarts": int(totals["evaluator_restarts"]),
        "evaluator_cpu_seconds": evaluator_cpu_seconds,
        "non_finite": {
            kind: int(totals.get(f"non_finite/{kind}", 0))
            for kind in ("observations", "rewards", "gradients")
        },
        "resumed_from_step": resumed_from_step,
        "nodes": final.config.get("nodes", 1),
        "lost_node": lost_node,
        "merges": merges,
        "best": final.best,
        "eval": scores,
    }
