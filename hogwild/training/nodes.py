"""A run on several nodes. Node 0 is a whole run, which writes the folder; the others only train."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from hogwild.cluster.config import SyncConfig
from hogwild.cluster.connection import NodeLink
from hogwild.cluster.rank import NodeRank
from hogwild.cluster.sync import NodeSync
from hogwild.config.request import Request
from hogwild.config.run import TrainConfig
from hogwild.config.values import flatten
from hogwild.engine.store import Store
from hogwild.engine.team import Team
from hogwild.errors import Interrupted, NodeLost, RunError
from hogwild.processes.reaper import die_with_parent
from hogwild.processes.signals import StopSignals
from hogwild.processes.supervisor import Supervisor
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import PreparedRun, SceneStager, new_store, prepare, start_team
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


def connect_nodes(node: NodeRank, config: SyncConfig, run_dir: Path | None) -> NodeLink:
    if node.lifeline is not None:
        die_with_parent(node.lifeline)
    if run_dir is None:
        raise InputError("Several nodes need a --run-dir, to meet in and to resume from.")
    RunFolder(run_dir).create()
    return NodeLink(node, config, run_dir)


@contextmanager
def cancelling_others_on_error(link: NodeLink) -> Iterator[None]:
    """The other nodes wait for node 0's settings. If it fails in this block, they get None and end."""
    try:
        yield
    except Exception:
        with suppress(NodeLost):
            link.exchange(None)
        raise


def start_as_leader(link: NodeLink, setup: PreparedRun, store: Store) -> NodeSync:
    """Send the settings to the other nodes. Each answers with its number of workers, or with an error."""
    link.exchange(setup.config.plain())
    answers = link.exchange(max(1, setup.workers))
    for rank, answer in enumerate(answers):
        if isinstance(answer, str):
            raise InputError(f"On node {rank}: {answer}")
    return NodeSync(link, store, setup.model, answers)


def train_as_follower(
    link: NodeLink, own: Request, signals: StopSignals, stage_scenes: SceneStager
) -> dict[str, Any]:
    """Train until some node stops. Only a lost node raises here: node 0 reports every other ending.

    A launcher would take this node's failing for a reason to kill node 0, before that has saved.
    """
    summary = {"node": link.rank, "eval": None}
    if (settings := link.exchange(None)[0]) is None:
        return summary
    fields = TrainConfig.fields()
    per_node = {name: v for name, v in own.values.items() if name in fields and fields[name].facts.per_node}
    leader_only = {"checkpoint": None, "wandb": None, "trace": False, "debug_histograms": False}
    leaders = flatten(settings)
    request = Request(leaders, stored=frozenset(leaders)).overridden(
        per_node | leader_only | {"mode": "train"}
    )
    try:
        setup = prepare(request, None, stage_scenes)
        store = new_store(setup)
        supervisor = Supervisor(setup.workers + 1, hang_seconds=setup.config.hang_seconds)
    except InputError as error:
        link.exchange(str(error))
        return summary
    workers = link.exchange(max(1, setup.workers))
    if any(isinstance(answer, str) for answer in workers):
        return summary
    with ExitStack() as stack:
        nodes = stack.enter_context(closing(NodeSync(link, store, setup.model, workers)))
        stack.enter_context(supervisor)
        supervisor.stopping = lambda: signals.received is not None
        signals.defer()
        ending = _supervise(setup, store, supervisor, nodes, signals)
        verdict = nodes.finish(ending)
    if isinstance(verdict, NodeLost) and not isinstance(ending, Interrupted):
        raise verdict
    return summary


def _supervise(
    setup: PreparedRun, store: Store, supervisor: Supervisor, nodes: NodeSync, signals: StopSignals
) -> BaseException | None:
    """Returns what ended this node's work, if anything but another node did."""
    team: Team | None = None
    steps = setup.config.steps
    try:
        with nullcontext() if setup.workers else signals.at_once():
            while not (nodes.leaving or signals.received or (steps and store.counts()["env_steps"] >= steps)):
                team = team or start_team(setup, store, supervisor, nodes, nodes.outbox.put)
                supervisor.poll(team.tick())
                nodes.own_restarts = team.restarts
    except (Interrupted, InputError, RunError) as error:
        return error
    except Exception as error:
        log.exception("%s: %s", type(error).__name__, error)
        return RunError(f"{type(error).__name__}: {error}")
    finally:
        if team:
            team.stop()
    return Interrupted(signals.received) if signals.received else None
