"""Connect the nodes with gloo, check who is at the end of each connection, and admit nobody else.

gloo gives a node's place to whichever connection first sends a small number, and it never closes one that
it has no use for, so enough of those would use up the process's files.
"""

import ctypes
import hmac
import logging
import secrets
import socket
import struct
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from hogwild.cluster.meeting import Meeting, wait_for

log = logging.getLogger("hogwild")

ATTEMPT_SECONDS = (5, 10, 20, 60)  # every node is there already, so these are for the network alone
CHALLENGE_BYTES = 32
SO_ATTACH_FILTER = 26  # Linux's, which Python does not name
DROP_EVERY_PACKET = struct.pack("HBBI", 0x06, 0, 0, 0)  # the BPF program "return 0"


def connect(meeting: Meeting, rank: int, size: int) -> Any:
    """A gloo group whose every connection has proved that it knows the secret, or else RuntimeError."""
    for attempt, seconds in enumerate(ATTEMPT_SECONDS):
        store, timeout = dist.PrefixStore(f"gloo/{attempt}", meeting.store), timedelta(seconds=seconds)
        group, failure = None, None
        others = _listeners()
        try:
            group = dist.ProcessGroupGloo(store, rank, size, timeout)
            ours = _listeners() - others
            _prove(group, meeting.secret, timeout)
        except RuntimeError as error:
            failure = str(error)
            log.warning("Node %d has not met the others: %.300s", rank, failure)
        if meeting.all_agree(f"proved/{attempt}", failure is None):
            for descriptor, _ in ours:
                _stop_admitting(descriptor)
            return group
    raise RuntimeError(failure or "another node refused one of its connections")


def _prove(group: Any, secret: bytes, timeout: timedelta) -> None:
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
    wait_for(work.is_completed)
    work.wait()
    return [row.tobytes() for row in received.numpy()]


def _listeners() -> set[tuple[int, Any]]:
    """This process's listening sockets, as descriptors and addresses."""
    sockets = psutil.Process().net_connections("tcp")
    return {(one.fd, one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}


def _stop_admitting(descriptor: int) -> None:
    """Closing the socket would make gloo abort. The connections that it has accepted are not affected."""
    program = ctypes.create_string_buffer(DROP_EVERY_PACKET)
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as listener:
        listener.setsockopt(
            socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(program))
        )
