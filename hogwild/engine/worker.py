"""The one worker loop: pull, collect, learn, push."""

import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import torch
from numba.core import event as numba_events

from hogwild.engine.protocols import Algorithm, WorkerContext
from hogwild.engine.replica import Replica
from hogwild.engine.statistics import WorkerStatistics
from hogwild.engine.store import Store
from hogwild.metrics.telemetry import Telemetry
from hogwild.processes.child import TURN, ParentLink
from hogwild.processes.compiling import on_all_cores

REPORT_SECONDS = 1.0
MAX_REJECTED_IN_A_ROW = 20
HISTOGRAM_SECONDS = 5.0
MIN_FIRST_WORK_SECONDS = 5.0  # so that the briefest of runs still makes an update

# The parent's orders, and the worker's answers besides its reports. A `WorkerPlan` is a GO with new settings.
GO, LEAVE = "go", "leave"
TURN_ENDED = "turn ended"


@dataclass(frozen=True)
class FirstWorkDone:
    """Tells the parent that the kernels are compiled, so that it starts its clock and the other workers."""

    seconds: float


@dataclass(frozen=True, kw_only=True)
class WorkerPlan:
    """What every worker of a run is told."""

    algorithm: Algorithm
    workers: int  # on this node
    first_worker: int = 0  # the index of this node's first, among those of all nodes
    all_workers: int | None = None  # over all nodes; None with one node
    seed: int
    steps: int | None
    seconds: float | None = None  # of training that are left
    trace: bool = False
    debug_histograms: bool = False
    wrapper_state: Mapping[str, np.ndarray] = field(default_factory=dict)  # the parent keeps it up to date


class TimeIsUp(BaseException):
    """Raised from a heartbeat, to drop a rollout that would outlast the run's minutes."""


class WorkerLoop:
    """One worker's model, source and learner. `work` is one round of the loop."""

    def __init__(
        self, plan: WorkerPlan, store: Store, index: int, restarts: int, heartbeat: Callable[[], None]
    ) -> None:
        number, count = plan.first_worker + index, plan.all_workers or plan.workers
        seeds = np.random.SeedSequence(plan.seed, spawn_key=(number, restarts, store.counts()["env_steps"]))
        _seed_global_generators(seeds)
        self.telemetry = Telemetry(trace=plan.trace, debug_histograms=plan.debug_histograms)
        self._plan, self._store, self._tell_parent = plan, store, heartbeat
        self._first_work_timer: Callable[[], float] | None = None  # set only during `first_work`
        self._out_of_time = False
        self._model = plan.algorithm.build_model()
        self._replica = Replica(store, self._model, index, self.telemetry)
        self._statistics = WorkerStatistics(store.statistics, self._model, index)
        context = WorkerContext(
            index=number,
            count=count,
            seeds=seeds,
            telemetry=self.telemetry,
            heartbeat=self._heartbeat,
            env_steps=lambda: self._replica.env_steps,
            progress=self.progress,
            replay=store.replay,
            statistics=self._statistics,
            wrapper_state=plan.wrapper_state,
            shard=index,
            shared_rows=store.worker_rows.numpy(),
        )
        with self.telemetry.start_up():
            self._source, self._learner = plan.algorithm.build_worker(self._model, context)
        self._time_progress = store.time_progress.numpy()
        self._rejected_in_a_row: Counter[str] = Counter()  # by group: one may fail while the rest go on
        self._histograms_due = 0.0

    def work(self) -> None:
        """Collect once, and make all the updates that follow from it."""
        progress = self.progress()
        with self.telemetry.iteration():
            self._replica.pull()
            self._statistics.pull()  # only here, so that a rollout is learned from as it was seen
            experience = self._source.collect()
            self._replica.add_env_steps(experience.env_steps)
            for group in self._learner.learn(experience):
                self._record_layers()
                self._push(group, progress)
                self._replica.pull()
                self._heartbeat()

    def progress(self) -> float:
        """How much of the run's steps or minutes is spent, whichever is more."""
        by_steps = self._replica.env_steps / self._plan.steps if self._plan.steps else 0.0
        return max(by_steps, float(self._time_progress[0]), float(self._out_of_time))

    def first_work(self) -> float:
        """`work`, timed without the compiling of kernels, since the run's clock starts only after it."""
        compiling, began = numba_events.TimingListener(), time.monotonic()

        def seconds() -> float:
            return max(0.0, time.monotonic() - began - (compiling.duration if compiling.done else 0))

        self._first_work_timer = seconds
        try:
            with numba_events.install_listener("numba:compiler_lock", compiling):
                self.work()
        except TimeIsUp:
            self._out_of_time = True
        self._first_work_timer = None
        return seconds()

    def close(self) -> None:
        self._source.close()

    def _heartbeat(self) -> None:
        """Show that this worker is alive. Until the run's clock has started, also watch the time for it."""
        self._tell_parent()
        left = self._plan.seconds
        if left and self._first_work_timer and self._first_work_timer() >= max(left, MIN_FIRST_WORK_SECONDS):
            raise TimeIsUp

    def _push(self, group: str, progress: float) -> None:
        """Apply the gradient, and give up if one after another is refused as not finite."""
        rejected = 0 if self._replica.push(group, progress) else self._rejected_in_a_row[group] + 1
        self._rejected_in_a_row[group] = rejected
        if rejected >= MAX_REJECTED_IN_A_ROW:
            whose = f" of the {group}" if len(self._store.optimizers) > 1 else ""
            raise FloatingPointError(
                f"{rejected} gradients{whose} in a row were NaN or infinite. None reached the shared "
                "weights. Check the model and the scale of observations and rewards, or lower --lr."
            )

    def _record_layers(self) -> None:
        if self.telemetry.debug_histograms and time.monotonic() >= self._histograms_due:
            self._histograms_due = time.monotonic() + HISTOGRAM_SECONDS
            for name, parameter in self._model.named_parameters():
                self.telemetry.histogram(f"weights/{name}", parameter.detach().numpy())
                if parameter.grad is not None:
                    self.telemetry.histogram(f"gradients/{name}", parameter.grad.to_dense().numpy())


def run_worker(plan: WorkerPlan, index: int, restarts: int, link: ParentLink, store: Store) -> None:
    """A worker process: work while it has a turn, then wait for the next."""
    worker: WorkerLoop | None = None
    reported, has_worked = time.monotonic(), False

    def report() -> None:
        nonlocal reported
        reported = time.monotonic()
        if worker:
            link.send(worker.telemetry.drain())

    try:
        order = link.receive()
        while order != LEAVE:
            if isinstance(order, WorkerPlan):
                if worker:
                    worker.close()
                plan, worker = order, None
            with on_all_cores() if index == 0 else nullcontext():
                worker = worker or WorkerLoop(plan, store, index, restarts, link.heartbeat)
            while worker.progress() < 1 and not store.is_paused():
                if has_worked:
                    worker.work()
                else:
                    link.send(FirstWorkDone(worker.first_work()))
                    has_worked = True
                if time.monotonic() - reported >= REPORT_SECONDS:
                    report()
                if not link.row[TURN]:  # the parent clears this shared flag to end a turn
                    break
            report()
            link.send(TURN_ENDED)
            with worker.telemetry.stage("waiting"):
                order = link.receive()
    finally:
        report()
    if worker:
        worker.close()


def _seed_global_generators(seeds: np.random.SeedSequence) -> None:
    """For users' code: forked children would otherwise all draw the same numbers."""
    seed = int(seeds.generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
