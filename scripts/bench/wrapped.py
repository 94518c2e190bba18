"""What a wrapper that does nothing costs PointNav, in SPL at equal steps and in speed."""

import argparse
import functools
from pathlib import Path

from common import SLIDING_TASK, Results, evaluate, fresh_run, rate_after, spread, table

NOTHING = ("--env.wrappers", "gymnasium.vector:VectorWrapper")
TASKS = {"The default run": (), "The sliding task": SLIDING_TASK}


def measure(run: Path, steps: int, seed: int, flags: tuple[str, ...]) -> dict[str, float]:
    fresh_run(run, "--steps", steps, "--seed", seed, "--mode", "train", "--log-seconds", 1, *flags)
    return {"rate": rate_after(run, 2), "spl": evaluate("--checkpoint", run, "--episodes", 1000)["spl"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/bench/wrapped"))
    options = parser.parse_args()
    results, rows = Results(options.out), []
    for name, task in TASKS.items():
        pairs = [
            [
                results.get(
                    f"{name} {label} {seed}",
                    functools.partial(measure, results.folder / "run", options.steps, seed, (*task, *flags)),
                )
                for label, flags in (("plain", ()), ("wrapped", NOTHING))
            ]
            for seed in range(options.seeds)
        ]
        scores = (spread(pair[side]["spl"] for pair in pairs) for side in range(2))
        rows.append(
            [name, *scores, spread((wrapped["rate"] / plain["rate"] for plain, wrapped in pairs), ".2f")]
        )
    print(table(["Task", "SPL, plain", "SPL, wrapped", "Steps a second, wrapped over plain"], rows))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
