"""Caches on disk: where they are, and how they are kept within a size.

A file's modification time is when it was last used. Nothing is locked, so any number of jobs may share
a cache. Each must be able to make a missing file again.
"""

import functools
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

import platformdirs

from hogwild_envs.files import PARTIAL_SUFFIX

HEX = "[0-9a-f]"  # for the patterns of `evict`, which must be too narrow to match a user's file
DAY_SECONDS = 24 * 3600
UNUSED_SECONDS = 30 * DAY_SECONDS


def user_cache_folder() -> Path:
    """`~/.cache/hogwild`, or the same under $XDG_CACHE_HOME. It may not exist yet."""
    return platformdirs.user_cache_path("hogwild")


@functools.cache
def private_cache_folder() -> Path | None:
    """A folder that this user can write and nobody else can, as machine code needs. None if there is none.

    Compute nodes often have a read-only home, so the temporary folder is the last resort.
    """
    candidates = [Path(chosen, "hogwild")] if (chosen := os.environ.get("NUMBA_CACHE_DIR")) else []
    with suppress(RuntimeError):  # a user with no home
        candidates.append(user_cache_folder().expanduser())
    with suppress(OSError):
        candidates.append(Path(tempfile.gettempdir(), f"hogwild-{os.getuid()}"))
    return next(filter(_make_private, candidates), None)


def _make_private(folder: Path) -> bool:
    """Make the folder if it is missing, and say whether this user, and no other, can write it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        link, target = folder.lstat(), folder.stat()
    except OSError:
        return False
    return link.st_uid == target.st_uid == os.getuid() and not target.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def evict(
    folder: Path, patterns: Iterable[str], *, limit_bytes: int, spared_seconds: float = DAY_SECONDS
) -> None:
    """Of the files that match the glob `patterns`, remove those unused for a month or beyond the limit.

    The least recently used go first, and none that was used within `spared_seconds`. What killed
    writers left unfinished goes after a day.
    """
    files: list[tuple[float, int, Path]] = []
    for pattern in map(PurePath, patterns):
        files += _matches(folder, pattern)
        for idle, _, path in _matches(folder, pattern.with_name(f".{pattern.name}.*{PARTIAL_SUFFIX}")):
            if idle > DAY_SECONDS:
                _remove(path, folder)
    total = 0
    for idle, size, path in sorted(files):
        total += size
        if idle > UNUSED_SECONDS or (total > limit_bytes and idle >= spared_seconds):
            _remove(path, folder)


def _matches(folder: Path, pattern: PurePath) -> Iterator[tuple[float, int, Path]]:
    """Each file's idle seconds, size and path. Another job may be removing them."""
    now = time.time()
    with suppress(OSError):
        for path in folder.glob(str(pattern)):
            with suppress(OSError):
                status = path.lstat()
                yield max(0, now - status.st_mtime), status.st_size, path


def _remove(path: Path, folder: Path) -> None:
    """Remove a file, and the folders within `folder` that this leaves empty."""
    with suppress(OSError):
        path.unlink()
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()
