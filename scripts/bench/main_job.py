"""The default run's scores in real buildings, its costs, and the fused path's gain.

python scripts/bench/main_job.py [--parts navigation baselines sliding_task fused]
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from buildings import HEADER, Buildings, score_rows
from common import SLIDING_TASK, Results, fresh_run, ratios, read_flags, spread, steady_rate, table

from hogwild_envs.settings import setting

Part = Literal["navigation", "baselines", "sliding_task", "fused"]
# Velocity control has no clearance to switch off.
_VELOCITY_TASK = (
    *(flag for flag in SLIDING_TASK if flag != "--network.no-clearance"),
    "--sim.control",
    "velocity",
)
FUSED_POLICIES = {
    "GRU, discrete actions": SLIDING_TASK,
    "GRU, Gaussian": _VELOCITY_TASK,
    "MLP, Gaussian": (*_VELOCITY_TASK, "--model", "mlp"),
}


@dataclass(frozen=True, kw_only=True)
class Flags(Buildings):
    parts: tuple[Part, ...] = setting(get_args(Part))
    seeds: tuple[int, ...] = setting((0, 1, 2))
    out: Path = setting(Path("runs/bench/main_job"))


def seeded_run(results: Results, name: str, seed: int, *settings: object) -> dict[str, Any]:
    train = functools.partial(fresh_run, results.folder / f"{name}-{seed}", "--seed", seed, *settings)
    return results.get(f"{name}-{seed}", train)


def default_run(results: Results, seed: int) -> dict[str, Any]:
    return seeded_run(results, "default", seed, "--num-processes", 16)


def navigation(results: Results, flags: Flags) -> str:
    runs = [default_run(results, seed) for seed in flags.seeds]
    policies = {f"default-{seed}": ("--checkpoint", flags.out / f"default-{seed}") for seed in flags.seeds}
    costs = [
        ("Training time, s", spread((run["seconds"] for run in runs), ".0f")),
        ("Steps per second", spread((run["steps_per_second"] for run in runs), ",.0f")),
        ("Command to first update, s", spread((run["startup_seconds"] for run in runs), ".1f")),
        ("Peak memory, MB", spread((run["peak_memory_mb"] for run in runs), ",.0f")),
        ("Mean staleness, updates", spread((run["staleness_mean"] for run in runs), ".2f")),
        ("Evaluator's CPU time, s", spread((run["evaluator_cpu_seconds"] for run in runs), ".0f")),
        ("SPL in the validation houses", spread(run["eval"]["spl"] for run in runs)),
    ]
    scores = table(HEADER, score_rows(results, flags, "Default run", policies))
    return scores + "\n\n" + table(("", "Default run"), costs)


def baselines(results: Results, flags: Flags) -> str:
    rows = score_rows(results, flags, "`replan`", {"replan": ("--policy", "replan")})
    for name in ("oracle", "goal-follower", "random"):
        rows += score_rows(results, flags, f"`{name}`", {name: ("--policy", name)}, only="HouseExpo")
    return table(HEADER, rows)


def sliding_task(results: Results, flags: Flags) -> str:
    """Each seed's two runs follow one another, so that their times can be compared."""
    shares, settings = [], (*SLIDING_TASK, "--num-processes", 16)
    for seed in flags.seeds:
        seconds = default_run(results, seed)["seconds"]
        shares.append(seconds / seeded_run(results, "sliding", seed, *settings)["seconds"])
    policies = {f"sliding-{seed}": ("--checkpoint", flags.out / f"sliding-{seed}") for seed in flags.seeds}
    rows = score_rows(results, flags, "Trained with sliding", policies, only="HouseExpo")
    return f"{table(HEADER, rows)}\n\nThe default run's training time over theirs: {spread(shares, '.2f')}"


def fused(results: Results, flags: Flags) -> str:
    rows = []
    for name, settings in FUSED_POLICIES.items():
        rates: dict[str, list[float]] = {"--fused": [], "--no-fused": []}
        for seed in flags.seeds:
            for path, found in rates.items():
                measure = functools.partial(
                    steady_rate, flags.out / "rate", path, "--seed", seed, task=settings
                )
                found.append(results.get(f"{name} {path} {seed}", measure))
        rows.append(
            [
                name,
                *(spread(found, ",.0f") for found in rates.values()),
                ratios(rates["--fused"], rates["--no-fused"]),
            ]
        )
    return table(("Policy", "Fused, steps per second", "Autograd", "Ratio"), rows)


def main(flags: Flags) -> None:
    if set(flags.parts) - {"fused"}:
        flags.check()
    results = Results(flags.out)
    parts = {part.__name__: part for part in (navigation, baselines, sliding_task, fused)}
    tables = [parts[name](results, flags) for name in flags.parts]
    print(f"{results.values['hardware']}; median and range of seeds {flags.seeds}", *tables, sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
