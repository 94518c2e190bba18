"""PointNav with the agent's own map, a larger network, and what each part of the default agent adds.

python scripts/bench/spatial_memory.py [--parts own_map noisy larger changes]
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from buildings import HEADER, Buildings, score_rows
from common import Results, evaluate, fresh_run, read_flags, table, with_interval

from hogwild_envs.settings import setting

Part = Literal["own_map", "noisy", "larger", "changes"]
TEN_MINUTES = ("--minutes", 10, "--mode", "train")
OWN_MAP = ("--sensors", "scan+map")
NOISY = ("--sim.radius-m", 0.18, "--sim.actuation-noise", 0.1, "--sim.depth-noise", 0.05)
LARGER = ("--network.widths", 256, 128, "--network.memory", 128)
CHANGES = ("", "--sensors scan", "--network.no-clearance", "--sim.path-cost 0")
VALIDATION = ("generated:untidy-val", "generated:val")


@dataclass(frozen=True, kw_only=True)
class Flags(Buildings):
    parts: tuple[Part, ...] = setting(get_args(Part))
    seed: int = setting(0)
    workers: int = setting(2, "For the runs of ten minutes.")
    out: Path = setting(Path("runs/bench/spatial_memory"))


def trained(results: Results, name: str, *settings: object) -> dict[str, Any]:
    return results.get(name, functools.partial(fresh_run, results.folder / name, *settings))


def ten_minutes(
    results: Results, flags: Flags, part: str, *settings: object, only: str | None = None
) -> list[list[object]]:
    name = f"{part}-{flags.seed}"
    steps = trained(
        results, name, *TEN_MINUTES, "--num-processes", flags.workers, "--seed", flags.seed, *settings
    )["env_steps"]
    policies = {name: ("--checkpoint", flags.out / name)}
    return score_rows(results, flags, f"{part}, {steps / 1e6:.0f}M steps", policies, only)


def own_map(results: Results, flags: Flags) -> str:
    return table(HEADER, ten_minutes(results, flags, "own_map", *OWN_MAP))


def noisy(results: Results, flags: Flags) -> str:
    rows = ten_minutes(results, flags, "noisy", *OWN_MAP, *NOISY, only="HouseExpo")
    planner = {"noisy replan": ("--policy", "replan", *NOISY)}
    return table(HEADER, rows + score_rows(results, flags, "`replan`", planner, only="HouseExpo"))


def larger(results: Results, flags: Flags) -> str:
    return table(HEADER, ten_minutes(results, flags, "larger", *LARGER))


def changes(results: Results, flags: Flags) -> str:
    rows = []
    for change in CHANGES:
        name = f"change{change.replace(' ', '').replace(':', '-')}-{flags.seed}"
        budget = ("--steps", "3M", "--mode", "train", "--num-processes", 2, "--seed", flags.seed)
        trained(results, name, *budget, *change.split())
        rows.append([f"`{change}`" if change else "None"])
        for scenes in VALIDATION:
            test = ("--scenes", scenes, "--episodes", 1000)
            play = functools.partial(evaluate, "--checkpoint", flags.out / name, *test)
            rows[-1].append(with_interval(results.get(f"{name} in {scenes}", play), "spl"))
    return table(("Change", *(f"SPL in `{scenes}`" for scenes in VALIDATION)), rows)


def main(flags: Flags) -> None:
    if set(flags.parts) != {"changes"}:
        flags.check()
    results = Results(flags.out)
    parts = {part.__name__: part for part in (own_map, noisy, larger, changes)}
    tables = [parts[name](results, flags) for name in flags.parts]
    print(f"{results.values['hardware']}; seed {flags.seed}", *tables, sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
