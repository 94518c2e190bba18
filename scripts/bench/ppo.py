"""PPO's speed beside sb3-contrib's RecurrentPPO."""

import argparse
import functools
import shutil
from pathlib import Path
from typing import Any

from common import SLIDING_SETTINGS, SLIDING_TASK, Results, spread, table, train

from hogwild.config.resolve import resolve
from hogwild.processes.machine import usable_cores

PPO = ("--algo", "ppo", "--mode", "train", "--hang-seconds", 600)
ENVS_PER_WORKER = 64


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
    parser.add_argument("--out", type=Path, default=Path("runs/bench/ppo"))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=8, help="of each side")
    options = parser.parse_args()
    results = Results(options.out)
    print(speed(results, options.repeats, options.seconds))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
