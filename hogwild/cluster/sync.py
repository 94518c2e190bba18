"""Keep the nodes' stores in step, while their workers go on writing to them.

A thread in each node's parent runs rounds with the others. Every round adds up the counters; when it is due,
a round also merges the weights, shares buffers and statistics, or sends the workers' metrics to node 0.
"""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from hogwild.cluster.connection import NodeLink
from hogwild.engine.store import COUNTERS, Store
from hogwild.engine.team import OnReport
from hogwild.engine.worker import REPORT_SECONDS
from hogwild.errors import Interrupted, NodeLost, RunError
from hogwild.metrics.telemetry import Histogram, TelemetryReport
from hogwild.processes.shared_memory import STRIDE, atomic_add

AddUp = Callable[[torch.Tensor], None]  # replaces a tensor with its sum over the nodes

# Each round begins by adding up a header: the counts that each node has made itself, and then these.
RESTARTS, STOPPED, TIME_PROGRESS, REPORTS_DUE, PAUSE_AT = range(len(COUNTERS), len(COUNTERS) + 5)
UPDATES, GRADIENTS = COUNTERS.index("updates"), COUNTERS.index("gradients")
SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.002, 0.25
RATE_MEMORY = 0.8  # for each round
# A merge of the buffers makes each worker drop one update of them, so it waits for this many from each.
GRADIENTS_PER_BUFFER_MERGE = 16
LAST_MERGE_SECONDS = 4.0  # for the last merge, when a signal may soon be followed by a kill


class NodeSync:
    """The thread that runs the rounds. It first copies node 0's store. No worker ever waits for it."""

    def __init__(self, link: NodeLink, store: Store, model: nn.Module, workers: list[int]) -> None:
        """`workers` has the number of workers on each node."""
        for state in (
            store.weights,
            store.moments,
            *store.soap_state.values(),
            store.buffers,
            store.statistics.earlier,
            store.counters,
        ):
            if state.numel():
                link.copy_first(state)
        self._link, self._store = link, store
        self.first_worker, self.all_workers = sum(workers[: link.rank]), sum(workers)
        self._merge_weights = WeightMerge(store, link.size, link.add_up)
        self._merge_buffers = BufferMerge(store, model, link.size, link.add_up)
        self._counters = store.counters.numpy()
        self._at_start = self._counts()
        self._from_others = np.zeros_like(self._at_start)  # what the other nodes have added to our counters
        self._merges = self._merged_updates = 0
        self._merge_seconds = 0.0
        self.outbox = ReportOutbox()  # for the reports of this node's workers, unless it is node 0
        self._inbox: deque[tuple[str, TelemetryReport]] = deque()
        self._reported_at = time.monotonic()
        self._stopped = threading.Event()
        self._own_failure: BaseException | None = None
        self._others_failure: BaseException | None = None
        self.own_restarts = 0  # the parent keeps it up to date
        self.foreign_restarts = 0
        self.leaving = False  # some node has stopped or is lost, so this one should stop too
        atomic_add(self._counters, 0, 0)  # compiled now, and not while the others wait
        link.exchange("ready")
        link.begin_training()
        self._thread = threading.Thread(target=self._run, name="merges")
        self._thread.start()

    def finish(self, failure: BaseException | None) -> BaseException | None:
        """Once the workers have stopped: merge a last time, and return how any other node ended badly."""
        self._own_failure = failure
        self._stopped.set()
        self._thread.join(LAST_MERGE_SECONDS if isinstance(failure, Interrupted) else None)
        return self._others_failure

    def close(self) -> None:
        self._own_failure = self._own_failure if self._stopped.is_set() else RunError("Its parent failed.")
        self._stopped.set()
        self._thread.join()

    def deliver_reports(self, on_report: OnReport) -> None:
        """On node 0: pass on what has come from the other nodes' workers."""
        while self._inbox:
            on_report(*self._inbox.popleft())

    @property
    def has_lost_one(self) -> bool:
        return isinstance(self._others_failure, NodeLost)

    def costs(self) -> dict[str, Any]:
        """What the merges since this start have cost. The wait for the slowest node is not counted."""
        merges = max(1, self._merges)
        return {
            "count": self._merges,
            "bytes": self._merge_weights.nbytes,
            "seconds_mean": self._merge_seconds / merges,
            "updates_mean": self._merged_updates / merges / self._link.size,
        }

    def _run(self) -> None:
        try:
            self._rounds()
            self._others_failure = self._exchange_failures()
        except Exception as error:
            self._others_failure = error
        finally:
            self.leaving = True

    def _rounds(self) -> None:
        """Whether a round merges depends only on its header, so that every node decides alike."""
        wanted = self._link.config.updates * self._link.size
        buffered_gradients, pace, all_working_at = 0, _Pacer(), time.monotonic()
        while True:
            header = self._add_up_headers()
            updates, gradients = int(header[UPDATES]), int(header[GRADIENTS])
            last = header[STOPPED] == self._link.size
            if last or 2 * (updates - self._merged_updates) > wanted:
                started = time.monotonic()
                self._merge_weights()
                self._merge_seconds += time.monotonic() - started
                self._merges, self._merged_updates = self._merges + 1, updates
            if last or gradients - buffered_gradients >= GRADIENTS_PER_BUFFER_MERGE * self.all_workers:
                self._merge_buffers()
                self._store.statistics.exchange(self._link.rank, self._link.size, self._link.add_up)
                buffered_gradients = gradients
            if last or header[REPORTS_DUE]:
                self._exchange_reports()
            if last:
                return
            self.leaving = bool(header[STOPPED])
            if not self.leaving:
                all_working_at = time.monotonic()
            elif time.monotonic() - all_working_at > self._link.config.timeout_seconds:
                raise NodeLost("A node still answers, but is stuck and does not stop with the others.")
            pause = pace.pause(updates, until=self._merged_updates + wanted)
            time.sleep(min(pause, 0.02) if self.leaving else pause)

    def _add_up_headers(self) -> np.ndarray:
        """Also brings the counters, and with them every schedule, up to the whole run's."""
        stopped = self._stopped.is_set()  # first, so that the counts of a stopped node are its last
        own, restarts = self._counts() - self._at_start - self._from_others, self.own_restarts
        clock = self._store.time_progress.numpy()
        pause_at = self._store.pause_at.numpy()
        from_first = [
            float(clock[0]),
            time.monotonic() - self._reported_at >= REPORT_SECONDS,
            int(pause_at[0]),
        ]
        values = [*own.tolist(), restarts, stopped, *([0, 0, 0] if self._link.rank else from_first)]
        header = torch.tensor(values, dtype=torch.float64)
        self._link.add_up(header)
        totals = header.numpy()
        foreign = totals[: len(COUNTERS)].astype(np.int64) - own
        for index, news in enumerate((foreign - self._from_others).tolist()):
            atomic_add(self._counters, index * STRIDE, news)
        self._from_others, self.foreign_restarts = foreign, int(totals[RESTARTS]) - restarts
        if self._link.rank:
            clock[0], pause_at[0] = totals[TIME_PROGRESS], totals[PAUSE_AT]
        return totals

    def _counts(self) -> np.ndarray:
        return self._counters[: len(COUNTERS) * STRIDE : STRIDE].copy()

    def _exchange_reports(self) -> None:
        reports = self._link.exchange(self.outbox.take())
        self._reported_at = time.monotonic()
        if self._link.rank == 0:
            self._inbox.extend(
                (f"node {rank}", _report_from_json(reports[rank])) for rank in range(1, len(reports))
            )

    def _exchange_failures(self) -> BaseException | None:
        """Each node sends a signal's number, an error's text or None. An error outranks a signal."""
        failure = self._own_failure
        told = failure.signal_number if isinstance(failure, Interrupted) else failure and str(failure)[-4000:]
        failures = self._link.exchange(told)
        for rank, other in enumerate(failures):
            if isinstance(other, str) and rank != self._link.rank:
                return RunError(f"Node {rank} failed: {other}")
        return next((Interrupted(other) for other in failures if isinstance(other, int)), None)


class _Pacer:
    """Spaces the rounds by the run's updates and not by the clock, so that load does not alter learning."""

    def __init__(self) -> None:
        self._seen, self._seen_at = 0, time.monotonic()
        self._updates = self._seconds = 0.0  # moving sums over recent rounds

    def pause(self, updates: int, *, until: int) -> float:
        """Seconds until the count of updates, now `updates`, should reach `until`."""
        now = time.monotonic()
        self._updates = RATE_MEMORY * self._updates + updates - self._seen
        self._seconds = RATE_MEMORY * self._seconds + now - self._seen_at
        self._seen, self._seen_at = updates, now
        seconds = (until - updates) * self._seconds / max(self._updates, 1e-9)
        return min(max(seconds, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)


class WeightMerge:
    """Holds the weights that all nodes last agreed on. Frozen parameters are never sent."""

    def __init__(self, store: Store, nodes: int, add_up: AddUp) -> None:
        layout = store.layout
        size = max(span.stop for span in layout.groups.values())
        self._weights, self._nodes, self._add_up = store.weights.numpy()[:size], nodes, add_up
        self._agreed = self._weights.copy()
        self._starts = np.unique([part.start for part in layout.parameters.values() if part.start < size])
        self._sizes = np.diff(self._starts, append=size)
        self._message = torch.zeros(size + len(self._starts))  # a move, and each tensor's squared length
        self.nbytes = self._message.nbytes

    def __call__(self) -> None:
        message = self._message.numpy()
        move, squares = message[: len(self._weights)], message[len(self._weights) :]
        own_move = self._weights - self._agreed
        move[:], squares[:] = own_move, self._squared_lengths(own_move)
        self._add_up(self._message)
        message /= self._nodes
        move *= np.repeat(merge_gains(squares, self._squared_lengths(move), self._nodes), self._sizes)
        self._agreed += move
        # Added, not assigned: what the workers have done meanwhile stays, and goes into the next merge.
        self._weights += move - own_move

    def _squared_lengths(self, flat: np.ndarray) -> np.ndarray:
        return np.add.reduceat(flat * flat, self._starts)


def merge_gains(mean_squares: np.ndarray, squared_means: np.ndarray, nodes: int) -> np.ndarray:
    """By how much to stretch the mean of the nodes' moves, given their squared lengths and the mean's.

    Moves that agree are the same progress made several times, and are averaged (1). Moves at right
    angles are separate progress, and are added (`nodes`); so is the move of a node that alone has worked.
    """
    return np.clip(mean_squares / (squared_means + 1e-30), 1, nodes)


class BufferMerge:
    """Averages running statistics, which keeps a variance positive. Whole-number buffers stay as they are."""

    def __init__(self, store: Store, model: nn.Module, nodes: int, add_up: AddUp) -> None:
        buffers = (model.get_buffer(name) for name in store.layout.buffers)
        self._buffers = [buffer for buffer in buffers if buffer.is_floating_point()]
        self._buffer_version, self._nodes, self._add_up = store.buffer_version.numpy(), nodes, add_up

    def __call__(self) -> None:
        if not self._buffers:
            return
        totals = torch.cat([buffer.detach().double().flatten() for buffer in self._buffers])
        self._add_up(totals)
        for buffer, total in zip(
            self._buffers, totals.split([b.numel() for b in self._buffers]), strict=True
        ):
            buffer.copy_(total.view_as(buffer) / self._nodes)
        self._buffer_version += 1


class ReportOutbox:
    """Sums up a node's reports, which the parent puts in, until the merging thread takes them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._report = TelemetryReport()
        self._levels: dict[str, dict[str, float]] = defaultdict(dict)  # by name and sender

    def put(self, sender: str, report: TelemetryReport) -> None:
        with self._lock:
            self._report.merge(report)
            for name, amount in report.counts.items():
                self._report.counts[name] += amount
            for name, value in report.levels.items():
                self._levels[name][sender] = value

    def take(self) -> dict[str, Any]:
        """Empty the outbox, and return what it held in a form that JSON can carry."""
        with self._lock:
            report, self._report = self._report, TelemetryReport()
            levels = {name: float(sum(by_sender.values())) for name, by_sender in self._levels.items()}
        return {
            "means": {name: [float(number) for number in pair] for name, pair in report.means.items()},
            "spreads": {name: vars(histogram) for name, histogram in report.spreads.items()},
            "histograms": {name: vars(histogram) for name, histogram in report.histograms.items()},
            "counts": {name: float(amount) for name, amount in report.counts.items()},
            "levels": levels,
        }


def _report_from_json(packed: dict[str, Any]) -> TelemetryReport:
    """The inverse of `ReportOutbox.take`."""
    return TelemetryReport(
        means=packed["means"],
        spreads={name: _histogram(**fields) for name, fields in packed["spreads"].items()},
        histograms={name: _histogram(**fields) for name, fields in packed["histograms"].items()},
        counts=packed["counts"],
        levels=packed["levels"],
    )


def _histogram(bins: dict[str, int], **sums: Any) -> Histogram:
    return Histogram(bins=Counter({int(index): count for index, count in bins.items()}), **sums)
