"""Files of many houses: a house on each line, as in ProcTHOR-10K, or a JSON list of them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, read_json, read_lines

MAX_LIST_BYTES = 1024 * MEGABYTE
LINES_SUFFIXES = (".jsonl", ".ndjson")

_WHAT = "file of houses"
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*(\{|$)")


def holds_many(path: Path) -> bool:
    """Whether a `.json` file is a list, or has a house on each line, going by how it begins."""
    try:
        lines = _lines(path)
        first = next(lines, "")
        if _LIST_OF_OBJECTS.match(first):
            return True
        return first.endswith("}") and '"rooms"' in first and next(lines, "").startswith("{")
    except InputError:
        return False  # loading it will say why


def house_texts(path: Path) -> Iterator[str]:
    """The JSON of each house. Lines are not parsed, and only one is held at a time."""
    lines = _lines(path)
    first = next(lines, "")
    if first.startswith("{") and first != "{":
        yield first
        yield from lines
        return
    document = read_json(path, what=_WHAT, max_bytes=MAX_LIST_BYTES)
    if not document:
        raise InputError(f"{path}: there are no houses in it. Check that it is the right file.")
    yield from map(json.dumps, document if isinstance(document, list) else [document])


def _lines(path: Path) -> Iterator[str]:
    lines = read_lines(path, what=_WHAT, max_bytes=MAX_LIST_BYTES)
    return (line for line in lines if not line.startswith(("#", "//")))
