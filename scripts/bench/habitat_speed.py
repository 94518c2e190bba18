"""Steps per second on one core: the built-in simulator beside habitat-sim, with the same sensor and houses.

Neither side is charged for loading scenes. Without a GPU, habitat-sim renders through Mesa, on that core.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import Results, spread, table
from gymnasium.vector import AutoresetMode

from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.install import import_habitat
from hogwild_envs.tasks.pointnav import PointNavVectorEnv

ENVS, HOUSES, ROUNDS = 16, "generated:val:8", 5
ACTION_SHARES = (0.0125, 0.6, 0.19375, 0.19375)  # episodes of 80 steps, mostly forward, as in training
SETTINGS: dict[str, dict[str, Any]] = {
    "row of 32 depths": {"sensors": ("scan",)},
    "64×64 depth": {"sensors": ("depth",)},
    "64×64 RGB and depth": {"sensors": ("rgb", "depth")},
}


def rate(step: Callable[[int], object], seconds: float) -> float:
    """Of CPU time."""
    began, calls = time.process_time(), 0
    while (spent := time.process_time() - began) < seconds:
        for _ in range(4):
            step(calls)
            calls += 1
    return calls * ENVS / spent


def measure(settings: dict[str, Any], seconds: float) -> dict[str, list[float]]:
    """The two take turns. "Rendering" is habitat-sim's own call alone, without moves, paths or our code."""
    actions = np.random.default_rng(0).choice(4, (4096, ENVS), p=ACTION_SHARES)
    ours, theirs = (
        kind(ENVS, HOUSES, autoreset_mode=AutoresetMode.SAME_STEP, copy=False, cache_mb=256, **settings)
        for kind in (PointNavVectorEnv, on_habitat(PointNavVectorEnv))
    )
    task: Any = theirs.task
    steps: dict[str, Callable[[int], object]] = {
        "builtin": lambda call: ours.step(actions[call % len(actions)]),
        "habitat": lambda call: theirs.step(actions[call % len(actions)]),
        "rendering": lambda _: [task.world(row).render(0) for row in range(ENVS)],
    }
    for envs in ours, theirs:
        envs.reset(seed=0)
        for chosen in actions[:20]:
            envs.step(chosen)
    rounds = [{name: rate(step, seconds) for name, step in steps.items()} for _ in range(ROUNDS)]
    return {name: [one[name] for one in rounds] for name in steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/habitat_speed"))
    parser.add_argument("--seconds", type=float, default=0.6, help="for each measurement")
    options = parser.parse_args()
    results, rows = Results(options.out), []
    for name, settings in SETTINGS.items():
        rates = results.get(name, lambda: measure(settings, options.seconds))  # noqa: B023
        ratios = np.divide(rates["builtin"], rates["habitat"])
        rows.append([name, *(spread(each, ",.0f") for each in rates.values()), spread(ratios, ".0f")])
    print(f"{results.values['hardware']}; habitat-sim reports {import_habitat().__version__}")
    print(table(["Sensor", "Built-in", "habitat-sim", "Its rendering alone", "Ratio"], rows))


if __name__ == "__main__":
    main()
