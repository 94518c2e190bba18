"""The triangles of a PLY file, ASCII or binary."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.importers.mesh.faces import strip, triangulated
from hogwild_envs.scenes.scene import Floats

_TYPES = (
    "char uchar short ushort int uint float double "
    "int8 uint8 int16 uint16 int32 uint32 float32 float64 int64 uint64 float16"
)
_CODES = dict(zip(_TYPES.split(), 2 * "bBhHiIfd" + "qQe", strict=True))
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    kind: np.dtype[Any]
    size_kind: np.dtype[Any] | None  # of the number before each list, if it is one


class _Column(NamedTuple):
    values: NDArray[Any]  # of one row after another
    sizes: NDArray[np.int64]  # how many each row has


def ply_triangles(content: bytes) -> Floats:
    elements = _elements(content)
    vertices = np.column_stack([elements["vertex"][axis].values for axis in "xyz"]).astype(np.float64)
    corners, sizes = _corners(elements.get("face"))
    if "tristrips" in elements:
        joined, lengths = _corners(elements["tristrips"])
        joined = np.insert(joined, np.cumsum(lengths), -1)
        strips = (part[part >= 0] for part in np.split(joined, np.flatnonzero(joined < 0)))
        triangles = np.concatenate([part[strip(len(part))] for part in strips])
        corners, sizes = np.append(corners, triangles), np.append(sizes, np.full(len(triangles), 3))
    return triangulated(vertices, corners, sizes)


def _corners(element: dict[str, _Column] | None) -> _Column:
    if not element:
        return _Column(np.zeros(0, np.int64), np.zeros(0, np.int64))
    # Writers disagree about the name.
    values, sizes = (
        element.get("vertex_indices") or element.get("vertex_index") or next(iter(element.values()))
    )
    return _Column(values.astype(np.int64), sizes)


def _elements(content: bytes) -> dict[str, dict[str, _Column]]:
    header, body = re.split(rb"end_header[ \t]*\r?\n", content, maxsplit=1)
    lines = [line.split() for line in header.decode(errors="replace").lower().split("\n") if line.strip()]
    (encoding,) = (words[1] for words in lines if words[0] == "format")

    def kind(name: str) -> np.dtype[Any]:
        return np.dtype(_ORDERS[encoding] + ("d" if encoding == "ascii" else _CODES[name]))

    layouts: list[tuple[str, int, list[_Property]]] = []
    for keyword, *words in lines:
        if keyword == "element":
            layouts.append((words[0], int(words[1]), []))
        elif keyword == "property":
            size_kind = kind(words[1]) if words[0] == "list" else None
            layouts[-1][2].append(_Property(words[-1], kind(words[-2]), size_kind))

    layouts = [(name, count, properties) for name, count, properties in layouts if count > 0 and properties]
    if encoding == "ascii":
        rows = (line for line in io.BytesIO(body) if line.strip())
        return {name: _text_table(rows, count, properties) for name, count, properties in layouts}
    elements, rest = {}, memoryview(body)
    for name, count, properties in layouts:
        elements[name], length = _table(rest, count, properties)
        rest = rest[length:]
    return elements


def _text_table(rows: Iterator[bytes], count: int, properties: list[_Property]) -> dict[str, _Column]:
    """The columns of so many lines. Some writers add numbers, such as a colour, that they do not declare."""
    lines = list(islice(rows, count))
    if len(lines) < count:
        raise ValueError("rows are missing")
    numbers = np.fromstring(b"".join(lines), sep=" ")
    ends = np.cumsum([len(line.split()) for line in lines])
    columns, starts = {}, np.append(0, ends[:-1])
    for name, _, size_kind in properties:
        sizes = np.ones(count, np.int64)
        if size_kind is not None:
            sizes, starts = numbers[starts].astype(np.int64), starts + 1
        if (sizes > ends - starts).any():
            raise ValueError("a row is too short")
        places = np.repeat(starts + sizes - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        columns[name], starts = _Column(numbers[places], sizes), starts + sizes
    return columns


def _table(body: memoryview, count: int, properties: list[_Property]) -> tuple[dict[str, _Column], int]:
    """The columns of so many rows, and their length in bytes."""
    first, width = _row(body, 0, properties)
    if count * width <= len(body):  # in most files every row is laid out as the first
        rows = np.frombuffer(body, np.uint8, count * width).reshape(count, width)
        columns, start = {}, 0
        for (name, kind, size_kind), values in zip(properties, first, strict=True):
            size_bytes = rows[:, start : (start := start + (size_kind.itemsize if size_kind else 0))]
            if (size_bytes != size_bytes[0]).any():
                break
            value_bytes = rows[:, start : (start := start + values.nbytes)]
            columns[name] = _Column(value_bytes.ravel().view(kind), np.full(count, len(values)))
        else:
            return columns, count * width

    table, end = [], 0
    for _ in range(count):
        row, end = _row(body, end, properties)
        table.append(row)
    return {
        one.name: _Column(np.concatenate(lists), np.array([len(values) for values in lists]))
        for one, lists in zip(properties, zip(*table, strict=True), strict=True)
    }, end


def _row(body: memoryview, start: int, properties: list[_Property]) -> tuple[list[NDArray[Any]], int]:
    """The values of each property, and where the next row starts."""
    row = []
    for _, kind, size_kind in properties:
        size = 1
        if size_kind is not None:
            size, start = int(np.frombuffer(body, size_kind, 1, start)[0]), start + size_kind.itemsize
        row.append(np.frombuffer(body, kind, size, start))
        start += row[-1].nbytes
    return row, start
