"""A node's store and workers, from its setup."""

from collections.abc import Callable

from hogwild.algorithms.efficientzero.search import Plan
from hogwild.builders import gradients_per_step, look_ahead
from hogwild.cluster.sync import NodeSync
from hogwild.engine.store import Store
from hogwild.engine.team import InlineTeam, OnReport, ProcessTeam, Team
from hogwild.processes.supervisor import Supervisor
from hogwild.training.preparation import Setup


def new_store(setup: Setup) -> Store:
    store = Store(
        setup.model,
        setup.algorithm.groups(),
        workers=max(1, setup.workers),
        gradients_per_step=gradients_per_step(setup.config, setup.active),
        look_ahead=look_ahead(setup.config, setup.active),
        replay=setup.replay,
    )
    if setup.resumed:
        store.load_state_dict(vars(setup.resumed))
    return store


def start_team(
    setup: Setup,
    store: Store,
    supervisor: Supervisor,
    peers: NodeSync | None,
    on_report: OnReport,
    heartbeat: Callable[[], None] = lambda: None,
) -> Team:
    """A worker in this process calls `heartbeat` as it makes progress."""
    config = setup.config
    plan = Plan(
        algorithm=setup.algorithm,
        workers=max(1, setup.workers),
        first_worker=peers.first_worker if peers else 0,
        all_workers=peers.all_workers if peers else None,
        seed=config.seed,
        steps=config.steps,
        seconds=setup.last_second and setup.last_second - (setup.resumed.seconds if setup.resumed else 0),
        trace=config.trace,
        debug_histograms=config.debug_histograms,
    )
    if setup.workers == 0:
        return InlineTeam(plan, store, on_report=on_report, heartbeat=heartbeat)
    return ProcessTeam(plan, store, supervisor, max_active=setup.active, on_report=on_report)
