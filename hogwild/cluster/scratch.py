"""Temporary folders that a kill does not leave for ever: the next one made on that host removes them."""

import glob
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hogwild.runs.claim import lock

LOCK_NAME = ".hogwild-scratch"


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    parent = parent or tempfile.gettempdir()
    prefix = f"hogwild-{socket.gethostname()}@"  # a shared disk's locks may not reach other hosts
    for marker in Path(parent).glob(f"{glob.escape(prefix)}*/{LOCK_NAME}"):
        with suppress(OSError), marker.open("r+b") as file:
            if lock(file.fileno()):
                shutil.rmtree(marker.parent)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder,
        Path(folder, "unlocked").open("wb") as held,
    ):
        lock(held.fileno())
        Path(held.name).rename(Path(folder, LOCK_NAME))  # so that nobody finds it free
        yield Path(folder)
