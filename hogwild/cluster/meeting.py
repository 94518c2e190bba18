"""The file in the run folder through which nodes find each other. It holds their addresses and a secret."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch.distributed as dist

from hogwild.cluster.place import Place
from hogwild.errors import NodeLost

log = logging.getLogger("hogwild")

PREFIX = ".meeting-"
MARK = "hogwild-meeting"  # begins each key in the file, and so tells it from a user's
MARK_WITHIN_BYTES = 1 << 16
OWNER_ONLY = 0o600
START_SECONDS = 900  # for each stage of starting: a node may be importing torch, or staging scenes
QUIET_SECONDS = 60


class Meeting:
    """The last node to let go of `store` removes the file."""

    def __init__(self, place: Place, path: Path) -> None:
        self._rank, self._size = place.rank, place.size
        path.touch(OWNER_ONLY)
        whole = dist.PrefixStore(MARK, dist.FileStore(str(path), place.size))
        path.chmod(OWNER_ONLY)  # it may have been there already
        self.store = fresh_part(whole, place.rank, place.size)
        if place.rank == 0:
            self.store.set("secret", secrets.token_hex(32))
        self.all_agree("here", True)
        self.secret = self.store.get("secret")

    def all_agree(self, question: str, answer: bool) -> bool:
        """Wait for every node's answer."""
        keys = [f"{question}/{rank}" for rank in range(self._size)]
        self.store.set(keys[self._rank], str(answer))
        wait_for(lambda: self.store.check(keys))
        return all(self.store.get(key) == b"True" for key in keys)


def meeting_path(place: Place, run_dir: Path) -> Path:
    return run_dir / f"{PREFIX}{place.meeting}"


def remove_other_meetings(own: Path) -> None:
    """Those of starts that were killed."""
    for path in set(own.parent.glob(f"{PREFIX}*")) - {own}:
        with suppress(OSError):
            if _is_meeting(path):
                path.unlink()


def _is_meeting(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return f"{MARK}/asks/".encode() in file.read(MARK_WITHIN_BYTES)


def wait_for(condition: Callable[[], bool]) -> None:
    """In Python, so that a signal can end the wait."""
    began, told = time.monotonic(), False
    while not condition():
        waited = time.monotonic() - began
        if waited > START_SECONDS:
            raise NodeLost(
                f"Not every node was ready within {START_SECONDS} seconds. All must run as one user, and "
                "see the same --run-dir."
            )
        if waited > QUIET_SECONDS and not told:
            log.info("Waiting for the other nodes, which must all see the same --run-dir")
            told = True
        time.sleep(0.02)


def fresh_part(store: dist.Store, rank: int, size: int) -> dist.Store:
    """The same empty part of `store` for every node.

    torchrun's restarts have no number in common, so they meet in one file, which a killed start leaves
    behind. So each node asks under a new name, and node 0 answers with its own.
    """
    own = secrets.token_hex(8)
    store.set(f"asks/{rank}", own)
    answered = set()

    def has_told_everybody() -> bool:
        for key in (f"asks/{other}" for other in range(size)):
            if store.check([key]) and (asker := store.get(key).decode()) not in answered:
                store.set(f"answers/{asker}", own)
                answered.add(asker)
        return store.check([f"told/{own}/{other}" for other in range(1, size)])

    wait_for(has_told_everybody if rank == 0 else lambda: store.check([f"answers/{own}"]))
    name = store.get(f"answers/{own}").decode()
    store.set(f"told/{name}/{rank}", "")
    return dist.PrefixStore(name, store)
