"""Read users' files as they were really saved, within limits, with errors that name cause and cure.

`what` says what a file should be, without an article: "episode file".
"""

import gzip
import io
import json
import math
import os
import re
import reprlib
import stat
import tomllib
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hogwild_envs.errors import InputError

MAX_NESTING = 64
_MAX_DOTS_IN_A_LINE = 200  # of TOML, whose parser's memory grows with the square of a dotted key's length
MEGABYTE = 1 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_LFS_MAGIC = b"version https://git-lfs"


# Latin-1 takes the five bytes that Windows-1252 lacks, as in a comment in another script.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_PADDING = "\ufeff\x1a\0"  # some tools add a second byte-order mark, a DOS end-of-file byte or NULs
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
        with _opened(Path(path), what) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise _too_large(what, max_bytes)
            if isinstance(file, gzip.GzipFile):
                # Seeking unpacks without keeping anything, so a bomb is refused in constant memory.
                if file.seek(max_bytes + 1) > max_bytes:
                    raise _too_large(f"unpacked {what}", max_bytes)
                file.rewind()
            content = file.read()
        if not content:
            raise _empty(what)
        if content.startswith(_LFS_MAGIC):
            raise InputError(f"this is a Git LFS pointer, not the {what}. Run `git lfs pull` to fetch it.")
    return content


def read_text(path: str | Path, *, what: str, max_bytes: int) -> str:
    content = read_bytes(path, what=what, max_bytes=max_bytes)
    with errors_about(path):
        return decode_text(content, what=what)


def read_json(path: str | Path, *, what: str, max_bytes: int) -> Any:
    """A JSON document. Comments and trailing commas are allowed; `as_number` refuses NaN."""
    text = read_text(path, what=what, max_bytes=max_bytes)
    with errors_about(path):
        return parse_json(text, what=what)


def read_toml_tables(path: str | Path, *, what: str, max_bytes: int, example: str) -> dict[str, Any]:
    """`example` completes "Write lines like"."""
    text = read_text(path, what=what, max_bytes=max_bytes)
    try:
        if any(line.partition("#")[0].count(".") > _MAX_DOTS_IN_A_LINE for line in text.splitlines()):
            raise RecursionError
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Write lines like {example}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; a {what} has sections and plain values.") from None


def read_json_lines(path: str | Path, *, what: str, max_line_bytes: int) -> Iterator[str]:
    """The lines that are not blank, stripped but not parsed, of a JSON file that may be too large to hold."""
    with errors_about(path), _opened(Path(path), what) as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
        while line := text.readline(max_line_bytes + 1):
            if len(line) > max_line_bytes:
                raise _too_large(what, max_line_bytes)
            if line := line.strip(" \t\n" + _PADDING):
                yield line


def decode_text(content: bytes, *, what: str) -> str:
    """In the encoding that its byte-order mark names, or UTF-8, or else Windows-1252. Lines end in LF."""
    import charset_normalizer  # slow to import, and most commands read no text

    # Given a sample, the library guesses from its letters, and misreads short files. Given none
    # (`chunk_size=0`), it takes the first encoding in which all the bytes are valid.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    text = str(match).strip(_PADDING)
    if match is None or _CONTROL.search(text, 0, 4096):
        raise InputError(f"this is not text, so it is no {what}. Check the path, or save it as UTF-8.")
    if not text or text.isspace():
        raise _empty(what)
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


@contextmanager
def _opened(path: Path, what: str) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """A regular file, unpacked as it is read if it is gzipped. Failures to read it become InputError."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"this is a folder. Give the path of the {what} itself.")
        if not stat.S_ISREG(mode):  # opening a pipe could wait for ever
            raise InputError(f"this is a pipe or a device. Save the {what} as a regular file.")
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    except (FileNotFoundError, NotADirectoryError):
        if os.path.lexists(path):
            raise InputError(f"this link to the {what} is broken. Restore its target.") from None
        raise InputError(f"there is no such {what}. Check the path.") from None
    except PermissionError:
        raise InputError(f"no permission to read the {what}. Change that with chmod, or copy it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzipped {what} is cut short or damaged ({error}). Copy it again.") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"the {what} cannot be read ({error}). Check the path and the disk.") from None


def _empty(what: str) -> InputError:
    return InputError(f"the {what} is empty. Save or copy it again.")


def _too_large(what: str, max_bytes: int) -> InputError:
    limit = f"{max_bytes / MEGABYTE:g} MB" if max_bytes >= MEGABYTE else f"{max_bytes:,} bytes"
    return InputError(f"the {what} is larger than the limit of {limit}. Check that it is the right file.")


def _parse_json(text: str) -> Any:
    """Comments and trailing commas are blanked only if need be, which spares large files the scans."""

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
