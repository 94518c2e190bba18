"""Which files some scenes are read from, and a digest by which they are known after a move."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hogwild_envs.scenes.discovery import list_source

MOST_FILES, MOST_BYTES = 1000, 1 << 28  # that a digest reads
BLOCK_BYTES = 1 << 14


def scene_files(source: str) -> set[Path]:
    """None of them is opened. Raises InputError if there are none."""
    return {Path(path) for path, problem in list_source(source).items() if not problem}


def digest(files: Iterable[Path]) -> str:
    """Of the contents, and not the names. A large set is known by every file's size, and an even sample."""
    sized = sorted((path.stat().st_size, path.name, path) for path in files if path.is_file())
    sample = sized[:: 1 + len(sized) // MOST_FILES]
    parts = sorted(_file_digest(path, size, MOST_BYTES // len(sample)) for size, _, path in sample)
    return hashlib.sha256(repr(([size for size, _, _ in sized], parts)).encode()).hexdigest()


def _file_digest(path: Path, size: int, most_bytes: int) -> str:
    content = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # whoever reads the scenes explains an error
        for start in range(0, size, BLOCK_BYTES * (1 + size // most_bytes)):
            file.seek(start)
            content.update(file.read(BLOCK_BYTES))
    return content.hexdigest()
