"""Keep a cache on disk within a size. A file's modification time is when it was last used.

Nothing is locked, so any number of jobs may share a cache. Each must be able to make a missing file again.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from hogwild_envs.files import PARTIAL_SUFFIX

HEX = "[0-9a-f]"  # for patterns, which must be too narrow to match a user's file
DAY_SECONDS = 24 * 3600
UNUSED_SECONDS = 30 * DAY_SECONDS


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
    """And the folders within `folder` that it leaves empty."""
    with suppress(OSError):
        path.unlink()
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()
