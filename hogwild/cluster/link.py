"""A parent's connection to the other nodes' parents. It carries numbers and JSON, and never a pickle."""

import json
import os
import socket
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch
import torch.distributed as dist

from hogwild.cluster.handshake import connect
from hogwild.cluster.meeting import START_SECONDS, Meeting, meeting_path, remove_other_meetings, wait_for
from hogwild.cluster.place import Place
from hogwild.config.nodes import SyncConfig
from hogwild.errors import NodeLost, RunError
from hogwild_envs.errors import InputError, suggest

INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"


class NodeLink:
    """Every node must make the same calls in the same order. Each raises `NodeLost` if one does not."""

    def __init__(self, place: Place, config: SyncConfig, run_dir: Path) -> None:
        self.rank, self.size, self.config = place.rank, place.size, config
        self._meeting = meeting_path(place, run_dir)
        self._starting = True
        interface = _interface(config, on_one_machine=place.lifeline is not None)
        try:
            meeting = Meeting(place, self._meeting)
            is_set = interface in (None, os.environ.get(INTERFACE_VARIABLE))
            with nullcontext() if is_set else mock.patch.dict(os.environ, {INTERFACE_VARIABLE: interface}):
                self._group = connect(meeting, self.rank, self.size)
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
            remove_other_meetings(self._meeting)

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
            wait_for(work.is_completed)
        try:
            work.wait()
        except RuntimeError as error:
            silent = "timed out" in str(error).lower()
            cause = f"none came for {self._timeout.total_seconds():g} s" if silent else "a connection broke"
            raise NodeLost(
                f"Node {self.rank} lost another node: it awaited an answer, and {cause}."
            ) from None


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
