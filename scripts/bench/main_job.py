"""The default run's scores on real plans, its memory, the fused path's gain, and CartPole.

python scripts/bench/main_job.py [--parts navigation baselines fused ten_minutes cartpole]
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from common import (
    HOUSEEXPO,
    Results,
    evaluate,
    fresh_run,
    read_flags,
    spread,
    steady_rate,
    table,
    with_interval,
)

from hogwild_envs.settings import Section, setting

Part = Literal["navigation", "baselines", "fused", "ten_minutes", "cartpole"]
EPISODES_PER_PLAN = 50


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    parts: tuple[Part, ...] = setting(get_args(Part))
    seeds: tuple[int, ...] = setting((0, 1, 2))
    plans: Path = setting(HOUSEEXPO, "A folder of HouseExpo plans.")
    out: Path = setting(Path("runs/bench/main_job"))


def on_plans(flags: Flags, *policy: object) -> dict[str, Any]:
    episodes = EPISODES_PER_PLAN * len(list(flags.plans.glob("*.json")))
    return evaluate(
        *policy, "--scenes", flags.plans, "--episodes", episodes, "--out", flags.out / "episodes.csv"
    )


def seeded_runs(results: Results, flags: Flags, name: str, *settings: object) -> list[dict[str, Any]]:
    return [
        results.get(
            f"{name}-{seed}",
            functools.partial(fresh_run, flags.out / f"{name}-{seed}", "--seed", seed, *settings),
        )
        for seed in flags.seeds
    ]


def score_row(label: str, scores: list[dict[str, Any]]) -> list[object]:
    return [
        label,
        *(spread(score[name] for score in scores) for name in ("success", "spl", "soft_spl")),
        scores[0]["episodes"],
    ]


SCORE_HEADER = ("", "Success", "SPL", "SoftSPL", "Episodes")


def navigation(results: Results, flags: Flags) -> str:
    runs = seeded_runs(results, flags, "default", "--num-processes", 16)
    real = [
        results.get(
            f"plans-{seed}", functools.partial(on_plans, flags, "--checkpoint", flags.out / f"default-{seed}")
        )
        for seed in flags.seeds
    ]
    scores = [
        score_row("HouseExpo", real),
        score_row("Generated validation houses", [run["eval"] for run in runs]),
    ]
    costs = [
        ("Training time, s", spread((run["seconds"] for run in runs), ".0f")),
        ("Steps per second", spread((run["steps_per_second"] for run in runs), ",.0f")),
        ("Command to first update, s", spread((run["startup_seconds"] for run in runs), ".1f")),
        ("Peak memory, MB", spread((run["peak_memory_mb"] for run in runs), ",.0f")),
        ("Mean staleness, updates", spread((run["staleness_mean"] for run in runs), ".2f")),
        ("Evaluator's CPU time, s", spread((run["evaluator_cpu_seconds"] for run in runs), ".0f")),
    ]
    return table(SCORE_HEADER, scores) + "\n\n" + table(("", "Default run"), costs)


def baselines(results: Results, flags: Flags) -> str:
    names = ("random", "goal-follower", "oracle")
    scores = [results.get(name, functools.partial(on_plans, flags, "--policy", name)) for name in names]
    return table(
        SCORE_HEADER, [score_row(f"`{name}`", [score]) for name, score in zip(names, scores, strict=True)]
    )


def fused(results: Results, flags: Flags) -> str:
    rates: dict[str, list[float]] = {"--fused": [], "--no-fused": []}
    for seed in flags.seeds:
        for path, found in rates.items():
            measure = functools.partial(steady_rate, flags.out / "rate", path, "--seed", seed)
            found.append(results.get(f"rate{path}-{seed}", measure))
    ratios = [ours / theirs for ours, theirs in zip(*rates.values(), strict=True)]
    row = [*(spread(found, ",.0f") for found in rates.values()), spread(ratios, ".2f")]
    return table(("Fused, steps per second", "Autograd", "Ratio"), [row])


def ten_minutes(results: Results, flags: Flags) -> str:
    run = flags.out / "ten-minutes"
    summary = results.get("ten-minutes", lambda: fresh_run(run, "--minutes", 10))
    scores = results.get("ten-minutes-plans", lambda: on_plans(flags, "--checkpoint", run))
    row = (f"{summary['env_steps']:,}", *(with_interval(scores, name) for name in ("success", "spl")))
    return table(("Steps in ten minutes", "HouseExpo success", "SPL"), [row])


def cartpole(results: Results, flags: Flags) -> str:
    runs = seeded_runs(
        results, flags, "cartpole", "--task", "CartPole-v1", "--num-processes", 4, "--eval-episodes", 100
    )
    row = (
        spread((run["eval"]["return"] for run in runs), ".1f"),
        spread((run["seconds"] for run in runs), ".0f"),
    )
    return table(("CartPole-v1 return at 500k steps", "Training time, s"), [row])


def main(flags: Flags) -> None:
    if {"navigation", "baselines", "ten_minutes"} & set(flags.parts) and not flags.plans.is_dir():
        raise SystemExit(
            f"{flags.plans} is missing. Give --plans a folder of HouseExpo plans; see data/README.md."
        )
    results = Results(flags.out)
    parts = {part.__name__: part for part in (navigation, baselines, fused, ten_minutes, cartpole)}
    tables = [parts[name](results, flags) for name in flags.parts]
    print(f"{results.values['hardware']}; median and range of seeds {flags.seeds}", *tables, sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
