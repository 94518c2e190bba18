"""Metrics for TensorBoard, written as they come: tensorboardX's own writer thread hangs on a full disk."""

import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import masked_crc32c

from hogwild.metrics.collector import Record
from hogwild.metrics.telemetry import Histogram

PREFIX = "events.out.tfevents."
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")


class _Stored(NamedTuple):
    path: Path
    start: int
    event: Any


class TensorBoardSink:
    """A new event file for each start of a run. Earlier files lose what followed the step resumed from."""

    def __init__(self, folder: Path, env_steps: int) -> None:
        self._folder, self._step = folder, env_steps
        self._at_step: list[_Stored] = []  # the events that hold values of `_step`
        self._path: Path | None = None
        self._end = 0

    def write(self, record: Record) -> None:
        if self._path is None:
            self._path = self._next_file()
        if not self._end:
            # The restart mark is for a TensorBoard that has already read what was dropped.
            restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
            self._append(
                _event(file_version="brain.Event:2"), _event(step=self._step + 1, session_log=restart)
            )
        if record.env_steps != self._step:
            self._step, self._at_step = record.env_steps, []
        self._revise(record.scalars)
        written = {value.tag for stored in self._at_step for value in stored.event.summary.value}
        summary = summary_pb2.Summary()
        for tag, value in record.scalars.items():
            if tag != "time" and tag not in written:  # every event has its time
                summary.value.add(tag=tag, simple_value=value)
        for tag, histogram in record.histograms.items():
            if tag not in written:
                summary.value.add(tag=tag, histo=_as_proto(histogram))
        if summary.value:
            stored = _Stored(self._path, self._end, _event(step=record.env_steps, summary=summary))
            self._append(stored.event)
            self._at_step.append(stored)

    def close(self) -> None:
        """Nothing is held back or open."""

    def _next_file(self) -> Path:
        self._folder.mkdir(exist_ok=True)
        numbers = [0]
        for path in self._folder.glob(PREFIX + "[0-9]" * 6):
            numbers.append(int(path.suffix[1:]))
            self._trim(path)
        return self._folder / f"{PREFIX}{max(numbers) + 1:06}"  # TensorBoard reads them in order of name

    def _trim(self, path: Path) -> None:
        kept = 0
        for event, end in _events(path):
            if event.HasField("summary"):
                if event.step > self._step:
                    break
                if event.step == self._step:
                    self._at_step.append(_Stored(path, kept, event))
            kept = end
        with path.open("r+b") as file:
            file.truncate(kept)

    def _revise(self, scalars: dict[str, float]) -> None:
        """A step that is logged again takes the later scalars, as it does in metrics.jsonl.

        Their width is fixed, so an open TensorBoard keeps its place in the file. Histograms' is not.
        """
        for path, start, event in self._at_step:
            for value in event.summary.value:
                if value.tag in scalars and value.HasField("simple_value"):
                    value.simple_value = scalars[value.tag]
            with path.open("r+b") as file:
                file.seek(start)
                file.write(_framed(event))

    def _append(self, *events: Any) -> None:
        assert self._path
        content = b"".join(map(_framed, events))
        with self._path.open("ab") as file:
            file.truncate(self._end)  # a full disk may have left half an event
            file.write(content)
        self._end += len(content)


def _event(**fields: Any) -> Any:
    return event_pb2.Event(wall_time=time.time(), **fields)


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


def _framed(event: Any) -> bytes:
    content = event.SerializeToString()
    header = _HEADER.pack(len(content), masked_crc32c(struct.pack("<Q", len(content))))
    return header + content + _CHECKSUM.pack(masked_crc32c(content))


def _events(path: Path) -> Iterator[tuple[Any, int]]:
    """Each event and where it ends, up to the first that is cut short or damaged."""
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            if checksum != masked_crc32c(header[:8]):
                return
            content = file.read(length)
            if len(file.read(_CHECKSUM.size)) < _CHECKSUM.size:
                return
            try:
                yield event_pb2.Event.FromString(content), file.tell()
            except DecodeError:
                return
