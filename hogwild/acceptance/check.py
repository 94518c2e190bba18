"""From a run to the check's scores and its page."""

import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from hogwild.acceptance.config import CONDITIONS, NOMINAL, CheckConfig
from hogwild.acceptance.page import write_page
from hogwild.acceptance.trips import ARRIVED, CONTACT, DWA, POLICY, Leg, Trip, TripDriver
from hogwild.config.robot import ROBOT_TASK
from hogwild.config.run import EvalConfig
from hogwild.evaluation.api import Evaluation, prepare_evaluation
from hogwild.evaluation.scores import interval
from hogwild.export.onnx_file import export_trained, output_folder
from hogwild.processes.child import one_thread
from hogwild.processes.pool import run_requests
from hogwild.runs.folder import REPORT, check_not_a_runs_own
from hogwild.runs.trained import load_trained
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

PAGE_NAME = "check.html"
LEAST_ARRIVALS, MOST_CONTACTS = 0.9, 0.01  # shares of the episodes, for a pass
TELLING_EPISODES = round(3 / MOST_CONTACTS)  # without a contact, for 95% confidence
FEW = f"So few episodes find only gross faults. It takes {TELLING_EPISODES} to show that contacts are rare."


def check(config: CheckConfig, *, trust_code: bool = False) -> tuple[dict[str, Any], Path]:
    """Returns the scores, and the path of the page."""
    trained = load_trained(config.run, robot=config.robot, trust_code=trust_code)
    if trained.config.task != ROBOT_TASK:
        raise InputError(
            f"{config.run} is a policy for {trained.config.task}, and only a robot's can be checked. "
            "Train with --robot, or check pretrained with --robot."
        )
    if trained.added:
        raise InputError(
            f"The policy observes {trained.added[0]}, which only its wrappers can give, and not MuJoCo."
        )
    out = (config.out or output_folder(trained.path) / PAGE_NAME).expanduser()
    check_not_a_runs_own(out)
    REPORT.prepare(out)
    evaluation = prepare_evaluation(_eval_config(config, trained.path), trust_code=trust_code)
    rows = evaluation.play()
    ours = evaluation.summarise(rows)
    with tempfile.TemporaryDirectory() as folder:
        export_trained(trained, Path(folder))
        playable = [index for index, row in enumerate(rows) if "invalid" not in row]
        trips = _drive_all(config, evaluation, Path(folder), playable)
    episodes = cast(NavigationEpisodes, evaluation.player.episodes)
    scores = _summarise(config, trips, ours, episodes.settings.profile.base.period_s) | evaluation.origin
    scores = {"robot": trained.config.robot, **scores}
    write_page(out, config, scores, trips, episodes)
    return scores, out


def _eval_config(config: CheckConfig, checkpoint: Path) -> EvalConfig:
    """The same episodes in our own simulator. MuJoCo's scenes have no people, and no wrappers."""
    routes = {"sim.min_episode_m": config.min_route_m, "sim.max_episode_m": config.max_route_m}
    shared = {name: vars(config)[name] for name in ("robot", "scenes", "episodes", "seed", "num_processes")}
    given = {name: value for name, value in (routes | shared).items() if value is not None}
    return EvalConfig.of(
        given
        | {"checkpoint": checkpoint, "world.people": 0, "world.clutter": config.clutter, "env.wrappers": ()}
    )


@one_thread()
def _drive_all(config: CheckConfig, evaluation: Evaluation, folder: Path, playable: list[int]) -> list[Trip]:
    drives = [
        (condition, name) for condition in config.conditions for name in (POLICY, DWA)[: 1 + config.dwa]
    ]
    log.info("Driving %d episodes in MuJoCo, %d times each", len(playable), len(drives))
    episodes = cast(NavigationEpisodes, evaluation.player.episodes)
    answers = run_requests(
        TripDriver(folder, episodes, config.guard, config.global_path),
        [Leg(index, drives) for index in playable],
        [f"worker {index}" for index in range(min(evaluation.processes, len(playable)))],
        hang_seconds=evaluation.config.hang_seconds,
    )
    return [trip for trips in answers for trip in trips]


def _summarise(
    config: CheckConfig, trips: list[Trip], ours: dict[str, Any], period_s: float
) -> dict[str, Any]:
    conditions: dict[str, dict[str, Any]] = {
        name: {"meaning": CONDITIONS[name].meaning} for name in config.conditions
    }
    for name, driver in dict.fromkeys((trip.condition, trip.driver) for trip in trips):
        conditions[name][driver] = _tally([t for t in trips if (t.condition, t.driver) == (name, driver)])
    calls = np.concatenate([t.command_s for t in trips if (t.condition, t.driver) == (NOMINAL, POLICY)])
    return {
        "passed": conditions[NOMINAL][POLICY]["passed"],
        "needed": {"arrivals": LEAST_ARRIVALS, "contacts": MOST_CONTACTS},
        "caveat": FEW if ours["episodes"] < TELLING_EPISODES else None,
        "episodes": ours["episodes"],
        "invalid_episodes": ours["invalid_episodes"],
        "our_simulator": {"arrivals": ours["success"], "contacts": ours["contact"]},
        "conditions": conditions,
        "period_s": period_s,
        "command_s": {"mean": float(calls.mean()), "p99": float(np.quantile(calls, 0.99))},
    }


def _tally(trips: Sequence[Trip]) -> dict[str, Any]:
    outcomes = Counter(trip.outcome for trip in trips)
    arrivals, contacts = outcomes[ARRIVED] / len(trips), outcomes[CONTACT] / len(trips)
    arrived_s = [trip.seconds for trip in trips if trip.outcome == ARRIVED]
    return {
        "passed": arrivals >= LEAST_ARRIVALS and contacts <= MOST_CONTACTS,
        "arrivals": arrivals,
        "ci95": interval("success", np.array([trip.outcome == ARRIVED for trip in trips], float)),
        "contacts": contacts,
        "outcomes": dict(outcomes),
        "seconds": float(np.mean(arrived_s)) if arrived_s else None,
        "braking": sum(trip.braked for trip in trips) / sum(len(trip.command_s) for trip in trips),
    }
