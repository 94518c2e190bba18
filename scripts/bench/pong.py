"""A3C on pytorch-a3c's Pong: its learning curve, and the CPU time until it wins by 18.

python scripts/bench/pong.py
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import Results, evaluate, fresh_run, metrics_of, read_flags, table

from hogwild_envs.settings import Section, setting

SOLVED, GAMES = 18, 20  # the mean return, over at least so many of the latest training games


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    seeds: tuple[int, ...] = setting((0,))
    workers: int = setting(2)
    out: Path = setting(Path("runs/bench/pong"))


def trained(flags: Flags, seed: int) -> dict[str, Any]:
    run = flags.out / f"seed{seed}"
    summary = fresh_run(
        run,
        *("--task", "PongDeterministic-v4", "--seed", seed, "--num-processes", flags.workers),
        *("--mode", "train", "--log-seconds", 2, "--hang-seconds", 600),
    )
    scores = {
        name: evaluate("--checkpoint", run, "--seed", 1, *how)["return"]
        for name, how in (("sampled", ()), ("greedy", ("--greedy", "--episodes", 1)))
    }
    return {name: summary[name] for name in ("env_steps", "cpu_seconds")} | scores


def curve_of(run: Path) -> list[tuple[int, float, float]]:
    """Steps, seconds and the running mean. A game may be counted a row or two before its return is logged."""
    returns: list[float] = []
    curve = []
    for row in metrics_of(run):
        if "episode/return_mean" in row:
            returns += [row["episode/return_mean"]] * max(1, round(row.get("episodes", 0)) - len(returns))
            if len(returns) >= GAMES:
                curve.append((row["env_steps"], row["seconds"], sum(returns[-GAMES:]) / GAMES))
    return curve


def cpu_minutes(run: dict[str, Any], steps: float) -> float:
    """Every step costs about the same."""
    return run["cpu_seconds"] / 60 * steps / run["env_steps"]


def row_of(seed: int, run: dict[str, Any]) -> list[object]:
    solved = [
        [f"{steps:,}", f"{cpu_minutes(run, steps):.1f}", f"{seconds / 60:.1f}"]
        for steps, seconds, mean in run["curve"]
        if mean >= SOLVED
    ]
    whole = f"{run['cpu_seconds'] / 60:.1f}", f"{run['sampled']:.1f}", f"{run['greedy']:.0f}"
    return [seed, *(solved[0] if solved else ["never"] * 3), *whole]


def plot(runs: dict[int, dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    for seed, run in runs.items():
        steps, _, means = zip(*run["curve"], strict=True)
        axes.plot([cpu_minutes(run, count) for count in steps], means, label=f"seed {seed}")
    axes.axhline(SOLVED, color="grey", linestyle=":")
    axes.set(xlabel="CPU-minutes", ylabel=f"Mean return of the last {GAMES} games", ylim=(-22, 22), xlim=0)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main(flags: Flags) -> None:
    results = Results(flags.out)
    runs = {seed: results.get(f"seed{seed}", functools.partial(trained, flags, seed)) for seed in flags.seeds}
    runs = {seed: run | {"curve": curve_of(flags.out / f"seed{seed}")} for seed, run in runs.items()}
    plot(runs, flags.out / "pong.png")
    header = (
        "Seed",
        f"Steps to {SOLVED}",
        "CPU-minutes",
        "Minutes",
        "Whole run, CPU-minutes",
        "Return",
        "Greedy",
    )
    print(table(header, [row_of(*item) for item in runs.items()]), results.values["hardware"], sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
