"""Read users' files as they were really saved, within limits, with errors that name cause and cure.

`what` says what a file should be, without an article: "episode file".
"""

import codecs
import gzip
import io
import json
import math
import os
import re
import reprlib
import stat
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hogwild_envs.errors import InputError

MAX_NESTING = 64
MEGABYTE = 1 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_LFS_MAGIC = b"version https://git-lfs"
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STARTS_AS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[][^\0]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
# Unclosed strings and comments match too, which keeps the scans linear.
_STRING = r'(?P<string>"(?:[^"\\\n]++|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|(?://|#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """Put `subject`, usually a path, in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def read_bytes(path: str | Path, *, what: str, max_bytes: int) -> bytes:
    """The content of a regular file, unpacked if it is gzipped."""
    with errors_about(path):
        content = _read_regular(Path(path), what, max_bytes)
        if content.startswith(_GZIP_MAGIC):
            content = _unpack(content, what, max_bytes)
        if not content:
            raise InputError(f"the {what} is empty. Save or copy it again.")
        if content.startswith(_LFS_MAGIC):
            raise InputError(f"this is a Git LFS pointer, not the {what}. Run `git lfs pull` to fetch it.")
    return content


def read_text(path: str | Path, *, what: str, max_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end a newline."""
    content = read_bytes(path, what=what, max_bytes=max_bytes)
    with errors_about(path):
        text = _decode(content, what).replace("\r\n", "\n").replace("\r", "\n")
        if not text or text.isspace():
            raise InputError(f"the {what} is empty. Save or copy it again.")
    return text


def read_json(path: str | Path, *, what: str, max_bytes: int) -> Any:
    """A JSON document. Comments and trailing commas are allowed; `as_number` refuses NaN."""
    text = read_text(path, what=what, max_bytes=max_bytes)
    with errors_about(path):
        return parse_json(text, what=what)


def read_lines(path: str | Path, *, what: str, max_bytes: int) -> Iterator[str]:
    """The lines that are not blank, stripped, of a file that may be too large to hold.

    `max_bytes` limits one line, or a whole file that is not in UTF-8.
    """
    with suppress(_NotPlainUtf8):
        yield from _stream_lines(Path(path), what, max_bytes)
        return
    yield from filter(None, map(str.strip, read_text(path, what=what, max_bytes=max_bytes).split("\n")))


def parse_json(text: str, *, what: str) -> Any:
    too_deep = InputError(f"the {what} is nested more than {MAX_NESTING} levels deep. Is it the right file?")
    try:
        document = _parse_json(text)
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(error.doc.rstrip())
        cure = "It stops early; copy it again." if cut_short else "Correct it there."
        raise InputError(
            f"the {what} is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}). {cure}"
        ) from None
    except RecursionError:
        raise too_deep from None
    if _nests_deeper_than(document, MAX_NESTING):
        raise too_deep
    return document


def as_number(value: object, name: str) -> float:
    """A finite number, which may be quoted."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value.replace("−", "-") if isinstance(value, str) else value)
            if math.isfinite(number):
                return number
    raise InputError(f"{name} is {reprlib.repr(value)}; write a finite number with a point, such as 0.05.")


def as_numbers(value: object, name: str, parts: tuple[str, ...]) -> list[float]:
    """A list with one finite number for each of `parts`."""
    if not isinstance(value, list) or len(value) != len(parts):
        raise InputError(
            f"{name} is {reprlib.repr(value)}; write {len(parts)} numbers: [{', '.join(parts)}]."
        )
    return [as_number(item, f"{part} of {name}") for part, item in zip(parts, value, strict=True)]


def loose_name(name: str) -> str:
    """A file name without the differences that Windows and macOS ignore: case and accent encoding."""
    return unicodedata.normalize("NFC", name).casefold()


class _NotPlainUtf8(Exception):
    """Raised before the first line, for a file that `read_text` has to decode or explain."""


def _stream_lines(path: Path, what: str, max_bytes: int) -> Iterator[str]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (never raises)
        raise _NotPlainUtf8
    try:
        with path.open("rb") as raw:
            file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            if not _STARTS_AS_JSON.match(file.peek(64)):
                raise _NotPlainUtf8
            text = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
            while line := text.readline(max_bytes + 1):
                if len(line) > max_bytes:
                    raise InputError(f"{path}: {_too_large(what, max_bytes)}")
                if line := line.strip(" \t\n\x1a\x00"):
                    yield line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the {what} is cut short or damaged ({error}). Copy it again.") from None


def _read_regular(path: Path, what: str, max_bytes: int) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"this is a folder. Give the path of the {what} itself.")
        if not stat.S_ISREG(status.st_mode):  # opening a pipe could wait for ever
            raise InputError(f"this is a pipe or a device. Save the {what} as a regular file.")
        if status.st_size > max_bytes:
            raise _too_large(what, max_bytes)
        with path.open("rb") as file:
            return file.read(status.st_size)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.lexists(path):
            raise InputError(f"this link to the {what} is broken. Restore its target.") from None
        raise InputError(f"there is no such {what}. Check the path.") from None
    except PermissionError:
        raise InputError(f"no permission to read the {what}. Change that with chmod, or copy it.") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"the {what} cannot be read ({error}). Check the path and the disk.") from None


def _unpack(packed: bytes, what: str, max_bytes: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            # Seeking unpacks without keeping anything, so a bomb is refused in constant memory.
            if file.seek(max_bytes + 1) > max_bytes:
                raise _too_large(f"unpacked {what}", max_bytes)
            file.rewind()
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the gzipped {what} is cut short or damaged ({error}). Copy it again.") from None


def _too_large(what: str, max_bytes: int) -> InputError:
    limit = f"{max_bytes / MEGABYTE:g} MB" if max_bytes >= MEGABYTE else f"{max_bytes:,} bytes"
    return InputError(f"the {what} is larger than the limit of {limit}. Check that it is the right file.")


def _decode(content: bytes, what: str) -> str:
    for encoding in _likely_encodings(content):
        with suppress(UnicodeDecodeError):
            # Some tools add a second mark, a DOS end-of-file byte or NUL padding.
            text = content.decode(encoding).lstrip("\ufeff").rstrip("\x1a\x00")
            if not _CONTROL.search(text, 0, 4096):
                return text
    raise InputError(f"this is not text, so it is no {what}. Check the path, or save it as UTF-8.")


def _likely_encodings(content: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return (encoding,)
    # Without a mark, the zero bytes of the first ASCII character give a wide encoding away.
    if content[:1] == b"\0":
        return ("utf-32-be", "utf-16-be")
    if content[1:2] == b"\0":
        return ("utf-32-le", "utf-16-le")
    return ("utf-8", "cp1252", "latin-1")


def _parse_json(text: str) -> Any:
    def parse(source: str) -> Any:
        return json.loads(source, object_pairs_hook=_without_conflicts, parse_int=_integer)

    with suppress(json.JSONDecodeError):
        return parse(text)
    return parse(_TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text)))


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of anything but a string, so that errors keep their line and column."""
    return match["string"] or "\n".join(" " * len(line) for line in match[0].split("\n"))


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 100 else float(digits)  # Python refuses very long integers


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] is not value and mapping[key] != value:
                raise InputError(f"{reprlib.repr(key)} is given twice with different values. Remove one.")
    return mapping


def _nests_deeper_than(document: Any, limit: int) -> bool:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limit):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for group in children for child in group if type(child) in (dict, list)]
    return bool(level)
