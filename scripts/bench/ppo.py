"""PPO's returns with the default settings, and its speed beside sb3-contrib's RecurrentPPO."""

import argparse
import functools
import shutil
from pathlib import Path
from typing import Any

from common import SLIDING_SETTINGS, SLIDING_TASK, Results, evaluate, spread, table, train

from hogwild.config.resolve import resolve
from hogwild.processes.machine import usable_cores

STEPS = {"CartPole-v1": 100_000, "Pendulum-v1": 200_000}
EPISODES = {"CartPole-v1": 100, "Pendulum-v1": 1000}  # a pendulum's return depends much on its start
PPO = ("--algo", "ppo", "--mode", "train", "--hang-seconds", 600)
ENVS_PER_WORKER = 64


def learn(results: Results, task: str, seed: int) -> dict[str, float]:
    run = results.folder / f"{task}-seed{seed}"
    training = ("--task", task, "--steps", STEPS[task], "--seed", seed, "--num-processes", 2)
    # Evaluation seed 0 gives the validation episodes, on which the settings were chosen.
    scoring = ("--checkpoint", run, "--seed", 1, "--episodes", EPISODES[task], "--num-processes", 0)
    summary = results.get(run.name, lambda: train(run, *PPO, *training))
    scores = results.get(f"{run.name}-scores", lambda: evaluate(*scoring))
    return {"return": scores["return"], "cpu_seconds": summary["cpu_seconds"]}


def returns(results: Results, seeds: int) -> str:
    rows = []
    for task, steps in STEPS.items():
        runs = [learn(results, task, seed) for seed in range(seeds)]
        figures = (spread((run[name] for run in runs), ".0f") for name in ("return", "cpu_seconds"))
        rows.append([task, f"{steps:,}", f"{EPISODES[task]:,}", *figures])
    return table(["Task", "Steps", "Episodes", "Return", "CPU-seconds"], rows)


def race(run: Path, model: str, seconds: float) -> dict[str, Any]:
    """Both sides use Adam and run every epoch. The peer gets the better of one thread and one a core."""
    from recurrent_ppo import steps_per_second

    cores = usable_cores()
    settings = {"algo": "ppo", "model": model, "envs_per_worker": ENVS_PER_WORKER}
    config = resolve(settings | SLIDING_SETTINGS)
    peer = {
        threads: steps_per_second(config, workers=cores, threads=threads, seconds=seconds / 2)
        for threads in {1, cores}
    }
    shutil.rmtree(run, ignore_errors=True)
    same = ("--model", model, "--envs-per-worker", ENVS_PER_WORKER, "--optimizer.kind", "adam")
    summary = train(run, *PPO, *SLIDING_TASK, *same, "--ppo.max-kl", 1e6, "--minutes", seconds / 60)
    return {"ours": summary["steps_per_second"], "peer": max(peer.values()), "peer_by_threads": peer}


def speed(results: Results, repeats: int, seconds: float) -> str:
    rows = []
    for model in ("gru", "lstm"):
        measure = functools.partial(race, results.folder / "speed", model, seconds)
        races = [results.get(f"speed-{model}-{repeat}", measure) for repeat in range(repeats)]
        rates = (spread((one[side] for one in races), ",.0f") for side in ("ours", "peer"))
        rows.append([model, *rates, spread((one["ours"] / one["peer"] for one in races), ".1f")])
    return table(["Network", "hogwild, steps/s", "RecurrentPPO, steps/s", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["returns", "speed"], help='speed needs pip install ".[bench]"')
    parser.add_argument("--out", type=Path, default=Path("runs/bench/ppo"))
    parser.add_argument("--seeds", type=int, default=3, help="for returns")
    parser.add_argument("--repeats", type=int, default=1, help="for speed")
    parser.add_argument("--seconds", type=float, default=8, help="of each side, for speed")
    options = parser.parse_args()
    results = Results(options.out)
    if options.part == "returns":
        print(returns(results, options.seeds))
    else:
        print(speed(results, options.repeats, options.seconds))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
