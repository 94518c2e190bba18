"""Metrics for TensorBoard, written as they come: tensorboardX's own writer thread hangs on a full disk."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import RecordWriter

from hogwild.metrics.collector import MetricsRecord
from hogwild.metrics.telemetry import Histogram

PREFIX = "events.out.tfevents."


class TensorBoardSink:
    """Each start of a run adds an event file, and none is ever rewritten.

    A restart mark (`SessionLog.START`) tells TensorBoard to forget the steps from the mark's own on. That
    hides what a killed run logged after its checkpoint, and the old values of a step that is logged again.
    `last` is the last record that a resumed run keeps.
    """

    def __init__(self, folder: Path, last: MetricsRecord | None = None) -> None:
        self._folder, self._last = folder, last
        self._writer: Any = None

    def write(self, record: MetricsRecord) -> None:
        last, events = self._last, []
        if last and last.env_steps == record.env_steps:
            record = MetricsRecord(
                last.env_steps, last.scalars | record.scalars, last.histograms | record.histograms
            )
            events.append(_restart_mark(record.env_steps))
        try:
            if self._writer is None:
                self._writer = RecordWriter(str(self._next_file()))
                events[:0] = [
                    _event(file_version="brain.Event:2"),
                    _restart_mark(last.env_steps + 1 if last else 0),
                ]
            for event in (*events, _summary(record)):
                self._writer.write(event.SerializeToString())
            self._writer.flush()
        except OSError:
            with suppress(OSError):  # the file may end in half an event, so the next write begins another
                self.close()
            raise
        self._last = record

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _next_file(self) -> Path:
        """TensorBoard reads them in order of name. One that a full disk left empty is used again."""
        self._folder.mkdir(exist_ok=True)
        numbers = [
            int(path.suffix[1:]) for path in self._folder.glob(PREFIX + "[0-9]" * 6) if path.stat().st_size
        ]
        return self._folder / f"{PREFIX}{max(numbers, default=0) + 1:06}"


def _event(**fields: Any) -> Any:
    return event_pb2.Event(wall_time=time.time(), **fields)


def _restart_mark(step: int) -> Any:
    return _event(step=step, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))


def _summary(record: MetricsRecord) -> Any:
    summary = summary_pb2.Summary()
    for tag, value in record.scalars.items():
        if tag != "time":  # every event has its time
            summary.value.add(tag=tag, simple_value=value)
    for tag, histogram in record.histograms.items():
        summary.value.add(tag=tag, histo=_as_proto(histogram))
    return _event(step=record.env_steps, summary=summary)


def _as_proto(histogram: Histogram) -> Any:
    counts, edges = histogram.equal_bins()
    return summary_pb2.HistogramProto(
        min=histogram.low,
        max=histogram.high,
        num=histogram.count,
        sum=histogram.total,
        sum_squares=histogram.squares,
        bucket_limit=edges[1:],
        bucket=counts,
    )
