"""EfficientZero's scores, its two searches, its ablation, and what its trees and its Atari settings cost."""

import argparse
import functools
import json
import os
import runpy
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import (
    EPISODES_PER_PLAN,
    HOUSEEXPO,
    SLIDING_TASK,
    Results,
    evaluate,
    fresh_run,
    spread,
    table,
    with_interval,
)

from hogwild.algorithms.efficientzero.search import Gumbel, Planner, Puct, SearchStep

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CARTPOLE, BREAKOUT = "CartPole-v1", "minatar_games:MinAtar/Breakout-v1"
EPISODES = {CARTPOLE: 100, BREAKOUT: 500}
RAW = ("--normalise.no-observations", "--normalise.no-returns")
SHORT_STEPS, SOLVED = 10_000, 475
PLAIN = ("--efficientzero.target-temperature", 1, "--efficientzero.value-scale", 0.01)
OVER_SEEDS = (f"Seeds that reach {SOLVED}", "Return", "CPU-seconds")
TREES, SIMULATIONS, TREE_REPEATS = 256, 50, 5

# The defaults suit a few numbers and long episodes. Here there are 400 cells, and rewards are near and small.
FOR_BREAKOUT = """--lr 2e-3 --envs-per-worker 8 --network.widths 128 64 --optimizer.weight-decay 0.2
    --replay.updates-per-step 0.2 --efficientzero.value-scale 0.05 --efficientzero.temperatures 1
    --efficientzero.gamma 0.97 --efficientzero.td-steps 5 --efficientzero.target-period 20
    --efficientzero.consistency-weight 0.5 --efficientzero.support 5 --efficientzero.bins 29
    --efficientzero.target-temperature 1"""

Flags = tuple[object, ...]


def trained(results: Results, name: str, *flags: object) -> dict[str, Any]:
    usual = ("--algo", "efficientzero", "--num-processes", 2, "--mode", "train", "--hang-seconds", 600)
    return results.get(name, lambda: fresh_run(results.folder / name, *usual, *flags))


def scored(results: Results, name: str, task: str, *policy: object) -> dict[str, Any]:
    """Settings were chosen on the generated validation houses, and on the episodes of evaluation seed 0."""
    if task == "pointnav":
        plans = len(list(HOUSEEXPO.glob("*.json")))
        episodes: Flags = ("--scenes", HOUSEEXPO, "--episodes", EPISODES_PER_PLAN * plans)
    else:
        episodes = ("--seed", 1, "--episodes", EPISODES[task])
    return results.get(f"{name}-scores", lambda: evaluate(*policy, *episodes, "--num-processes", 0))


def learned(
    results: Results, task: str, steps: int, variant: str = "default", *flags: object, seed: int = 0
) -> dict[str, Any]:
    """The final weights' scores, with the run's costs."""
    name = f"{task.rpartition('/')[2]}-{steps}-{variant}-seed{seed}"
    flags = (*SLIDING_TASK, *flags) if task == "pointnav" else flags
    summary = trained(results, name, "--task", task, "--steps", steps, "--seed", seed, *flags)
    return summary | scored(results, name, task, "--checkpoint", results.folder / name)


def over_seeds(
    results: Results, options: argparse.Namespace, steps: int, variant: str = "default", *flags: object
) -> list[str]:
    runs = [learned(results, CARTPOLE, steps, variant, *flags, seed=seed) for seed in range(options.seeds)]
    solved = f"{sum(run['return'] >= SOLVED for run in runs)} of {len(runs)}"
    return [solved, *(spread((run[name] for run in runs), ".0f") for name in ("return", "cpu_seconds"))]


def cartpole(results: Results, options: argparse.Namespace) -> str:
    plain = ("plain-targets", "--efficientzero.target-temperature", 1)
    rows = [
        ["Softened", f"{30_000:,}", *over_seeds(results, options, 30_000)],
        ["Softened", f"{SHORT_STEPS:,}", *over_seeds(results, options, SHORT_STEPS)],
        ["Plain", f"{SHORT_STEPS:,}", *over_seeds(results, options, SHORT_STEPS, *plain)],
    ]
    return table(["Policy targets", "Steps", *OVER_SEEDS], rows)


def minatar(results: Results, options: argparse.Namespace) -> str:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    ours = learned(results, BREAKOUT, 100_000, "tuned", *FOR_BREAKOUT.split(), *RAW)
    random = scored(results, "Breakout-random", BREAKOUT, "--task", BREAKOUT, "--policy", "random")
    rows = [
        ["efficientzero", with_interval(ours, "return", 2), f"{ours['cpu_seconds']:.0f}"],
        ["random", with_interval(random, "return", 2), ""],
    ]
    return table(["Policy", "Return", "CPU-seconds"], rows)


def navigators(runs: dict[str, dict[str, Any]]) -> str:
    rows = [
        [label, with_interval(run, "spl"), f"{run['success']:.3f}", f"{run['cpu_seconds']:.0f}"]
        for label, run in runs.items()
    ]
    return table(["", "SPL", "Success", "CPU-seconds"], rows)


def pointnav(results: Results, options: argparse.Namespace) -> str:
    runs = {"efficientzero, 200,000 steps": learned(results, "pointnav", 200_000)}
    for steps in (200_000, 4_000_000):
        runs[f"a3c, {steps:,} steps"] = learned(results, "pointnav", steps, "a3c", "--algo", "a3c")
    return navigators(runs)


def ablation(results: Results, options: argparse.Namespace) -> str:
    runs = {"everything": learned(results, "pointnav", 200_000)}
    for switch in ("value-prefix", "consistency", "correction"):
        off = (f"--efficientzero.{switch}", False)
        runs[f"no {switch}"] = learned(results, "pointnav", 200_000, f"no-{switch}", *off)
    return navigators(runs)


def searches(results: Results, options: argparse.Namespace) -> str:
    rows = [["gumbel", 8, *over_seeds(results, options, SHORT_STEPS)]]
    for count in options.puct_simulations:
        puct = ("--efficientzero.search", "puct", "--efficientzero.simulations", count)
        rows.append(["puct", count, *over_seeds(results, options, SHORT_STEPS, f"puct{count}", *puct)])
    return table(["Search", "Simulations", *OVER_SEEDS], rows)


def tree_race(kind: str, actions: int) -> dict[str, float]:
    """CPU-seconds of each side for the same trees. The model only looks up what was drawn beforehand."""
    twin = runpy.run_path(str(ROOT / "tests" / "algorithms" / "efficientzero" / "plain_search.py"))[kind]
    settings: dict[str, Any] = {"simulations": SIMULATIONS, "discount": 0.99}
    planner: Planner = Puct(**settings) if kind == "puct" else Gumbel(**settings)
    settings |= {"noise": [0.0] * actions} if kind == "gumbel" else {}
    drawn = np.random.default_rng(0).standard_normal((SIMULATIONS + 1, TREES, 2 + actions), np.float32)
    batched = [SearchStep(rows[:, 0].copy(), rows[:, 1].copy(), rows[:, 2:].copy()) for rows in drawn]
    single = [[(row[0], row[1], row[2:]) for row in tree] for tree in drawn.swapaxes(0, 1).tolist()]

    def compiled() -> list[list[int]]:
        return planner.plan(lambda new, parents, actions: batched[new], *batched[0][1:]).visits.tolist()

    def plain() -> list[list[int]]:
        found = [twin(lambda new, *_, tree=tree: tree[new], *tree[0][1:], **settings) for tree in single]
        return [result[0 if kind == "puct" else -1] for result in found]

    def timed(search: Callable[[], list[list[int]]], calls: int) -> tuple[float, list[list[int]]]:
        start = time.process_time()
        for _ in range(calls):
            visits = search()
        return (time.process_time() - start) / calls, visits

    compiled()
    (ours, our_visits), (theirs, their_visits) = timed(compiled, 20), timed(plain, 1)
    if our_visits != their_visits:
        raise SystemExit(f"The compiled {kind} and its twin grew different trees.")
    return {"compiled": ours, "plain": theirs}


def trees(results: Results, options: argparse.Namespace) -> str:
    rows = []
    for kind, actions in (("puct", 4), ("puct", 18), ("gumbel", 4), ("gumbel", 18)):
        measure = functools.partial(tree_race, kind, actions)
        races = [results.get(f"trees-{kind}-{actions}-{repeat}", measure) for repeat in range(TREE_REPEATS)]
        times = (spread((1000 * race[side] for race in races), ".1f") for side in ("compiled", "plain"))
        rows.append([kind, actions, *times, spread((r["plain"] / r["compiled"] for r in races), ".0f")])
    return table(["Search", "Actions", "Compiled, ms", "Python, ms", "Ratio"], rows)


def atari(results: Results, options: argparse.Namespace) -> str:
    """The file's settings in one worker, for the random steps and then one whole update."""
    brief = ("--steps", 2001, "--envs-per-worker", 1, "--num-processes", 1, "--hang-seconds", 1800)
    run = trained(results, "atari", "--config", ROOT / "configs" / "efficientzero_atari100k.toml", *brief)
    row = [run["env_steps"], run["updates"], f"{run['cpu_seconds']:.0f}", f"{run['peak_memory_mb']:,.0f}"]
    return table(["Steps", "Updates", "CPU-seconds", "Peak memory, MB"], [row])


def lightzero(results: Results, options: argparse.Namespace) -> str:
    """Each side has one compute thread, and seed 0."""
    steps = options.lightzero_steps

    def peer() -> dict[str, Any]:
        if not options.lightzero_python:
            raise SystemExit("Give --lightzero-python, the python of an environment that has LightZero.")
        folder = results.folder / "lightzero"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        command = [options.lightzero_python.absolute(), HERE / "lightzero_cartpole.py", str(steps)]
        subprocess.run(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, stdout=2)
        return json.loads((folder / "result.json").read_text())

    runs = {
        "LightZero": results.get(f"lightzero-{steps}", peer),
        "hogwild": learned(results, CARTPOLE, steps, "one-worker", "--num-processes", 1, *RAW, *PLAIN),
    }
    columns = ("env_steps", "updates", "return", "seconds", "cpu_seconds")
    rows = [[label, *(f"{run[name]:,.0f}" for name in columns)] for label, run in runs.items()]
    return table(["", "Steps", "Updates", "Return", "Seconds", "CPU-seconds"], rows)


PARTS = {p.__name__: p for p in (cartpole, minatar, pointnav, ablation, searches, trees, atari, lightzero)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS, help="minatar needs pip install minatar")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/efficientzero"))
    parser.add_argument("--seeds", type=int, default=10, help="for CartPole")
    parser.add_argument("--puct-simulations", type=int, nargs="+", default=[8, 50], help="for searches")
    parser.add_argument("--lightzero-steps", type=int, default=SHORT_STEPS)
    parser.add_argument("--lightzero-python", type=Path, help="of an environment that has LightZero 0.2.0")
    options = parser.parse_args()
    results = Results(options.out)
    for part in options.parts:
        print(PARTS[part](results, options), end="\n\n", flush=True)
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
