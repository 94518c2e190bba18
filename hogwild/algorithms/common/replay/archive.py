"""A replay on disk: parts that each hold the steps new at one save, and an index that lists them.

All are .npz files of plain arrays. The index is replaced last, so a kill leaves the earlier save whole.
The folder may hold a user's files too, of any name; the archive knows its own by their contents.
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
from hogwild.algorithms.common.replay.buffer import Replay
from hogwild.algorithms.common.replay.layout import BARE, UNSAFE_SLOTS, Layout
from hogwild.algorithms.common.replay.sum_tree import leaves_of, sum_up
from hogwild.processes.shared_memory import fence
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import PARTIAL_SUFFIX, write_atomically

log = logging.getLogger("hogwild")
FORMAT_VERSION = 1
PART_BYTES = 64 * 2**20
SLOTS_AT_ONCE = 4096
UNSETTLED_SLOTS = 3  # the newest of a lane, which may yet become steps
GEOMETRY = ("shards", "lanes_per_shard", "length")
PART_NAME = re.compile(r"[0-9]{8}\.npz")
PARTIAL_NAME = re.compile(rf"\.(index|[0-9]{{8}})\.npz\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)}")
IN_EVERY_PART = {"action.npy", "reward.npy", "kind.npy", "history.npy"}
DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


class Run(NamedTuple):
    """Consecutive slots of a lane, by serial."""

    lane: int
    start: int
    stop: int


def slots_of(run: Run, length: int) -> np.ndarray:
    return run.lane * length + np.arange(run.start, run.stop) % length


class Archive:
    """Only the parent uses it, while the workers go on writing."""

    def __init__(self, replay: Replay, folder: Path) -> None:
        self._replay, self.folder = replay, folder
        self._index = folder / "index.npz"
        self._parts: dict[int, list[Run]] = {}  # by number, oldest first
        self._saved = np.zeros(replay.layout.lanes, np.int64)  # each lane's `written` at the last save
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
        parts = {n: runs for n, runs in self._parts.items() if any(r.stop > oldest[r.lane] for r in runs)}
        starts = np.maximum(oldest, self._saved - UNSETTLED_SLOTS)
        fresh = [Run(int(n), int(starts[n]), int(written[n])) for n in np.flatnonzero(written > self._saved)]
        newest = max((int(path.stem) for path in self._part_files()), default=0)
        numbers = (number for number in itertools.count(newest + 1) if not self._path(number).exists())
        try:
            for runs in self._in_parts(fresh):
                number = next(numbers)
                if kept := self._write_part(number, runs, written):
                    parts[number] = kept
            header: dict[str, object] = {"format_version": FORMAT_VERSION, "columns": layout.contents.columns}
            header |= {name: getattr(layout, name) for name in GEOMETRY} | {"parts": list(parts.items())}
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
            stored, parts = _described(header, layout)
            priorities = index["priorities"]
        except InputError:
            raise
        except DAMAGE as error:
            path = self._index.resolve()
            cause = f"{path} is unusable ({error})" if path.exists() else "No replay was kept"
            log.warning("%s; learning goes on once a new one has been gathered", cause)
            return
        source = self._replay if stored == layout else Replay(stored, on_disk=self._scratch_folder())
        self._parts = self._load(source, parts, priorities)
        if source is self._replay:
            self._saved = source.arrays["written"].copy()
        else:
            pour(source, self._replay)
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

    def _in_parts(self, runs: list[Run]) -> Iterator[list[Run]]:
        slot_bytes = sum(shape.nbytes for shape in self._replay.layout.contents.columns.values())
        most = max(1, PART_BYTES // slot_bytes)
        part: list[Run] = []
        room = most
        for lane, start, stop in runs:
            while start < stop:
                part.append(Run(lane, start, start := min(stop, start + room)))
                if not (room := room - (part[-1].stop - part[-1].start)):
                    yield part
                    part, room = [], most
        if part:
            yield part

    def _scratch_folder(self) -> Path | None:
        """Where to repack, if not in memory. Writing to a map of a full disk would kill the process."""
        needed = sum(path.stat().st_size for path in [self._index, *self._part_files()])
        return self.folder if shutil.disk_usage(self.folder).free > 4 * needed else None

    def _write_part(self, number: int, runs: list[Run], written: np.ndarray) -> list[Run]:
        """Returns what it holds of the runs, whose oldest slots a writer may have reached meanwhile."""
        layout, arrays = self._replay.layout, self._replay.arrays
        lanes = np.concatenate([np.full(run.stop - run.start, run.lane) for run in runs])
        serials = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        slots = lanes * layout.length + serials % layout.length
        # Kinds first: a slot that is a step by now has its action and reward already.
        part = {}
        for name in sorted(layout.contents.columns, key="kind".__ne__):
            fence()
            part[name] = arrays[name][slots]
        fence()
        part["kind"][serials == written[lanes] - 1] = BARE
        oldest = arrays["written"] + UNSAFE_SLOTS - layout.length
        kept = [run._replace(start=max(run.start, int(oldest[run.lane]))) for run in runs]
        if kept := [run for run in kept if run.start < run.stop]:
            _write(self._path(number), {name: rows[serials >= oldest[lanes]] for name, rows in part.items()})
            self._own.add(self._path(number))
        return kept

    def _load(
        self, replay: Replay, parts: dict[int, list[Run]], priorities: np.ndarray
    ) -> dict[int, list[Run]]:
        layout, arrays = replay.layout, replay.arrays
        columns, loaded = layout.contents.columns, {}
        unbroken_from = [0] * layout.lanes
        for number, runs in parts.items():
            try:
                part = _read(self._path(number))
                slots = np.concatenate([slots_of(run, layout.length) for run in runs])
                if any(part[name].shape != (len(slots), *s.dimensions) for name, s in columns.items()):
                    raise ValueError("it does not match the index")
            except DAMAGE as error:
                log.warning(
                    "%s is unusable (%s); its steps are left out", self._path(number).resolve(), error
                )
                continue
            for lane, start, _ in runs:
                if start > arrays["written"][lane]:  # what lay between is lost, and no window may run into it
                    before = Run(lane, max(0, arrays["written"][lane] - 1, start - layout.length), start)
                    arrays["kind"][slots_of(before, layout.length)] = BARE
                    unbroken_from[lane] = start
            for name in columns:
                arrays[name][slots] = part[name]
            for run in runs:
                without_history(replay, run, unbroken_from[run.lane])
                arrays["written"][run.lane] = run.stop
            loaded[number] = runs
        for lane, written in enumerate(arrays["written"].tolist()):
            arrays["kind"][lane * layout.length + (written - 1) % layout.length] = BARE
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
        except DAMAGE:
            pass
        return None

    def _find_own(self) -> None:
        """An index vouches for a damaged part, and a part for a damaged index."""
        present, listed = set(self.folder.glob("*")), self._listed()
        self._own = present & (self._own | (listed or set()))
        self._own |= {p for p in present - self._own if PARTIAL_NAME.fullmatch(p.name) or _is_part(p)}
        if self._index in present and (listed is not None or self._part_files()):
            self._own.add(self._index)

    def _remove_unlisted(self) -> None:
        """By the index on disk, which after a failed save may be an earlier run's."""
        self._remove(self._own - {self._index} - (self._listed() or set()))

    def _remove(self, paths: set[Path]) -> None:
        for path in list(paths):
            path.unlink(missing_ok=True)
            self._own.remove(path)


def _is_part(path: Path) -> bool:
    if PART_NAME.fullmatch(path.name):
        with suppress(*DAMAGE), zipfile.ZipFile(path) as file:
            return set(file.namelist()) >= IN_EVERY_PART
    return False


def _described(header: dict, layout: Layout) -> tuple[Layout, dict[int, list[Run]]]:
    shards, lanes_per_shard, length = (int(header[name]) for name in GEOMETRY)
    stored = dataclasses.replace(layout, shards=shards, lanes_per_shard=lanes_per_shard, length=length)
    parts = {int(number): [Run(*map(int, run)) for run in runs] for number, runs in header["parts"]}
    runs = [run for runs in parts.values() for run in runs]
    fit = all(0 <= lane < stored.lanes and 0 <= start < stop <= start + length for lane, start, stop in runs)
    if not fit or min(shards, lanes_per_shard, length) < 1:
        raise ValueError("its parts lie outside its lanes")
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


def without_history(replay: Replay, run: Run, first: int) -> None:
    """Keep the steps of `run` whose frames lie before the serial `first` from being drawn."""
    slots = slots_of(run, replay.layout.length)
    reach = np.arange(run.start, run.stop) - replay.arrays["history"][slots]
    replay.arrays["kind"][slots[reach < first]] = BARE


def pour(source: Replay, target: Replay) -> None:
    """Share out `source`'s steps evenly among the lanes of an empty `target`; the oldest may not fit."""
    layout, frames = target.layout, target.layout.contents.stacked_frames
    room = layout.lanes * (layout.length - UNSAFE_SLOTS - frames)
    written = source.arrays["written"]
    sizes = np.minimum(written, source.layout.length)
    sizes = (sizes * min(1.0, room / max(1, sizes.sum()))).astype(np.int64)
    runs = [Run(lane, written[lane] - size, written[lane]) for lane, size in enumerate(sizes)]
    for run in runs:
        without_history(source, run, run.start)
    order = np.concatenate([slots_of(run, source.layout.length) for run in runs])
    cuts = np.linspace(0, len(order), layout.lanes + 1).astype(np.int64)
    for lane, (start, stop) in enumerate(pairwise(cuts)):
        # With the frames before its first step, and the observation after its last.
        first = max(0, start - frames + 1)
        taken, place = order[first : stop + 1], lane * layout.length
        _copy(source, taken, target, place)
        kinds = target.arrays["kind"][place : place + len(taken)]
        kinds[: start - first] = kinds[stop - first :] = BARE
        target.arrays["written"][lane] = len(taken)


def _copy(source: Replay, slots: np.ndarray, target: Replay, place: int) -> None:
    pairs = [(source.arrays[name], target.arrays[name]) for name in target.layout.contents.columns]
    if target.layout.priority_exponent:
        pairs.append((leaves_of(source.arrays["tree"]), leaves_of(target.arrays["tree"])))
    for start in range(0, len(slots), SLOTS_AT_ONCE):
        some = slots[start : start + SLOTS_AT_ONCE]
        for theirs, ours in pairs:
            ours[place + start : place + start + len(some)] = theirs[some]


def recount(replay: Replay) -> None:
    """Bring the counts and the tree into line with slots that were written in bulk."""
    layout, arrays = replay.layout, replay.arrays
    steps = arrays["kind"] != BARE
    arrays["held"][:, 0] = steps.reshape(layout.shards, -1).sum(1)
    if layout.priority_exponent:
        leaves = leaves_of(arrays["tree"])[: layout.slots]
        known = np.isfinite(leaves) & (leaves > 0)
        highest = arrays["highest_priority"][0] = leaves[known].max(initial=1.0)
        leaves[:] = np.where(known, leaves, highest) * steps
        sum_up(arrays["tree"])
