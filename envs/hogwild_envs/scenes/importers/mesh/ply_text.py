"""A PLY file as OBJ text, for those that trimesh refuses or misreads.

In a binary file it needs every face to have as many corners as the first, which Blender's do not.
"""

import io
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

_TYPES = "char uchar short ushort int uint float double int8 uint8 int16 uint16 int32 uint32 float32 float64"
_CODES = dict(zip(_TYPES.split(), 2 * "bBhHiIfd", strict=True))
_LARGE_FACE = re.compile(rb"\n\s*([5-9]|[1-9]\d)(?:[ \t]+\d+){5}")

Read = Callable[[str, int], Sequence[Any]]  # so many values of a type


def has_large_faces(content: bytes) -> bool:
    """Whether an ASCII file seems to have faces of five or more corners."""
    return b"format ascii" in content[:1000] and bool(_LARGE_FACE.search(content))


def ply_as_obj(content: bytes) -> str:
    header, body = re.split(rb"end_header[ \t]*\r?\n", content, maxsplit=1)
    elements: list[tuple[str, int, list[list[str]]]] = []
    for keyword, *words in filter(None, map(str.split, header.decode(errors="replace").splitlines())):
        if keyword == "element":
            elements.append((words[0], int(words[1]), []))
        elif keyword == "property":
            elements[-1][2].append(words)

    read = _reader(header, body)
    lines = []
    for name, count, properties in elements:
        for _ in range(count if properties else 0):
            row = {words[-1]: _property(read, words) for words in properties}
            if name == "vertex":
                lines.append(f"v {row['x']} {row['y']} {row['z']}")
            elif name == "face" and len(corners := row.get("vertex_indices") or row["vertex_index"]) > 2:
                lines.append("f " + " ".join(str(int(corner) + 1) for corner in corners))
    return "\n".join(lines)


def _property(read: Read, words: list[str]) -> Any:
    if words[0] == "list":
        return read(words[2], int(read(words[1], 1)[0]))
    return read(words[0], 1)[0]


def _reader(header: bytes, body: bytes) -> Read:
    if b"format ascii" in header:
        numbers = map(float, body.split())
        return lambda _, count: [next(numbers) for _ in range(count)]
    file, order = io.BytesIO(body), ">" if b"binary_big_endian" in header else "<"

    def read(kind: str, count: int) -> Sequence[Any]:
        layout = f"{order}{count}{_CODES[kind]}"
        return struct.unpack(layout, file.read(min(struct.calcsize(layout), len(body))))

    return read
