"""Time to a set return on Pendulum and Hopper, beside Stable-Baselines3, SBX and rl-tools.

It needs pip install ".[bench]", a C++ compiler and an idle machine, and takes about 80 minutes.
"""

import functools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from common import Results, command, read_flags, spread, table
from controllers.course import GOALS, LEAST_GAP_SECONDS, RESULT, Course
from controllers.entries import CONTROLLERS, Choice, Controller
from trainers.entries import OURS, Entry, Settings
from trainers.runner import TimedRun, install

import hogwild
from hogwild_envs.settings import Section, setting

SEEDS, SWEEP_SEEDS = (0, 1, 2), (100, 101, 102)
RACE_EPISODES, SWEEP_EPISODES = 10**6, 2 * 10**6  # the seeds of the first ones
LIMITS_SECONDS = {"Pendulum-v1": 40.0, "Hopper-v5": 90.0}
COMPILING_SECONDS = 60.0
EMPTY_CACHE = "NUMBA_CACHE_DIR"  # where it is set, the peers keep their compiled code there too

Curve = list[dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    tasks: tuple[str, ...] = setting(tuple(GOALS))
    only: tuple[str, ...] = setting((), "Names of the peers to race; by default, all.")
    out: Path = setting(Path("runs/bench/control"))


class OurEntry(Entry):
    def command(self, settings: Settings, seed: int) -> list[str]:
        flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
        saving = ("--save-seconds", LEAST_GAP_SECONDS, "--hang-seconds", 600)
        return command("train", "--mode", "train", "--run-dir", "run", "--seed", seed, *saving, *flags)


def run_ours(out: Path, task: str, choice: Choice, seed: int, course: Course) -> Curve:
    entry = OurEntry(name="hogwild", model="mlp", snapshots=OURS)
    with TimedRun(entry, {"task": task, "algo": choice[0]} | choice[1], seed, out) as timed:
        while snapshot := timed.snapshot_after(course.due):
            with timed.paused():
                if timed.is_newest():
                    policy = hogwild.load_policy(out / "run" / OURS)
                    if not course.score(policy.act, snapshot.seconds, snapshot.env_steps):
                        break
    return course.curve


def run_peer(out: Path, peer: Controller, task: str, choice: Choice, seed: int, **course: float) -> Curve:
    packages, folder = out.resolve() / "packages" / peer.name, out / "peer"
    paths = os.pathsep.join([str(Path(__file__).resolve().parent), install(peer.packages, packages)])
    (caches := Path(os.environ.get(EMPTY_CACHE) or packages / "caches")).mkdir(parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    given = {
        "package": peer.package,
        "task": task,
        "algorithm": choice[0],
        "settings": choice[1],
        "seed": seed,
    }
    given |= course | {"began": time.monotonic()}
    arguments = [sys.executable, "-m", f"controllers.{peer.module}", json.dumps(given)]
    variables = os.environ | {
        "PYTHONPATH": paths,
        "JAX_COMPILATION_CACHE_DIR": str(caches),
        "TMPDIR": str(caches),
    }
    variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(arguments, cwd=folder, env=variables, stdout=sys.stderr, check=True)
    return json.loads((folder / RESULT).read_text())


def race(out: Path, who: Controller, task: str, choice: Choice, seed: int, limit_seconds: float) -> Curve:
    """A start that is cut short at once comes first, so that everyone's compiled code is in its cache."""
    first_episode = SWEEP_EPISODES if seed in SWEEP_SEEDS else RACE_EPISODES
    if who.module is None:
        if seed == SWEEP_SEEDS[0]:
            run_ours(out, task, choice, seed, Course(task, first_episode, 4))
        return run_ours(out, task, choice, seed, Course(task, first_episode, limit_seconds))
    run = functools.partial(run_peer, out, who, task, choice, seed, first_episode=first_episode)
    if seed == SWEEP_SEEDS[0]:
        run(limit_seconds=who.warm_up_seconds)
    return run(limit_seconds=limit_seconds)


def first_time(out: Path, who: Controller, task: str, choice: Choice) -> Curve:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, {EMPTY_CACHE: empty}):
        return race(out, who, task, choice, SEEDS[0], LIMITS_SECONDS[task] + COMPILING_SECONDS)


def seconds_to_goal(task: str, curve: Curve) -> float:
    return curve[-1]["seconds"] if curve[-1]["return"] >= GOALS[task] else math.inf


def median_seconds(task: str, curves: list[Curve]) -> float:
    return statistics.median(seconds_to_goal(task, curve) for curve in curves)


def best_runs(results: Results, who: Controller, task: str) -> tuple[Choice, list[Curve]]:
    def run(choice: Choice, seed: int, limit_seconds: float) -> Curve:
        measure = functools.partial(race, results.folder, who, task, choice, seed, limit_seconds)
        return results.get(f"{who.name} {task} {choice} seed {seed}", measure)

    trials: list[tuple[float, float, int]] = []
    for index, choice in enumerate(who.choices[task]):  # none need run for longer than the best so far
        limit_seconds = min([LIMITS_SECONDS[task], *(trial[0] for trial in trials)])
        curves = [run(choice, seed, limit_seconds) for seed in SWEEP_SEEDS[:2]]
        if any(seconds_to_goal(task, curve) < math.inf for curve in curves):  # or the median is known
            curves.append(run(choice, SWEEP_SEEDS[2], limit_seconds))
        best_return = max(point["return"] for curve in curves for point in curve)
        trials.append((median_seconds(task, curves), -best_return, index))
    (_, _, winner), (runner_up_seconds, _, runner_up), *_ = sorted(trials)
    finalists = [who.choices[task][winner]]
    if runner_up_seconds < math.inf:  # trials are noisy, so it may be the better one
        finalists.append(who.choices[task][runner_up])
    raced = [(choice, [run(choice, seed, LIMITS_SECONDS[task]) for seed in SEEDS]) for choice in finalists]
    return min(raced, key=lambda pair: median_seconds(task, pair[1]))


def main(flags: Flags) -> None:
    torch.set_num_threads(1)
    results, rows = Results(flags.out), list[list[Any]]()
    racers = [who for who in CONTROLLERS if who.module is None or who.name in (flags.only or [who.name])]
    for task in flags.tasks:
        ours = math.nan
        for who in racers:
            choice, curves = best_runs(results, who, task)
            times = [seconds_to_goal(task, curve) for curve in curves]
            measure = functools.partial(first_time, results.folder, who, task, choice)
            cold = results.get(f"{who.name} {task} {choice} first time", measure)
            ours = statistics.median(times) if who.module is None else ours
            rows.append(
                [
                    task,
                    who.name,
                    spread(times, ".1f").replace("inf", f"over {LIMITS_SECONDS[task]:.0f}"),
                    f"{statistics.median(times) / ours:.2f}",
                    spread((curve[0]["seconds"] for curve in curves), ".1f"),
                    spread((curve[-1]["env_steps"] for curve in curves), ",.0f"),
                    f"{seconds_to_goal(task, cold):.1f}".replace("inf", f"over {cold[-1]['seconds']:.0f}"),
                    choice,
                ]
            )
    header = (
        "Task",
        "Trainer",
        "Seconds to the goal",
        "Over ours",
        "To its first score",
        "Steps",
        "Seconds with nothing compiled",
        "Settings",
    )
    print(table(header, rows), results.values["hardware"], sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
