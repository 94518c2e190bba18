"""The connection between the nodes' parents. It carries numbers and JSON, and never a pickle.

The nodes find each other through a file in the run folder, which holds their addresses and a secret, and
then connect with gloo. gloo gives a rank to whichever connection first claims it, and never closes the
connections that it has no use for. So each node proves that it knows the secret, and then all stop listening.
"""

import ctypes
import hmac
import json
import logging
import os
import secrets
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist

from hogwild.cluster.config import SyncConfig
from hogwild.cluster.rank import NodeRank
from hogwild.errors import NodeLost, RunError
from hogwild_envs.errors import InputError, suggest

log = logging.getLogger("hogwild")

FILE_PREFIX = ".meeting-"
KEY_PREFIX = "hogwild-meeting"  # begins each key in the file, and so tells it from a user's
KEY_WITHIN_BYTES = 1 << 16
OWNER_ONLY = 0o600
START_SECONDS = 900  # for each stage of starting: a node may be importing torch, or staging scenes
QUIET_SECONDS = 60

ATTEMPT_SECONDS = (5, 10, 20, 60)  # every node is there already, so these are for the network alone
CHALLENGE_BYTES = 32
SO_ATTACH_FILTER = 26  # Linux's, which Python does not name
DROP_EVERY_PACKET = struct.pack("HBBI", 0x06, 0, 0, 0)  # the BPF program "return 0"

INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"


class NodeLink:
    """Every node must make the same calls in the same order. Each raises `NodeLost` if one does not."""

    def __init__(self, node: NodeRank, config: SyncConfig, run_dir: Path) -> None:
        self.rank, self.size, self.config = node.rank, node.size, config
        self._rendezvous_file = run_dir / f"{FILE_PREFIX}{node.launch_id}"
        self._starting = True
        interface = _interface(config, on_one_machine=node.lifeline is not None)
        try:
            rendezvous = Rendezvous(node, self._rendezvous_file)
            with _gloo_on(interface):
                self._group = _connect(rendezvous, self.rank, self.size)
        except NodeLost:
            raise
        except (RuntimeError, OSError) as error:
            raise RunError(
                f"Node {self.rank} on {socket.gethostname()} could not meet the others: {error!s:.300}\n"
                "Name a network that joins them with --sync.interface, and keep the run folder on a shared "
                "file system with locks."
            ) from None

    def begin_training(self) -> None:
        """From now on, answers are due within the timeout, and waits do not look out for signals."""
        self._starting = False
        if self.rank == 0:
            _remove_stale_files(self._rendezvous_file)

    def close(self) -> None:
        """The last node to let go of the rendezvous file removes it."""
        if not self._starting:  # or a call may be under way, which gloo would wait for
            del self._group

    def add_up(self, values: torch.Tensor) -> None:
        """Replace `values` with their sum over the nodes."""
        options = dist.AllreduceOptions()
        options.timeout = self._timeout
        self._complete(self._group.allreduce([values], options))

    def copy_first(self, values: torch.Tensor) -> None:
        """Replace `values` with those of node 0."""
        options = dist.BroadcastOptions()
        options.rootRank, options.timeout = 0, self._timeout
        self._complete(self._group.broadcast([values], options))

    def exchange(self, value: Any) -> list[Any]:
        """Each node's plain `value`, by rank."""
        text = json.dumps(value).encode()
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(text)
        self.add_up(lengths)
        joined = torch.zeros(int(lengths.sum()), dtype=torch.uint8)
        texts = joined.split(lengths.tolist())
        texts[self.rank][:] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
        self.add_up(joined)
        return [json.loads(part.numpy().tobytes()) for part in texts]

    @property
    def _timeout(self) -> timedelta:
        return timedelta(seconds=START_SECONDS if self._starting else self.config.timeout_seconds)

    def _complete(self, work: Any) -> None:
        if self._starting:
            _wait_for(work.is_completed)
        try:
            work.wait()
        except RuntimeError as error:
            silent = "timed out" in str(error).lower()
            cause = f"none came for {self._timeout.total_seconds():g} s" if silent else "a connection broke"
            raise NodeLost(
                f"Node {self.rank} lost another node: it awaited an answer, and {cause}."
            ) from None


class Rendezvous:
    """The shared file through which the nodes meet. The last node to let go of `store` removes it."""

    def __init__(self, node: NodeRank, path: Path) -> None:
        self._rank, self._size = node.rank, node.size
        path.touch(OWNER_ONLY)
        whole = dist.PrefixStore(KEY_PREFIX, dist.FileStore(str(path), node.size))
        path.chmod(OWNER_ONLY)  # it may have been there already
        self.store = fresh_namespace(whole, node.rank, node.size)
        if node.rank == 0:
            self.store.set("secret", secrets.token_hex(32))
        self.all_agree("here", True)
        self.secret = self.store.get("secret")

    def all_agree(self, question: str, answer: bool) -> bool:
        """Wait for every node's answer, and return whether all are yes."""
        keys = [f"{question}/{rank}" for rank in range(self._size)]
        self.store.set(keys[self._rank], str(answer))
        _wait_for(lambda: self.store.check(keys))
        return all(self.store.get(key) == b"True" for key in keys)


def fresh_namespace(store: dist.Store, rank: int, size: int) -> dist.Store:
    """An empty namespace in `store`, the same for every node.

    torchrun's restarts have no number in common, so they meet in one file, which a killed start leaves
    behind. So each node asks under a new name, and node 0 answers with its own.
    """
    own = secrets.token_hex(8)
    store.set(f"asks/{rank}", own)
    answered = set()

    def has_answered_all() -> bool:
        for key in (f"asks/{other}" for other in range(size)):
            if store.check([key]) and (asker := store.get(key).decode()) not in answered:
                store.set(f"answers/{asker}", own)
                answered.add(asker)
        return store.check([f"told/{own}/{other}" for other in range(1, size)])

    _wait_for(has_answered_all if rank == 0 else lambda: store.check([f"answers/{own}"]))
    name = store.get(f"answers/{own}").decode()
    store.set(f"told/{name}/{rank}", "")
    return dist.PrefixStore(name, store)


def _remove_stale_files(own: Path) -> None:
    """Remove the rendezvous files of earlier starts that were killed."""
    for path in set(own.parent.glob(f"{FILE_PREFIX}*")) - {own}:
        with suppress(OSError):
            if _is_rendezvous_file(path):
                path.unlink()


def _is_rendezvous_file(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return f"{KEY_PREFIX}/asks/".encode() in file.read(KEY_WITHIN_BYTES)


def _wait_for(condition: Callable[[], bool]) -> None:
    """Poll in Python rather than block in gloo, so that a signal can end the wait."""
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


def _interface(config: SyncConfig, *, on_one_machine: bool) -> str | None:
    addresses = psutil.net_if_addrs()
    if config.interface is not None:
        if config.interface not in addresses:
            raise InputError(
                f"{socket.gethostname()} has no --sync.interface {config.interface!r}. "
                f"{suggest(config.interface, addresses)}"
            )
        return config.interface
    if on_one_machine:
        return "lo" if "lo" in addresses else "lo0"
    return None


@contextmanager
def _gloo_on(interface: str | None) -> Iterator[None]:
    """gloo's only public way to choose a network interface is this variable."""
    before = os.environ.get(INTERFACE_VARIABLE)
    if interface is None or interface == before:
        yield
        return
    os.environ[INTERFACE_VARIABLE] = interface
    try:
        yield
    finally:
        os.environ.pop(INTERFACE_VARIABLE, None)
        if before is not None:
            os.environ[INTERFACE_VARIABLE] = before


def _connect(rendezvous: Rendezvous, rank: int, size: int) -> Any:
    """A gloo group whose every connection has proved that it knows the secret, or else RuntimeError."""
    for attempt, seconds in enumerate(ATTEMPT_SECONDS):
        store, timeout = dist.PrefixStore(f"gloo/{attempt}", rendezvous.store), timedelta(seconds=seconds)
        group, failure = None, None
        others = _listeners()
        try:
            group = dist.ProcessGroupGloo(store, rank, size, timeout)
            ours = _listeners() - others
            _authenticate(group, rendezvous.secret, timeout)
        except RuntimeError as error:
            failure = str(error)
            log.warning("Node %d has not met the others: %.300s", rank, failure)
        if rendezvous.all_agree(f"proved/{attempt}", failure is None):
            for descriptor, _ in ours:
                _stop_accepting(descriptor)
            return group
    raise RuntimeError(failure or "another node refused one of its connections")


def _authenticate(group: Any, secret: bytes, timeout: timedelta) -> None:
    """Each node answers a challenge from each other, on the connection between those two."""
    rank, ranks = group.rank(), range(group.size())

    def answer(challenge: bytes, asker: int, answerer: int) -> bytes:
        return hmac.digest(secret, struct.pack("!II", asker, answerer) + challenge, "sha256")

    asked = [secrets.token_bytes(CHALLENGE_BYTES) for _ in ranks]
    heard = _swap(group, asked, timeout)
    answers = _swap(group, [answer(heard[other], other, rank) for other in ranks], timeout)
    for other in ranks:
        if not hmac.compare_digest(answers[other], answer(asked[other], rank, other)):
            raise RuntimeError(f"what answered as node {other} does not know the run's secret")


def _swap(group: Any, messages: list[bytes], timeout: timedelta) -> list[bytes]:
    """Send each node its message, and return the one from each. All are of one length."""
    sent = torch.tensor([list(message) for message in messages], dtype=torch.uint8)
    received, options = torch.zeros_like(sent), dist.AllToAllOptions()
    options.timeout = timeout
    work = group.alltoall_base(received, sent, [], [], options)
    _wait_for(work.is_completed)
    work.wait()
    return [row.tobytes() for row in received.numpy()]


def _listeners() -> set[tuple[int, Any]]:
    """This process's listening sockets, as descriptors and addresses."""
    sockets = psutil.Process().net_connections("tcp")
    return {(one.fd, one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}


def _stop_accepting(descriptor: int) -> None:
    """Drop new connections with a packet filter, since closing the socket would make gloo abort."""
    program = ctypes.create_string_buffer(DROP_EVERY_PACKET)
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as listener:
        listener.setsockopt(
            socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(program))
        )
