"""A mesh file's triangles, whatever its format, with the readers of OBJ and PLY."""

import io
import re
import warnings
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, decode_text, errors_about, read_bytes
from hogwild_envs.scenes.import_options import Axis
from hogwild_envs.scenes.importers.mesh.faces import strip, triangulated
from hogwild_envs.scenes.importers.mesh.gltf import Gltf
from hogwild_envs.scenes.scene import Floats

MAX_MESH_BYTES = 2048 * MEGABYTE

# Comments, and the texture and normal of a face's corner.
_UNUSED = re.compile(r"#.*|/[-\d/]*")

_TYPES = (
    "char uchar short ushort int uint float double "
    "int8 uint8 int16 uint16 int32 uint32 float32 float64 int64 uint64 float16"
)
_CODES = dict(zip(_TYPES.split(), 2 * "bBhHiIfd" + "qQe", strict=True))
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class LoadedMesh(NamedTuple):
    triangles: Floats  # [T, 3, 3], finite
    stated_up: Axis | None  # only our own exports state it


def read_mesh(path: Path) -> LoadedMesh:
    kind = path.suffix.lower()[1:]
    content, is_ours = read_bytes(path, what="mesh", max_bytes=MAX_MESH_BYTES), False
    with errors_about(path), _explaining_failure(kind):
        if kind in ("glb", "gltf"):
            model = Gltf(content, path.resolve().parent)
            extras = model.scene.get("extras")
            triangles, is_ours = model.triangles(), isinstance(extras, dict) and "hogwild_version" in extras
        else:
            triangles = (
                ply_triangles(content) if kind == "ply" else obj_triangles(decode_text(content, what="mesh"))
            )
        triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
        if not len(triangles):
            raise InputError("it has no triangles. If it is a point cloud, make a surface from it first.")
    return LoadedMesh(triangles, "y" if is_ours else None)


@contextmanager
def _explaining_failure(kind: str) -> Iterator[None]:
    """A bad file stops a parser with whatever exception it runs into."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the mesh is damaged, cut short or not {kind.upper()} ({type(error).__name__}: "
            f"{str(error)[:200]}). Copy it again, or export it again as GLB."
        ) from None


def obj_triangles(text: str) -> Floats:
    coordinates, corners, sizes = array("d"), array("q"), array("q")
    for line in io.StringIO(_UNUSED.sub("", text).replace("\\\n", " ")):
        keyword, *values = line.split() or [""]
        if keyword == "v":
            x, y, z = map(float, values[:3])
            coordinates.extend((x, y, z))
        elif keyword == "f":
            # A negative number counts back from this line, not from the end of the file.
            so_far = len(coordinates) // 3
            corners.extend([number + (so_far if number < 0 else -1) for number in map(int, values)])
            sizes.append(len(values))
        elif keyword == "surf":
            raise InputError("it has free-form surfaces (`surf`). Export it with polygons in place of NURBS.")
    return triangulated(np.reshape(coordinates, (-1, 3)), np.asarray(corners), np.asarray(sizes))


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
    if not re.search(rb"format\s+binary", content[:1000]):
        content = decode_text(content, what="mesh").encode()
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
