"""A3C on the sliding task with one setting changed at a time, judged by the CPU time to become good."""

import argparse
import functools
import math
import subprocess
from pathlib import Path
from typing import Any

from common import SLIDING_TASK, Results, command, fresh_run, metrics_of, spread, table
from trainers.summary import seconds_to

STEPS = 4_000_000
GOAL = 0.65  # in training episodes, whose houses are always new; HouseExpo's SPL is higher
CHANGES = [
    "",
    "--no-bfloat16",
    "--optimizer.kind adam",
    "--optimizer.schedule constant",
    "--lr 8e-3",
    "--network.memory 128",
    "--network.memory 32 --network.widths 64 32",
    "--a3c.rollout-steps 16",
    "--a3c.rollout-steps 64",
    "--envs-per-worker 32",
    "--envs-per-worker 128",
    "--sim.scan-rays 16",
    "--sensors scan gps compass",
    "--scenes large.h5 --eval-scenes generated:val",
]


def trial(folder: Path, change: str, seed: int) -> dict[str, Any]:
    flags: list[object] = [folder / word if word.endswith(".h5") else word for word in change.split()]
    flags += ["--steps", STEPS, "--seed", seed, "--num-processes", 2, "--log-seconds", 1]
    summary = fresh_run(
        folder / "run", *SLIDING_TASK, *flags, "--eval-episodes", 1000, "--eval-seconds", 10**6
    )
    rows = [row for row in metrics_of(folder / "run") if "episode/spl" in row]
    cost = summary["worker_cpu_seconds"] / summary["env_steps"]
    curve = [{"seconds": cost * row["env_steps"], "spl": row["episode/spl"]} for row in rows]
    return {"spl": summary["eval"]["spl"], "cost": 1e6 * cost, "seconds": seconds_to({"curve": curve}, GOAL)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/tuning"))
    options = parser.parse_args()
    results, rows = Results(options.out), []
    if not (large := options.out / "large.h5").exists():
        making = command("scenes", "generate", "--count", 400, "--min-rooms", 9, "--out", large)
        subprocess.run(making, check=True)
    for change in CHANGES:
        runs = [
            results.get(f"{change} seed {seed}", functools.partial(trial, options.out, change, seed))
            for seed in range(options.seeds)
        ]
        columns = (("cost", ".1f"), ("seconds", ".0f"), ("spl", ".3f"))
        figures = (spread((run[name] for run in runs), form) for name, form in columns)
        rows.append(
            [f"`{change}`" if change else "none", *(f.replace(str(math.inf), "never") for f in figures)]
        )
    print(table(("Change", "CPU-µs a step", f"CPU-seconds to {GOAL}", "Final validation SPL"), rows))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
