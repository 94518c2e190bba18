"""Merges over real gloo, with a thread for each node."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch
from torch import nn

from cluster.threads import together
from hogwild.cluster.config import SyncConfig
from hogwild.cluster.connection import NodeLink, fresh_namespace
from hogwild.cluster.rank import NodeRank, find_rank
from hogwild.cluster.sync import BufferMerge, NodeSync, WeightMerge
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group
from hogwild.engine.replica import Replica
from hogwild.engine.store import Store
from hogwild.errors import Interrupted, NodeLost, RunError
from hogwild.metrics.collector import MetricsCollector
from hogwild.metrics.telemetry import Telemetry
from hogwild_envs.errors import InputError
from processes.live import wait_until

SGD = Optimizer(kind="sgd", lr=1.0)


class Parts(nn.Module):
    def __init__(self, start=0.0):
        super().__init__()
        self.actor, self.critic = nn.ParameterList([torch.zeros(2)]), nn.ParameterList([torch.zeros(2)])
        self.frozen = nn.Parameter(torch.full((1000,), start), requires_grad=False)
        self.register_buffer("mean", torch.tensor(start))
        self.register_buffer("count", torch.tensor(0))


class Node:
    def __init__(self, start=0.0):
        self.model, self.local = Parts(start), Parts()
        self.store = Store(
            self.model, {name: Group(module=name, optimizer=SGD) for name in ("actor", "critic")}
        )
        self.replica = Replica(self.store, self.local, 0, Telemetry())

    def move(self, group, move, env_steps=0):
        self.local.get_parameter(f"{group}.0").grad.copy_(-torch.tensor(move))
        self.replica.add_env_steps(env_steps)
        assert self.replica.push(group, 0.0)
        self.replica.pull()

    def weights(self, group):
        return self.model.get_parameter(f"{group}.0").tolist()


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launches = itertools.count()

    def connect(size, **settings):
        launch_id, config = str(next(launches)), SyncConfig(**settings)
        nodes = [NodeRank(rank=rank, size=size, launch_id=launch_id) for rank in range(size)]
        return together(functools.partial(NodeLink, node, config, tmp_path) for node in nodes)

    return connect


@pytest.mark.parametrize(
    ("moves", "merged"),
    [
        ([[3.0, 0.0], [3.0, 0.0], [3.0, 0.0]], [3, 0]),  # the same progress counts once
        ([[3.0, 0.0], [0.0, 6.0]], [3, 6]),  # separate progress adds up
        ([[3.0, 6.0], [0.0, 0.0], [0.0, 0.0]], [3, 6]),  # idle nodes do not dilute it
        ([[2.0, 1.0], [2.0, -1.0]], [2.5, 0]),  # the mean (2, 0), stretched by 5 / 4
        ([[1.0, 0.0], [-1.0, 0.0]], [0, 0]),
    ],
)
def test_moves_combine_by_how_far_they_agree(connect, moves, merged):
    nodes = [Node() for _ in moves]
    links = connect(len(nodes))
    merges = [
        WeightMerge(node.store, len(nodes), link.add_up) for node, link in zip(nodes, links, strict=True)
    ]
    for node, move in zip(nodes, moves, strict=True):
        node.move("actor", move)
        node.move("critic", [0.0, 7.0])
    together(merges)
    for node in nodes:
        assert node.weights("actor") == pytest.approx(merged)
        assert node.weights("critic") == pytest.approx([0, 7])
    assert merges[0].nbytes < nodes[0].model.frozen.nbytes


def test_work_done_during_a_merge_goes_into_the_next(connect):
    first, second = Node(), Node()
    links, meanwhile = connect(2), [[0.0, 5.0]]

    def slowly(message):
        if meanwhile:
            first.move("actor", meanwhile.pop())
        links[0].add_up(message)

    merges = [WeightMerge(first.store, 2, slowly), WeightMerge(second.store, 2, links[1].add_up)]
    second.move("actor", [1.0, 0.0])
    together(merges)
    assert (first.weights("actor"), second.weights("actor")) == ([1, 5], [1, 0])
    together(merges)
    assert first.weights("actor") == second.weights("actor") == [1, 5]


def test_a_worker_does_not_undo_the_merge_of_buffers(connect):
    nodes, links = [Node(1.0), Node(3.0)], connect(2)
    nodes[0].model.count += 9
    together(
        BufferMerge(node.store, node.model, 2, link.add_up) for node, link in zip(nodes, links, strict=True)
    )
    worker = nodes[0]
    worker.move("actor", [1.0, 0.0])  # with the buffers from before the merge
    assert [(node.model.mean.item(), node.model.count.item()) for node in nodes] == [(2, 9), (2, 0)]
    worker.local.mean += 1
    worker.move("actor", [1.0, 0.0])
    assert worker.model.mean == 3


def peers_of(nodes, links, workers):
    pairs = zip(nodes, links, strict=True)
    return together(
        functools.partial(NodeSync, link, node.store, node.model, workers) for node, link in pairs
    )


def test_nodes_start_as_the_first_and_share_their_counts_and_clock(connect):
    first, second = nodes = [Node(4.0), Node(9.0)]
    first.move("critic", [1.0, 2.0], env_steps=100)
    leader, follower = peers_of(nodes, connect(2, updates=1), [3, 2])
    with closing(leader), closing(follower):
        try:
            assert (follower.first_worker, follower.all_workers) == (3, 5)
            assert (second.weights("critic"), second.model.frozen[0], second.model.mean) == ([1, 2], 4, 4)
            first.store.time_progress[0], follower.own_restarts = 0.25, 2
            first.replica.add_env_steps(10)
            second.move("actor", [1.0, 0.0], env_steps=1)
            second.move("actor", [1.0, 0.0], env_steps=1)
            wait_until(lambda: first.weights("actor") == [2, 0] and second.replica.env_steps == 112)
            wait_until(lambda: second.store.time_progress == 0.25)
            second.move("actor", [0.0, 1.0], env_steps=1)  # too little for a merge, until the last
        finally:
            verdicts = together([lambda: leader.finish(None), lambda: follower.finish(Interrupted(10))])
    assert verdicts[0].signal_number == 10
    assert (first.weights("actor"), leader.foreign_restarts) == ([2, 1], 2)
    assert first.store.counts() == second.store.counts()
    assert (first.store.counts()["env_steps"], first.store.counts()["updates"]) == (113, 4)


@pytest.mark.slow
def test_the_first_node_hears_the_metrics_of_the_others_workers(connect):
    leader, follower = peers_of([Node(), Node()], connect(2), [1, 2])
    metrics = MetricsCollector([], {}, 0, 0.0)

    def report(worker, value):
        telemetry = Telemetry()
        telemetry.mean("loss", value)
        telemetry.spread("return", [value])
        telemetry.count("episodes")
        telemetry.level("cache/bytes", value)
        follower.outbox.put(worker, telemetry.drain())

    with closing(leader), closing(follower):
        try:
            report("worker 0", 1.0)
            wait_until(lambda: leader.deliver_reports(metrics.absorb) or metrics.totals["episodes"])
            report("worker 0", 2.0)
            report("worker 1", 6.0)
        finally:
            together([lambda: leader.finish(None), lambda: follower.finish(None)])
    leader.deliver_reports(metrics.absorb)
    record = metrics.flush(0, 0.0)
    assert [record.scalars[name] for name in ("loss", "return_max", "episodes", "cache/bytes")] == [
        3,
        6,
        3,
        8,
    ]
    assert record.histograms["return"].quantiles()["p50"] == pytest.approx(2, rel=0.1)


def test_one_nodes_failure_stops_the_others_with_its_cause(connect):
    leader, follower = peers_of([Node(), Node()], connect(2), [1, 1])

    def lead():
        wait_until(lambda: leader.leaving)
        return leader.finish(None)

    verdict, _ = together([lead, lambda: follower.finish(RunError("the gearbox fell out"))])
    assert str(verdict) == "Node 1 failed: the gearbox fell out"


@pytest.mark.slow
def test_a_node_that_answers_but_never_stops_is_lost(connect):
    leader, stuck = peers_of([Node(), Node()], connect(2, timeout_seconds=2), [1, 1])
    with closing(stuck):
        assert isinstance(leader.finish(None), NodeLost)


@pytest.mark.slow
@pytest.mark.parametrize(("leaves", "cause"), [(True, "connection broke"), (False, "none came for 1 s")])
def test_a_node_that_leaves_or_falls_silent_is_lost(connect, leaves, cause):
    links = connect(2, timeout_seconds=60 if leaves else 1)
    for link in links:
        link.begin_training()
    if leaves:
        links[1].close()
    with pytest.raises(NodeLost, match=cause):
        links[0].add_up(torch.ones(1))


def test_an_unknown_interface_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no --sync\.interface 'loo'\. Did you mean 'lo'"):
        NodeLink(NodeRank(rank=0, size=2, launch_id="m"), SyncConfig(interface="loo"), tmp_path)


def test_tasks_of_an_srun_join_only_when_asked(monkeypatch):
    for name, value in {
        "STEP_NUM_TASKS": 3,
        "PROCID": 2,
        "JOB_ID": 7,
        "STEP_ID": 1,
        "RESTART_COUNT": 4,
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert find_rank(None) is None
    assert find_rank(3) == NodeRank(rank=2, size=3, launch_id="7-4-1")
    with pytest.raises(InputError, match="srun started 3 tasks"):
        find_rank(2)


def test_each_start_under_torchrun_meets_in_an_empty_part_of_its_store():
    store = torch.distributed.HashStore()
    for _ in range(3):
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda rank: fresh_namespace(store, rank, 3), range(3)))
        assert not parts[0].check(["here"])
        parts[1].set("here", "")
        assert all(part.check(["here"]) for part in parts)
