"""Who gets into a run. Each node is a thread, and every connection goes to their own ports on loopback."""

import functools
import os
import socket
import stat
import threading
from contextlib import ExitStack

import psutil
import pytest
import torch.distributed as dist

from cluster.threads import together
from hogwild.cluster import connection
from hogwild.cluster.config import SyncConfig
from hogwild.cluster.connection import NodeLink, Rendezvous
from hogwild.cluster.rank import NodeRank, find_rank
from hogwild.errors import RunError

GLOO = dist.ProcessGroupGloo


def listening():
    return {one.laddr for one in psutil.Process().net_connections() if one.status == psutil.CONN_LISTEN}


@pytest.fixture
def nodes_ports():
    before = listening()
    return lambda: listening() - before


@pytest.fixture
def join(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    return lambda rank, size=2, launch_id="m": NodeLink(
        NodeRank(rank=rank, size=size, launch_id=launch_id), SyncConfig(), tmp_path
    )


def meet(join, **node):
    return together(functools.partial(join, rank, **node) for rank in range(2))


def exchanged(links):
    return together(functools.partial(one.exchange, one.rank) for one in links)


@pytest.mark.parametrize("stranger", [0, 2])
def test_nobody_links_with_a_node_that_lacks_the_secret(join, monkeypatch, stranger):
    class Guessing(Rendezvous):
        def __init__(self, node, path):
            super().__init__(node, path)
            self.secret = b"a guess" if node.rank == stranger else self.secret

    def refusal(rank):
        with pytest.raises(RunError) as refused:
            join(rank, size=3)
        return str(refused.value)

    monkeypatch.setattr(connection, "Rendezvous", Guessing)
    for rank, message in enumerate(together(functools.partial(refusal, rank) for rank in range(3))):
        assert rank == stranger or f"node {stranger} does not know the run's secret" in message


def test_the_secret_is_new_private_and_never_sent(join, tmp_path, monkeypatch):
    secrets, sent, swap = set(), [], connection._swap

    class Telling(Rendezvous):
        def __init__(self, node, path):
            super().__init__(node, path)
            secrets.add(self.secret)
            assert self.secret in path.read_bytes() and stat.S_IMODE(path.stat().st_mode) == 0o600

    def recording(group, messages, timeout):
        sent.extend(messages)
        return swap(group, messages, timeout)

    monkeypatch.setattr(connection, "Rendezvous", Telling)
    monkeypatch.setattr(connection, "_swap", recording)
    (tmp_path / ".meeting-m").touch(0o644)
    for _ in range(2):
        for one in meet(join):
            one.begin_training()
            one.close()
        assert not list(tmp_path.iterdir())
    assert len(secrets) == 2 and len(set(sent)) == len(sent) == 16
    assert not any(secret in b"".join(sent) or bytes.fromhex(secret.decode()) in sent for secret in secrets)


@pytest.mark.parametrize("says", [b"", b"GET / HTTP/1.1\r\n\r\n", bytes(64), b"\1" + bytes(7)])
def test_nodes_meet_though_strays_reach_their_ports_first(join, nodes_ports, monkeypatch, says):
    """gloo takes eight zeros for node 0, and the last of these for node 1."""
    both, slowed = threading.Barrier(2), []

    class Slow(dist.Store):
        """gloo is listening by the time that it publishes its address."""

        def __init__(self, store):
            super().__init__()
            self.store = store

        def set(self, key, value):
            if both.wait() == 0:
                for port in nodes_ports():
                    strays.enter_context(socket.create_connection(port)).sendall(says)
            both.wait()
            self.store.set(key, value)

        def get(self, key):
            return self.store.get(key)

        def wait(self, *arguments):
            return self.store.wait(*arguments)

    def group(store, *arguments):
        if len(slowed) < 2:
            slowed.append(store := Slow(store))
        return GLOO(store, *arguments)

    monkeypatch.setattr(dist, "ProcessGroupGloo", group)
    monkeypatch.setattr(connection, "ATTEMPT_SECONDS", (0.5, 60))
    with ExitStack() as strays:
        assert exchanged(meet(join)) == [[0, 1]] * 2


def test_strays_use_up_no_files_once_the_nodes_have_met(join, nodes_ports):
    links = meet(join)
    ports = nodes_ports()
    assert len(ports) == 2
    for port in [*ports] * 20:
        with socket.socket() as stray:
            stray.settimeout(0.01)
            stray.connect_ex(port)
    assert exchanged(links) == [[0, 1]] * 2
    accepted = [one for one in psutil.Process().net_connections() if one.raddr and one.laddr in ports]
    assert len(accepted) == 1


def test_only_the_meeting_files_of_killed_starts_are_cleared_away(join, tmp_path):
    killed = meet(join, launch_id="killed")
    (tmp_path / ".meeting-notes").write_text("hogwild-meeting: ask about the secret")
    (tmp_path / ".meeting-7-0-1").mkdir()
    (tmp_path / ".meeting-link").symlink_to(tmp_path / ".meeting-killed")
    os.mkfifo(tmp_path / ".meeting-pipe")
    links = meet(join)
    links[0].begin_training()
    assert {path.name.removeprefix(".meeting-") for path in tmp_path.iterdir()} == {
        *("m", "notes", "7-0-1", "link", "pipe")
    }
    assert exchanged(killed) == [[0, 1]] * 2


def test_a_restart_under_torchrun_meets_afresh_in_the_file_that_a_killed_start_left(join, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "a/b", "MASTER_PORT": 1, "RANK": 0, "WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    starts = [meet(join, launch_id=find_rank(None).launch_id) for _ in range(3)]
    assert exchanged(starts[-1]) == [[0, 1]] * 2
