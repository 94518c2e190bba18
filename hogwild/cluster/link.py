"""A parent's connection to the other nodes' parents. It carries numbers and JSON, and never a pickle."""

import json
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch
import torch.distributed as dist

from hogwild.cluster.place import Place
from hogwild.config.nodes import SyncConfig
from hogwild.errors import NodeLost, RunError
from hogwild_envs.errors import InputError, suggest

MEETING_PREFIX = ".meeting-"
INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"
START_SECONDS = 900  # for each stage of starting: a node may be importing torch, or staging scenes


class NodeLink:
    """Every node must make the same calls in the same order. Each raises `NodeLost` if one does not."""

    def __init__(self, place: Place, config: SyncConfig, run_dir: Path) -> None:
        self.rank, self.size, self.config = place.rank, place.size, config
        self._meeting = run_dir / f"{MEETING_PREFIX}{place.meeting}"
        self._starting = True
        interface = _interface(config, on_one_machine=place.lifeline is not None)
        try:
            store = (
                dist.FileStore(str(self._meeting), self.size) if place.meeting else _torchruns_store(place)
            )
            store.set(f"here/{self.rank}", "")
            everybody = [f"here/{rank}" for rank in range(self.size)]
            _wait_for(lambda: store.check(everybody))
            is_set = interface in (None, os.environ.get(INTERFACE_VARIABLE))
            with nullcontext() if is_set else mock.patch.dict(os.environ, {INTERFACE_VARIABLE: interface}):
                self._group: Any = dist.ProcessGroupGloo(store, self.rank, self.size, self._timeout)
        except NodeLost:
            raise
        except RuntimeError as error:
            raise RunError(
                f"Node {self.rank} on {socket.gethostname()} could not meet the others: {error!s:.300}\n"
                "Name a network that joins them with --sync.interface, and keep the run folder on a shared "
                "file system with locks."
            ) from None

    def begin_training(self) -> None:
        """From now on, answers are due within the timeout, and waits do not look out for signals."""
        self._starting = False
        if self.rank == 0:
            for left in self._meeting.parent.glob(f"{MEETING_PREFIX}*"):
                if left != self._meeting:
                    with suppress(OSError):
                        left.unlink()

    def close(self) -> None:
        """The last node to let go of the meeting file removes it."""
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


def _wait_for(condition: Callable[[], bool]) -> None:
    """In Python, so that a signal can end the wait."""
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise NodeLost(f"Not every node was ready within {START_SECONDS} seconds.")
        time.sleep(0.02)


def _torchruns_store(place: Place) -> dist.Store:
    store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=START_SECONDS)))
    return fresh_part(dist.PrefixStore("hogwild", store), place.rank, place.size)


def fresh_part(store: dist.Store, rank: int, size: int) -> dist.Store:
    """The same empty part of `store` for every node.

    torchrun's store outlives a restart, and its count of restarts differs from node to node. So each node
    asks under a new name, and node 0 answers with its own.
    """
    own = secrets.token_hex(8)
    store.set(f"asks/{rank}", own)

    def has_told_everybody() -> bool:
        for key in (f"asks/{other}" for other in range(size)):
            if store.check([key]):
                store.set(f"answers/{store.get(key).decode()}", own)
        return store.add(f"told/{own}", 0) == size - 1

    _wait_for(has_told_everybody if rank == 0 else lambda: store.check([f"answers/{own}"]))
    meeting = store.get(f"answers/{own}").decode()
    if rank:
        store.add(f"told/{meeting}", 1)
    return dist.PrefixStore(meeting, store)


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
