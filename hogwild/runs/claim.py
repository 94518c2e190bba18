"""One run to a folder, and one folder to a run.

A file lock decides where there is one, and dies with its holder. Some network file systems have
none, or only within a machine, so the holder also names itself in the file and keeps touching it.
The open file also tells a run when someone has renamed or deleted its folder.
"""

import errno
import fcntl
import json
import logging
import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from hogwild.errors import RunError
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

CLAIM_NAME = ".claim"
TOUCH_SECONDS = 2.0
STALE_SECONDS = 15.0


class FolderInUse(InputError):
    """Another process holds the claim."""


@dataclass(frozen=True)
class Claim:
    """The open file, by which a holder knows its folder from another of the same name."""

    descriptor: int
    content: bytes

    def is_in(self, folder: RunFolder) -> bool:
        try:
            return (folder.path / CLAIM_NAME).read_bytes() == self.content
        except OSError as error:  # any other error may pass, as on a network file system
            return error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)

    def folder(self) -> RunFolder | None:
        """Where the file is now, or None if it has been deleted."""
        with suppress(OSError):
            folder = RunFolder(Path(f"/proc/self/fd/{self.descriptor}").readlink().parent)
            return folder if self.is_in(folder) else None
        return None


@contextmanager
def claimed(folder: RunFolder) -> Iterator[Claim]:
    path = folder.path / CLAIM_NAME
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise folder.unusable(error) from None
    released = threading.Event()
    try:
        claim = Claim(descriptor, _take(folder, path, descriptor))
        toucher = threading.Thread(target=_keep_touching, args=(descriptor, released), daemon=True)
        toucher.start()
        try:
            yield claim
        finally:
            released.set()
            toucher.join()
            with suppress(OSError):
                os.ftruncate(descriptor, 0)
    finally:
        os.close(descriptor)


def is_claimed(folder: RunFolder) -> bool:
    """Whether a run seems to be going on there. It takes no lock, and does not wait."""
    path = folder.path / CLAIM_NAME
    holder = _holder(path)
    if holder and holder["host"] == socket.gethostname():
        return is_running(holder)
    return holder is not None and time.time() - path.stat().st_mtime < STALE_SECONDS


def _take(folder: RunFolder, path: Path, descriptor: int) -> bytes:
    locked = try_lock(descriptor)
    holder = _holder(path)
    if locked is False or (holder and _is_alive(holder, path, locked)):
        who = f" (process {holder['pid']} on {holder['host']})" if holder else ""
        raise FolderInUse(
            f"{folder.path} is in use by another run{who}. Stop that run, or choose another --run-dir."
        )
    me = this_process()
    content = json.dumps(me | {"token": secrets.token_hex(8)}).ljust(512).encode()
    try:
        os.pwrite(descriptor, content, 0)
        os.ftruncate(descriptor, len(content))
        os.fsync(descriptor)
    except OSError as error:
        raise folder.unusable(error) from None
    if locked is None:
        time.sleep(0.5)  # of two runs that start together, the later writer stays
        if _holder(path) != me:
            raise FolderInUse(f"{folder.path} was just taken by another run. Choose another --run-dir.")
    return content


def try_lock(descriptor: int) -> bool | None:
    """True if the lock is ours, False if it is held, and None if the file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in (errno.EAGAIN, errno.EACCES) else None
    return True


def _holder(path: Path) -> dict[str, Any] | None:
    try:
        holder = json.loads(path.read_bytes())
        return {"host": str(holder["host"]), "pid": int(holder["pid"]), "started": float(holder["started"])}
    except (OSError, ValueError, KeyError, TypeError):
        return None


def this_process() -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": os.getpid(), "started": psutil.Process().create_time()}


def is_running(holder: dict[str, Any]) -> bool:
    """`holder` is from `this_process`, on this host."""
    try:
        process = psutil.Process(holder["pid"])
        return abs(process.create_time() - holder["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError):
        return False


def _is_alive(holder: dict[str, Any], path: Path, locked: bool | None) -> bool:
    if holder["host"] == socket.gethostname():
        return not locked and is_running(holder)
    touched = _touched(path)
    deadline = time.monotonic() + STALE_SECONDS - max(0.0, time.time() - touched - STALE_SECONDS)
    if time.monotonic() < deadline:
        log.info(
            "A run on %s was using this folder a moment ago; waiting to see if it still is", holder["host"]
        )
    while time.monotonic() < deadline and _touched(path) == touched:
        time.sleep(0.2)
    return _touched(path) != touched


def _touched(path: Path) -> float:
    with path.open("rb") as file:  # opening makes NFS ask the server again
        return os.fstat(file.fileno()).st_mtime


def _keep_touching(descriptor: int, released: threading.Event) -> None:
    while not released.wait(TOUCH_SECONDS):
        with suppress(OSError):
            os.utime(descriptor)


class HeldFolder:
    """The folder of a run that is going on. Someone may rename or delete it, and reuse its name.

    Ask `pinned` before each write, and `locate` for a path to show. `config` is the text of config.toml.
    """

    def __init__(self, folder: RunFolder, claim: Claim, config: str, stack: ExitStack) -> None:
        self.original = self._folder = folder
        self._claim, self._config, self._stack = claim, config, stack
        self.disturbed: str | None = None  # "moved", "emptied" or "deleted"
        self._has_begun = False
        self._pin()

    def begin(self, earlier: str | None) -> RunFolder:
        folder = self.locate()
        folder.begin(self._config, earlier)
        self._has_begun = True
        return folder

    def pinned(self) -> RunFolder:
        """By a path that cannot come to mean another folder, however long this process is held up."""
        self.locate()
        return self._pinned

    def locate(self) -> RunFolder:
        """Where the folder is now. In place of one that has been deleted, this makes another."""
        if self._claim.is_in(folder := self._folder):
            if not self._has_begun or folder.config.exists() or folder.checkpoints.exists():
                return folder
            self.disturbed = "emptied"
            with suppress(InputError):  # the save that follows says what is wrong
                folder.begin(self._config)
            self._pin()
        elif moved := self._claim.folder():
            self._folder, self.disturbed = moved, self.disturbed or "moved"
        else:
            self._folder, self.disturbed = self._new_folder(), "deleted"
            self._pin()
        log.warning(
            "%s has been %s, so the run stops, and saves in %s",
            self.original.path,
            self.disturbed,
            self._folder.path,
        )
        return self._folder

    def _pin(self) -> None:
        descriptor = os.open(self._folder.path, os.O_PATH)
        self._stack.callback(os.close, descriptor)
        self._pinned = RunFolder(Path(f"/proc/self/fd/{descriptor}"))

    def _new_folder(self) -> RunFolder:
        prefix = f"{self.original.path.name[:100]}-rescued-{time.strftime('%Y%m%d-%H%M%S')}-"
        for parent in (self.original.path.parent, Path(tempfile.gettempdir())):
            with suppress(OSError, InputError):
                parent.mkdir(parents=True, exist_ok=True)
                folder = RunFolder(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
                claim = self._stack.enter_context(claimed(folder))
                folder.begin(self._config)
                self._claim = claim
                return folder
        raise RunError(
            f"{self.original.path} has been deleted, and no other folder could be made for the run."
        )
