"""Whether the units of a task's observations and rewards matter to A3C, DQN, Rainbow and SAC."""

import argparse
import functools
import shutil
import statistics
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from common import Results, spread, table
from gymnasium.wrappers import TransformObservation, TransformReward

import hogwild

SCORING = {"seed": 1, "episodes": 100, "num_processes": 0}  # seed 0 gives the validation episodes
RUNS = {
    "a3c": ("CartPole-v1", 200_000),
    "dqn": ("CartPole-v1", 50_000),
    "rainbow": ("CartPole-v1", 30_000),
    "sac": ("Pendulum-v1", 12_000),
}
PLAIN = "Plain"
UNITS = {  # the observations' factor and offset, and the rewards' factor
    PLAIN: (1, 0, 1),
    "Observations ×1,000 + 3,000": (1000, 3000, 1),
    "Rewards ×100": (1, 0, 100),
    "Rewards ÷100": (1, 0, 0.01),
}


def make(task: str, factor: float, offset: float, reward_factor: float) -> gymnasium.Env:
    env = gymnasium.make(task)
    space = gymnasium.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
    counts = TransformObservation(env, lambda observation: factor * observation + offset, space)
    return TransformReward(counts, lambda reward: reward_factor * float(reward))


def plain_return(run: Path, algo: str, units: tuple[float, float, float], seed: int) -> float:
    task, steps = RUNS[algo]
    shutil.rmtree(run, ignore_errors=True)
    settings: dict[str, Any] = {"algo": algo, "steps": steps, "seed": seed, "num_processes": 2}
    hogwild.train(
        settings, task=functools.partial(make, task, *units), run_dir=run, eval_episodes=1, eval_seconds=1e9
    )
    return hogwild.evaluate(SCORING, checkpoint=run)["return"] / units[2]


def row(results: Results, algo: str, seeds: int) -> list[str]:
    task, steps = RUNS[algo]
    random = results.get(task, lambda: hogwild.evaluate(SCORING, policy="random", task=task)["return"])
    returns = {
        name: [
            results.get(
                f"{algo} {name} {seed}",
                functools.partial(plain_return, results.folder / "run", algo, units, seed),
            )
            for seed in range(seeds)
        ]
        for name, units in UNITS.items()
    }
    plain = returns.pop(PLAIN)
    gains = (
        [(score - random) / (statistics.median(plain) - random) for score in scores]
        for scores in returns.values()
    )
    return [f"`{algo}`", task, f"{steps:,}", spread(plain, ".0f"), *(spread(each, ".2f") for each in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/units"))
    options = parser.parse_args()
    results = Results(options.out)
    rows = [row(results, algo, options.seeds) for algo in options.algos]
    print(table(["Algorithm", "Task", "Steps", "Plain return", *list(UNITS)[1:]], rows))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
