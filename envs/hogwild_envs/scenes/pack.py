"""Packs: many scenes in one versioned HDF5 file, written and read one at a time.

Each table holds the rows of all scenes end to end. Row i of `offsets` says where scene i starts in
each table. Text has a fixed width, so that every size is known before anything is read.
"""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.errors import InputError, check_version
from hogwild_envs.files import OutputKind, replacing
from hogwild_envs.scenes.scene import NO_INDEX, Door, LeftOut, Room, Scene, SceneObject, Surface, Walls

FORMAT = b"hogwild-scenes"
VERSION = 1
PACK_SUFFIXES = (".h5", ".hdf5")

MAX_SCENES = 2_000_000
MAX_READ_BYTES = 256 * 2**20  # for one scene, and for all of the names or words


Tables = dict[str, NDArray[Any]]

_REAL, _INDEX, _BYTE = "<f8", "<i4", "u1"
_WORD = _INDEX  # a row of the pack's words

# Indices count within their own scene. Points are those of the floor's rings, then of the rooms.
ROW_TYPES: dict[str, np.dtype[Any]] = {
    "scenes": np.dtype(
        [
            ("ceiling_m", _REAL),
            ("storey", _INDEX),
            ("source", _WORD),
            ("mesh", _WORD),
            ("to_source", _REAL, (4, 4)),
        ]
    ),
    "points": np.dtype([("xy", _REAL, 2)]),
    "rings": np.dtype([("point_count", _INDEX)]),
    "walls": np.dtype([("segment", _REAL, 4), ("heights_m", _REAL, 2), ("surface", _INDEX)]),
    "rooms": np.dtype([("kind", _WORD), ("point_count", _INDEX), ("floor_surface", _INDEX)]),
    "doors": np.dtype([("segment", _REAL, 4), ("rooms", _INDEX, 2), ("height_m", _REAL)]),
    "objects": np.dtype(
        [
            ("category", _WORD),
            ("centre", _REAL, 2),
            ("size_m", _REAL, 2),
            ("yaw_rad", _REAL),
            ("bottom_m", _REAL),
            ("top_m", _REAL),
            ("colour", _BYTE, 3),
            ("colour_name", _WORD),
            ("room", _INDEX),
            ("support", _INDEX),
        ]
    ),
    "surfaces": np.dtype([("colour", _BYTE, 3), ("texture", _WORD)]),
}

_WORD_FIELDS = {"source", "mesh", "kind", "category", "colour_name", "texture"}
_TABLE_INDEXED_BY = {
    "surface": "surfaces",
    "floor_surface": "surfaces",
    "room": "rooms",
    "rooms": "rooms",
    "support": "objects",
}

_OFFSETS = np.dtype([(table, "<i8") for table in ROW_TYPES])
# Few scenes have any, so this table names its scenes, in order, and is absent when it would be empty.
_LEFT_OUT = np.dtype([("scene", "<i4"), ("cause", "<i4"), ("area_m2", "<f8")])
_HDF5_VERSIONS = ("v110", "v110")  # the first whose indices carry checksums, like our rows
_CHUNK_BYTES = 2**14
_MAX_CHUNK_BYTES = 2**24
_ROWS_PER_WRITE = 50_000
# Any other filter would make HDF5 look for a plug-in and run it.
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}


def is_pack_file(path: str | Path) -> bool:
    return str(path).lower().endswith(PACK_SUFFIXES)


def _holds_a_pack(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        return np.array_equal(file.attrs.get("format"), FORMAT)


PACK = OutputKind("a scene pack", _holds_a_pack, PACK_SUFFIXES)


def write_pack(path: str | Path, scenes: Iterable[Scene]) -> int:
    """Write the scenes and return their number. A failure leaves any old file at `path` whole."""
    with replacing(Path(path)) as partial, _DeferredErrorFile(partial, "w+") as stream:
        try:
            with h5py.File(stream, "w", libver=_HDF5_VERSIONS) as file:
                writer = _PackWriter(file)
                for scene in scenes:
                    writer.add(scene)
                    stream.raise_failure()
                return writer.finish()
        finally:
            stream.raise_failure()


class _DeferredErrorFile(io.FileIO):
    """Keeps write errors from HDF5, which cannot close a file after one and crashes at exit."""

    _failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest and self._failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return size or 0

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure


class _PackWriter:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._names: dict[str, None] = {}
        self._words: dict[str, int] = {}
        self._offsets = [(0,) * len(ROW_TYPES)]
        self._waiting: list[Tables] = []
        self._left_out: list[tuple[int, int, float]] = []
        self._rows_written = 0

    def add(self, scene: Scene) -> None:
        if scene.name in self._names:
            raise InputError(f"Two scenes are called {scene.name!r}; give each scene of a pack its own name.")
        if len(self._names) == MAX_SCENES:
            raise InputError(f"A pack holds at most {MAX_SCENES} scenes; write several into one folder.")
        tables = to_tables(scene, self._number_word)
        if fault := find_fault(tables, len(self._words)):
            raise InputError(f"Scene {scene.name!r} cannot be stored, because {fault}; mend or leave it out.")
        self._left_out += [(len(self._names), self._number_word(p.cause), p.area_m2) for p in scene.left_out]
        self._names[scene.name] = None
        self._waiting.append(tables)
        starts = zip(self._offsets[-1], ROW_TYPES, strict=True)
        self._offsets.append(tuple(start + len(tables[table]) for start, table in starts))
        if sum(self._offsets[-1]) - self._rows_written >= _ROWS_PER_WRITE:
            self._flush()

    def finish(self) -> int:
        if not self._names:
            raise InputError("There are no scenes to write; a pack needs at least one.")
        self._flush()
        self._append("offsets", np.array(self._offsets, _OFFSETS))
        if self._left_out:
            self._append("left_out", np.array(self._left_out, _LEFT_OUT))
        for table, texts in (("names", self._names), ("words", self._words)):
            self._append(table, np.array([text.encode(errors="surrogateescape") for text in texts], "S"))
        self._file.attrs["format"] = np.bytes_(FORMAT)
        self._file.attrs["version"] = VERSION
        return len(self._names)

    def _number_word(self, word: str) -> int:
        return self._words.setdefault(word, len(self._words))

    def _flush(self) -> None:
        for table in ROW_TYPES if self._waiting else ():
            self._append(table, np.concatenate([tables[table] for tables in self._waiting]))
        self._waiting.clear()
        self._rows_written = sum(self._offsets[-1])

    def _append(self, table: str, rows: NDArray[Any]) -> None:
        if table not in self._file:
            self._file.create_dataset(
                table,
                shape=(0,),
                maxshape=(None,),
                dtype=rows.dtype,
                chunks=(max(_CHUNK_BYTES // rows.itemsize, 1),),
                compression="gzip",
                shuffle=True,
                fletcher32=True,
                track_times=False,
            )
        dataset = self._file[table]
        start = len(dataset)
        dataset.resize((start + len(rows),))
        dataset[start:] = rows


class _Rows:
    """Reads slices of a table. h5py's slicing works out the row type each time, which is most of a read."""

    def __init__(self, table: h5py.Dataset) -> None:
        self._table = table.id
        self._count = len(table)
        self._row_type = table.dtype
        self._memory_type = h5py.h5t.py_create(table.dtype)
        self._space = table.id.get_space()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, span: slice) -> NDArray[Any]:
        start, end, _ = span.indices(self._count)
        rows = np.zeros(end - start, self._row_type)
        if len(rows):
            self._space.select_hyperslab((start,), rows.shape)
            self._table.read(h5py.h5s.create_simple(rows.shape), self._space, rows, self._memory_type)
        return rows


def _open_for_reading(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=4 * _CHUNK_BYTES)
    except OSError as error:
        if "locking" not in str(error):
            raise
        # This process has it open already, as a notebook may, and HDF5 wants the same choice each time.
        return h5py.File(path, "r", rdcc_nbytes=4 * _CHUNK_BYTES)


class PackReader:
    """An open pack. Each process needs its own; it closes when dropped, or as a context manager."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explaining_damage():
            self._file = _open_for_reading(path)
            try:
                self._check_version()
                self._tables = {name: _Rows(self._open_table(name, row)) for name, row in ROW_TYPES.items()}
                self._offsets = _Rows(self._open_table("offsets", _OFFSETS))
                self._names = _Rows(self._open_table("names"))
                self._words = _decode(self._open_table("words")[:])
                self._left_out = self._read_left_out()
                if not 1 <= len(self._names) == len(self._offsets) - 1 <= MAX_SCENES:
                    raise ValueError(f"it has {len(self._names)} names and {len(self._offsets)} offsets")
            except BaseException:
                self._file.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._names)

    def names(self) -> list[str]:
        with self._explaining_damage():
            return _decode(self._names[:])

    def read(self, index: int) -> Scene:
        index = range(len(self))[index]
        with self._explaining_damage():
            (name,) = _decode(self._names[index : index + 1])
            spans = dict(
                zip(ROW_TYPES, zip(*self._offsets[index : index + 2].tolist(), strict=True), strict=True)
            )
            if not all(0 <= start <= end <= len(self._tables[t]) for t, (start, end) in spans.items()):
                raise ValueError(f"the rows of scene {name!r} lie outside its tables")
            if (
                sum((end - start) * ROW_TYPES[t].itemsize for t, (start, end) in spans.items())
                > MAX_READ_BYTES
            ):
                raise ValueError(f"scene {name!r} is over the limit of {MAX_READ_BYTES >> 20} MiB")
            tables = {table: self._tables[table][start:end] for table, (start, end) in spans.items()}
            if fault := find_fault(tables, len(self._words)):
                raise ValueError(f"in scene {name!r}, {fault}")
            first, last = np.searchsorted(self._left_out["scene"], [index, index + 1])
            rows = self._left_out[first:last].tolist()
            left_out = tuple(LeftOut(area_m2=area_m2, cause=self._words[cause]) for _, cause, area_m2 in rows)
            return replace(from_tables(name, tables, self._words), left_out=left_out)

    def _read_left_out(self) -> NDArray[Any]:
        if self._file.get("left_out", getlink=True) is None:
            return np.zeros(0, _LEFT_OUT)
        table = self._open_table("left_out", _LEFT_OUT)
        if table.nbytes > MAX_READ_BYTES:
            raise ValueError("`left_out` is over the size limit")
        rows = table[:]
        if not ((rows["cause"] >= 0) & (rows["cause"] < len(self._words)) & (rows["area_m2"] >= 0)).all():
            raise ValueError("`left_out` has a cause or an area that cannot be")
        return rows

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"Cannot open {self._path}; check that it is there and readable.") from error
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, OverflowError) as error:
            raise InputError(
                f"{self._path} is damaged, cut short or not a scene pack ({error}). "
                "Copy it again, or make it again with `hogwild scenes generate` or `import`."
            ) from error

    def _attribute(self, name: str, kinds: str) -> Any:
        if name not in self._file.attrs:
            return None
        stored = self._file.attrs.get_id(name)
        return self._file.attrs[name] if stored.shape == () and stored.dtype.kind in kinds else None

    def _check_version(self) -> None:
        version = self._attribute("version", "iu")
        if self._attribute("format", "S") != FORMAT or version is None or version < 1:
            raise InputError(
                f"{self._path} is an HDF5 file but not a scene pack; "
                "make one with `hogwild scenes generate` or `import`."
            )
        check_version(self._path, int(version), VERSION, "make the pack again with this one")

    def _open_table(self, name: str, row_type: np.dtype[Any] | None = None) -> h5py.Dataset:
        """A table of `row_type`, or else of text, whose rows are all inside this file."""
        if not isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"`{name}` is missing, or is a link")
        table = self._file[name]
        if not isinstance(table, h5py.Dataset):
            raise ValueError(f"`{name}` is not a table")
        storage = table.id.get_create_plist()
        if storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count():
            raise ValueError(f"`{name}` keeps its rows in other files")
        if any(storage.get_filter(k)[0] not in _BUILT_IN_FILTERS for k in range(storage.get_nfilters())):
            raise ValueError(f"`{name}` is compressed with something other than gzip")
        if table.ndim != 1 or (table.dtype.kind != "S" if row_type is None else table.dtype != row_type):
            raise ValueError(f"`{name}` has the wrong columns")
        is_long_text = row_type is None and (table.nbytes > MAX_READ_BYTES or len(table) > 2 * MAX_SCENES)
        if is_long_text or math.prod(table.chunks or (1,)) * table.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise ValueError(f"`{name}` is over the size limit")
        return table


def _decode(texts: NDArray[np.bytes_]) -> list[str]:
    return [text.decode(errors="surrogateescape") for text in texts.tolist()]


def to_tables(scene: Scene, number_word: Callable[[str], int]) -> Tables:
    def cell(record: object, field: str) -> Any:
        value = getattr(record, field)
        if field in _WORD_FIELDS:
            return NO_INDEX if value is None else number_word(value)
        return value

    def rows(table: str, records: Sequence[object]) -> NDArray[Any]:
        fields = ROW_TYPES[table].names or ()
        return np.array([tuple(cell(record, f) for f in fields) for record in records], ROW_TYPES[table])

    def columns(table: str, *values: Any) -> NDArray[Any]:
        array = np.zeros(len(values[0]), ROW_TYPES[table])
        for field, column in zip(array.dtype.names or (), values, strict=True):
            array[field] = column
        return array

    outlines = [*scene.floor, *(room.outline for room in scene.rooms)]
    rooms = [(number_word(room.kind), len(room.outline), room.floor_surface) for room in scene.rooms]
    return {
        "scenes": rows("scenes", [scene]),
        "points": columns("points", np.concatenate([np.empty((0, 2)), *outlines])),
        "rings": columns("rings", [len(ring) for ring in scene.floor]),
        "walls": columns("walls", scene.walls.segments, scene.walls.heights_m, scene.walls.surfaces),
        "rooms": np.array(rooms, ROW_TYPES["rooms"]),
        "doors": rows("doors", scene.doors),
        "objects": rows("objects", scene.objects),
        "surfaces": rows("surfaces", scene.surfaces),
    }


def find_fault(tables: Tables, word_count: int) -> str | None:
    """Why these rows are not a valid scene, or None. Kernels use its numbers and indices unchecked."""
    if len(tables["scenes"]) != 1:
        return "it does not have exactly one row of `scenes`"
    for table, rows in tables.items():
        for field in (rows.dtype.names or ()) if len(rows) else ():
            column = rows[field]
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                return f"{table}.{field} is not finite"
            if field in _WORD_FIELDS or field in _TABLE_INDEXED_BY:
                is_word = field in _WORD_FIELDS
                lowest = 0 if is_word and field != "mesh" else NO_INDEX
                limit = word_count if is_word else len(tables[_TABLE_INDEXED_BY[field]])
                if column.min() < lowest or column.max() >= limit:
                    return f"{table}.{field} refers to a row that is not there"
    counts = _point_counts(tables)
    if sum(counts) != len(tables["points"]) or min(counts, default=3) < 3:
        return "its outlines do not match its points"
    return None


def _point_counts(tables: Tables) -> list[int]:
    return tables["rings"]["point_count"].tolist() + tables["rooms"]["point_count"].tolist()


def from_tables(name: str, tables: Tables, words: list[str]) -> Scene:
    def records(table: str) -> list[dict[str, Any]]:
        rows = tables[table]
        fields = rows.dtype.names or ()
        columns = []
        for field in fields:
            column = rows[field].tolist()
            if field in _WORD_FIELDS:
                column = [None if word == NO_INDEX else words[word] for word in column]
            elif rows[field].ndim > 1:
                column = map(tuple, column)
            columns.append(column)
        return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]

    outlines = np.split(tables["points"]["xy"].copy(), np.cumsum(_point_counts(tables), dtype=int))[:-1]
    ring_count = len(tables["rings"])
    walls = tables["walls"]
    (header,) = records("scenes")
    header["to_source"] = np.array(header["to_source"])
    return Scene(
        name=name,
        floor=tuple(outlines[:ring_count]),
        walls=Walls(
            segments=walls["segment"].copy(),
            heights_m=walls["heights_m"].copy(),
            surfaces=walls["surface"].copy(),
        ),
        rooms=tuple(
            Room(kind=room["kind"], outline=outline, floor_surface=room["floor_surface"])
            for room, outline in zip(records("rooms"), outlines[ring_count:], strict=True)
        ),
        doors=tuple(Door(**door) for door in records("doors")),
        objects=tuple(SceneObject(**item) for item in records("objects")),
        surfaces=tuple(Surface(**surface) for surface in records("surfaces")),
        **header,
    )
