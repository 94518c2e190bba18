"""What many active workers learn in equal steps. `--max-active N` gives the staleness of N cores anywhere."""

import argparse
from pathlib import Path
from typing import Any

from common import SLIDING_TASK, Results, fresh_run, table, with_interval

STEPS, EPISODES = 20_000_000, 2000
COUNTS = (16, 64)
PLAIN = "--gradients-per-step 1 --envs-per-worker 64"
CURES = {
    "A3C, automatic": "",
    "A3C, averaging alone": "--look-ahead 0",
    "A3C, plain Hogwild": PLAIN,
    "PPO, automatic": "--algo ppo",
}

Runs = dict[str, dict[int, dict[str, Any]]]  # by cure and number of workers


def learned(results: Results, count: int, cure: str) -> dict[str, Any]:
    flags = ["--num-processes", count, "--max-active", count, "--steps", STEPS, *CURES[cure].split()]
    flags += ["--eval-episodes", EPISODES, "--eval-seconds", 10**6, "--hang-seconds", 600, *SLIDING_TASK]
    return results.get(f"{count} {cure}", lambda: fresh_run(results.folder / "run", *flags))


def plot(runs: Runs, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.6), layout="constrained")
    quality, age = figure.subplots(1, 2, sharex=True)
    for cure, by_count in runs.items():
        counts, each = list(by_count), by_count.values()
        quality.plot(counts, [run["eval"]["spl"] for run in each], "o-", label=cure)
        age.plot(counts, [run["staleness_mean"] for run in each], "o-")
    quality.set(xscale="log", ylim=(0, 1), ylabel=f"Validation SPL at {STEPS // 10**6}M steps")
    age.set(ylabel="Mean staleness, in updates")
    for axes in (quality, age):
        axes.set_xticks([1, *COUNTS], map(str, [1, *COUNTS]))
        axes.minorticks_off()
        axes.set_xlabel("Active workers")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def learning(results: Results, cures: list[str], counts: list[int]) -> str:
    runs: Runs = {}
    for cure in cures:
        alone = learned(results, 1, f"{cure.partition(',')[0]}, automatic")  # one worker needs no cure
        runs[cure] = {1: alone} | {count: learned(results, count, cure) for count in counts}
    plot(runs, results.folder / "staleness.png")
    rows = [
        (
            cure,
            count,
            with_interval(run["eval"], "spl"),
            f"{run['eval']['spl'] / by_count[1]['eval']['spl']:.2f}",
            f"{run['staleness_mean']:.1f}",
            f"{run['updates']:,}",
        )
        for cure, by_count in runs.items()
        for count, run in by_count.items()
    ]
    return table(("Setting", "Active", "SPL", "Over one worker's", "Mean staleness", "Updates"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cures", nargs="+", choices=CURES, default=list(CURES))
    parser.add_argument("--counts", nargs="+", type=int, choices=COUNTS, default=list(COUNTS))
    parser.add_argument("--out", type=Path, default=Path("runs/bench/staleness"))
    options = parser.parse_args()
    results = Results(options.out)
    print(learning(results, options.cures, options.counts), results.values["hardware"], sep="\n\n")


if __name__ == "__main__":
    main()
