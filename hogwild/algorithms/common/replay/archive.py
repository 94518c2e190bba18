"""A replay on disk: parts that each hold the steps new at one save, and an index that lists them.

All are .npz files of plain arrays. The index is replaced last, so a kill leaves the earlier save whole.
The folder may hold a user's files too, of any name; the archive knows its own by their contents.
A run that resumes with other workers has other rings, and the saved steps are repacked to fit them.
"""

import dataclasses
import errno
import io
import itertools
import json
import logging
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.replay.buffer import ReplayBuffer
from hogwild.algorithms.common.replay.layout import NO_STEP, UNSAFE_SLOTS, ReplayLayout
from hogwild.algorithms.common.replay.sum_tree import leaves_of, rebuild_sums
from hogwild.processes.shared_memory import fence
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import PARTIAL_SUFFIX, write_atomically

log = logging.getLogger("hogwild")
FORMAT_VERSION = 1
PART_BYTES = 64 * 2**20
SLOTS_AT_ONCE = 4096
UNSETTLED_SLOTS = 3  # the newest of a ring, which may yet become steps
GEOMETRY = ("shards", "lanes_per_shard", "length")  # as the index calls them
PART_NAME = re.compile(r"[0-9]{8}\.npz")
PARTIAL_NAME = re.compile(rf"\.(index|[0-9]{{8}})\.npz\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)}")
IN_EVERY_PART = {"action.npy", "reward.npy", "kind.npy", "history.npy"}
READ_ERRORS = (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


class SlotRange(NamedTuple):
    """Consecutive slots of a ring, by serial."""

    ring: int
    start: int
    stop: int


def slots_of(span: SlotRange, length: int) -> np.ndarray:
    return span.ring * length + np.arange(span.start, span.stop) % length


class ReplayArchive:
    """Only the parent uses it, while the workers go on writing."""

    def __init__(self, replay: ReplayBuffer, folder: Path) -> None:
        self._replay, self.folder = replay, folder
        self._index = folder / "index.npz"
        self._parts: dict[int, list[SlotRange]] = {}  # by number, oldest first
        self._saved = np.zeros(replay.layout.rings, np.int64)  # each ring's `written` at the last save
        self._own: set[Path] = set()  # the files that are known to be an archive's

    def save(self) -> None:
        """Raises OSError, after which the earlier save still stands."""
        layout, arrays = self._replay.layout, self._replay.arrays
        written = arrays["written"].copy()
        if (written == self._saved).all():
            return
        self.folder.mkdir(exist_ok=True)
        self._find_own()
        if self._index not in self._own and self._index.exists():
            raise FileExistsError(errno.EEXIST, "its index.npz is not a replay's; move that file away")
        oldest = np.maximum(0, written + UNSAFE_SLOTS - layout.length)
        parts = {n: spans for n, spans in self._parts.items() if any(r.stop > oldest[r.ring] for r in spans)}
        starts = np.maximum(oldest, self._saved - UNSETTLED_SLOTS)
        fresh = [
            SlotRange(int(n), int(starts[n]), int(written[n])) for n in np.flatnonzero(written > self._saved)
        ]
        newest = max((int(path.stem) for path in self._part_files()), default=0)
        numbers = (number for number in itertools.count(newest + 1) if not self._path(number).exists())
        try:
            for spans in self._in_parts(fresh):
                number = next(numbers)
                if kept := self._write_part(number, spans, written):
                    parts[number] = kept
            header: dict[str, object] = {"format_version": FORMAT_VERSION, "columns": layout.contents.columns}
            header |= zip(GEOMETRY, (layout.shards, layout.envs_per_shard, layout.length), strict=True)
            header["parts"] = list(parts.items())
            priorities = leaves_of(arrays["tree"])[: layout.slots].astype(np.float32)
            _write(self._index, {"header": np.array(json.dumps(header)), "priorities": priorities})
            self._own.add(self._index)
            self._parts, self._saved = parts, written
        finally:
            self._remove_unlisted()

    def restore(self) -> None:
        """Fill the empty replay with whatever can be read."""
        layout = self._replay.layout
        self._find_own()
        try:
            index = _read(self._index)
            header = json.loads(index["header"].item())
            cure = f"delete {self.folder.resolve()} to go on with an empty replay"
            check_version(self._index.resolve(), header["format_version"], FORMAT_VERSION, cure)
            if header["columns"] != json.loads(json.dumps(layout.contents.columns)):
                raise ValueError("it holds other observations or actions")
            stored, parts = _parse_header(header, layout)
            priorities = index["priorities"]
        except InputError:
            raise
        except READ_ERRORS as error:
            path = self._index.resolve()
            cause = f"{path} is unusable ({error})" if path.exists() else "No replay was kept"
            log.warning("%s; learning goes on once a new one has been gathered", cause)
            return
        source = self._replay if stored == layout else ReplayBuffer(stored, on_disk=self._scratch_folder())
        self._parts = self._load(source, parts, priorities)
        if source is self._replay:
            self._saved = source.arrays["written"].copy()
        else:
            repack(source, self._replay)
            self._parts = {}
        recount(self._replay)
        log.info("Restored %s steps of replay", f"{len(self._replay):,}")

    def delete(self) -> None:
        """Removes its own files, and the folder if that leaves it empty."""
        with suppress(OSError):
            self._find_own()
            if self._own:
                self._remove(self._own & {self._index})
                self._remove(self._own)
                self.folder.rmdir()

    def _in_parts(self, spans: list[SlotRange]) -> Iterator[list[SlotRange]]:
        """Cut the spans into groups that each fill one file."""
        slot_bytes = sum(shape.nbytes for shape in self._replay.layout.contents.columns.values())
        most = max(1, PART_BYTES // slot_bytes)
        part: list[SlotRange] = []
        room = most
        for ring, start, stop in spans:
            while start < stop:
                part.append(SlotRange(ring, start, start := min(stop, start + room)))
                if not (room := room - (part[-1].stop - part[-1].start)):
                    yield part
                    part, room = [], most
        if part:
            yield part

    def _scratch_folder(self) -> Path | None:
        """Where to repack, if not in memory. Writing to a map of a full disk would kill the process."""
        needed = sum(path.stat().st_size for path in [self._index, *self._part_files()])
        return self.folder if shutil.disk_usage(self.folder).free > 4 * needed else None

    def _write_part(self, number: int, spans: list[SlotRange], written: np.ndarray) -> list[SlotRange]:
        """Returns what it holds of the spans, whose oldest slots a writer may have reached meanwhile."""
        layout, arrays = self._replay.layout, self._replay.arrays
        rings = np.concatenate([np.full(span.stop - span.start, span.ring) for span in spans])
        serials = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        slots = rings * layout.length + serials % layout.length
        # Kinds first: a slot that is a step by now has its action and reward already.
        part = {}
        for name in sorted(layout.contents.columns, key="kind".__ne__):
            fence()
            part[name] = arrays[name][slots]
        fence()
        part["kind"][serials == written[rings] - 1] = NO_STEP
        oldest = arrays["written"] + UNSAFE_SLOTS - layout.length
        kept = [span._replace(start=max(span.start, int(oldest[span.ring]))) for span in spans]
        if kept := [span for span in kept if span.start < span.stop]:
            _write(self._path(number), {name: rows[serials >= oldest[rings]] for name, rows in part.items()})
            self._own.add(self._path(number))
        return kept

    def _load(
        self, replay: ReplayBuffer, parts: dict[int, list[SlotRange]], priorities: np.ndarray
    ) -> dict[int, list[SlotRange]]:
        """Read the parts into `replay`, and return those that could be read."""
        layout, arrays = replay.layout, replay.arrays
        columns, loaded = layout.contents.columns, {}
        unbroken_from = [0] * layout.rings
        for number, spans in parts.items():
            try:
                part = _read(self._path(number))
                slots = np.concatenate([slots_of(span, layout.length) for span in spans])
                if any(part[name].shape != (len(slots), *s.dimensions) for name, s in columns.items()):
                    raise ValueError("it does not match the index")
            except READ_ERRORS as error:
                log.warning(
                    "%s is unusable (%s); its steps are left out", self._path(number).resolve(), error
                )
                continue
            for ring, start, _ in spans:
                # What lay before a gap is lost, and no window may reach into it.
                if start > arrays["written"][ring]:
                    before = SlotRange(
                        ring, max(0, arrays["written"][ring] - 1, start - layout.length), start
                    )
                    arrays["kind"][slots_of(before, layout.length)] = NO_STEP
                    unbroken_from[ring] = start
            for name in columns:
                arrays[name][slots] = part[name]
            for span in spans:
                drop_steps_lacking_frames(replay, span, unbroken_from[span.ring])
                arrays["written"][span.ring] = span.stop
            loaded[number] = spans
        for ring, written in enumerate(arrays["written"].tolist()):
            arrays["kind"][ring * layout.length + (written - 1) % layout.length] = NO_STEP
        if layout.priority_exponent and priorities.shape == (layout.slots,):
            leaves_of(arrays["tree"])[: layout.slots] = priorities
        return loaded

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:08d}.npz"

    def _part_files(self) -> list[Path]:
        return [path for path in self._own if PART_NAME.fullmatch(path.name)]

    def _listed(self) -> set[Path] | None:
        """The parts that the index on disk names, or None if no such index can be read."""
        try:
            with zipfile.ZipFile(self._index) as file:
                header = json.loads(_member(file, "header.npy").item())
            if {"format_version", "columns", *GEOMETRY} <= set(header):
                return {self._path(number) for number, _ in header["parts"]}
        except READ_ERRORS:
            pass
        return None

    def _find_own(self) -> None:
        """A damaged part counts as ours if the index lists it, and a damaged index if a part is ours."""
        present, listed = set(self.folder.glob("*")), self._listed()
        self._own = present & (self._own | (listed or set()))
        self._own |= {p for p in present - self._own if PARTIAL_NAME.fullmatch(p.name) or _is_part(p)}
        if self._index in present and (listed is not None or self._part_files()):
            self._own.add(self._index)

    def _remove_unlisted(self) -> None:
        """Remove the parts that the index on disk does not list. After a failed save that is the old one."""
        self._remove(self._own - {self._index} - (self._listed() or set()))

    def _remove(self, paths: set[Path]) -> None:
        for path in list(paths):
            path.unlink(missing_ok=True)
            self._own.remove(path)


def _is_part(path: Path) -> bool:
    if PART_NAME.fullmatch(path.name):
        with suppress(*READ_ERRORS), zipfile.ZipFile(path) as file:
            return set(file.namelist()) >= IN_EVERY_PART
    return False


def _parse_header(header: dict, layout: ReplayLayout) -> tuple[ReplayLayout, dict[int, list[SlotRange]]]:
    shards, envs_per_shard, length = (int(header[name]) for name in GEOMETRY)
    stored = dataclasses.replace(layout, shards=shards, envs_per_shard=envs_per_shard, length=length)
    parts = {int(number): [SlotRange(*map(int, span)) for span in spans] for number, spans in header["parts"]}
    spans = [span for spans in parts.values() for span in spans]
    fit = all(0 <= ring < stored.rings and 0 <= start < stop <= start + length for ring, start, stop in spans)
    if not fit or min(shards, envs_per_shard, length) < 1:
        raise ValueError("its parts lie outside its rings")
    return stored, parts


def _write(path: Path, arrays: Arrays) -> None:
    content = io.BytesIO()
    np.savez(content, **arrays)  # type: ignore[arg-type]
    write_atomically(path, content.getvalue())


def _read(path: Path) -> Arrays:
    with zipfile.ZipFile(path) as file:
        return {name.removesuffix(".npy"): _member(file, name) for name in file.namelist()}


def _member(file: zipfile.ZipFile, name: str) -> np.ndarray:
    """It is read to its end before it is parsed, as only then is its checksum tested."""
    return np.lib.format.read_array(io.BytesIO(file.read(name)), allow_pickle=False)


def drop_steps_lacking_frames(replay: ReplayBuffer, span: SlotRange, first: int) -> None:
    """Drop the steps of `span` whose stack of frames reaches back before the serial `first`."""
    slots = slots_of(span, replay.layout.length)
    reach = np.arange(span.start, span.stop) - replay.arrays["history"][slots]
    replay.arrays["kind"][slots[reach < first]] = NO_STEP


def repack(source: ReplayBuffer, target: ReplayBuffer) -> None:
    """Share out `source`'s steps evenly among the rings of an empty `target`; the oldest may not fit."""
    layout, frames = target.layout, target.layout.contents.stacked_frames
    room = layout.rings * (layout.length - UNSAFE_SLOTS - frames)
    written = source.arrays["written"]
    sizes = np.minimum(written, source.layout.length)
    sizes = (sizes * min(1.0, room / max(1, sizes.sum()))).astype(np.int64)
    spans = [SlotRange(ring, written[ring] - size, written[ring]) for ring, size in enumerate(sizes)]
    for span in spans:
        drop_steps_lacking_frames(source, span, span.start)
    order = np.concatenate([slots_of(span, source.layout.length) for span in spans])
    cuts = np.linspace(0, len(order), layout.rings + 1).astype(np.int64)
    for ring, (start, stop) in enumerate(pairwise(cuts)):
        # With the frames before its first step, and the observation after its last.
        first = max(0, start - frames + 1)
        taken, place = order[first : stop + 1], ring * layout.length
        _copy(source, taken, target, place)
        kinds = target.arrays["kind"][place : place + len(taken)]
        kinds[: start - first] = kinds[stop - first :] = NO_STEP
        target.arrays["written"][ring] = len(taken)


def _copy(source: ReplayBuffer, slots: np.ndarray, target: ReplayBuffer, place: int) -> None:
    pairs = [(source.arrays[name], target.arrays[name]) for name in target.layout.contents.columns]
    if target.layout.priority_exponent:
        pairs.append((leaves_of(source.arrays["tree"]), leaves_of(target.arrays["tree"])))
    for start in range(0, len(slots), SLOTS_AT_ONCE):
        some = slots[start : start + SLOTS_AT_ONCE]
        for theirs, ours in pairs:
            ours[place + start : place + start + len(some)] = theirs[some]


def recount(replay: ReplayBuffer) -> None:
    """Bring the counts and the tree into line with slots that were written in bulk."""
    layout, arrays = replay.layout, replay.arrays
    steps = arrays["kind"] != NO_STEP
    arrays["held"][:, 0] = steps.reshape(layout.shards, -1).sum(1)
    if layout.priority_exponent:
        leaves = leaves_of(arrays["tree"])[: layout.slots]
        known = np.isfinite(leaves) & (leaves > 0)
        highest = arrays["highest_priority"][0] = leaves[known].max(initial=1.0)
        leaves[:] = np.where(known, leaves, highest) * steps
        rebuild_sums(arrays["tree"])
