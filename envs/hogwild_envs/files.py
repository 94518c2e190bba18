"""Writing files safely.

A crash or a full disk leaves the old file whole. A command replaces only an earlier output of the same
kind, and each kind is told by its content, so that rule holds wherever a file has been copied to.
"""

import gzip
import os
import re
import secrets
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hogwild_envs.errors import InputError

PARTIAL_SUFFIX = ".partial"

SIGNATURE = "Written by hogwild"  # for formats that would not otherwise show it
HEAD_BYTES = 1 << 20


def absolute_path(path: str | Path) -> Path:
    """The same path from any working folder. A link to a file keeps its name, which gives its kind."""
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`; on success, sync it and rename it over `path`."""
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
    with suppress(OSError):  # some network file systems cannot sync a folder
        _sync(path.parent)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that we write."""

    name: str  # as in "is not a picture that hogwild wrote"
    recognises: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()  # empty allows any

    def check(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Raises InputError if writing `path` would destroy anything but an earlier output."""
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises without permission)
            return
        if not path.is_file():
            what = "a folder" if path.is_dir() else "not a plain file"
            raise InputError(f"Cannot write {path}: it is {what}. Choose another name.")
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"Cannot write {path}: it is one of the inputs. Choose another name.")
        with suppress(OSError, EOFError, zlib.error):
            if not path.stat().st_size or self.recognises(path):
                return
        raise InputError(
            f"{os.path.realpath(path)} exists, and is not {self.name} that hogwild wrote, "
            "so it is left as it is. Move it away, or write somewhere else."
        )

    def prepare(self, path: Path, inputs: Iterable[Path] = ()) -> Path:
        """Find out before the work whether a path that the user chose can be written; make its folder."""
        path = path.expanduser()
        if self.suffixes and not path.name.lower().endswith(self.suffixes):
            raise InputError(
                f"Cannot write {path}: give the name of a file that ends in {' or '.join(self.suffixes)}."
            )
        with explaining_failure(path):
            self.check(path, inputs)
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError("it is read-only")
            make_writable_folder(path.parent)
        return path

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yields a temporary path, which then takes the place of `path`, or of the file that it links to."""
        with explaining_failure(path), replacing(path.resolve() if path.is_symlink() else path) as partial:
            self.check(path)
            yield partial

    def write(self, path: Path, content: bytes) -> None:
        with self.writing(path) as partial:
            partial.write_bytes(content)


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    """Recognises a file, gzipped or not, by a regular expression for its first bytes."""

    def recognises(path: Path) -> bool:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            return re.match(pattern, file.read(HEAD_BYTES), re.DOTALL) is not None

    return recognises


def make_writable_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {os.path.realpath(path)}: {error.strerror or error}. "
            "Choose a writable folder with free space."
        ) from error
