"""The default ObjectNav agent and the baselines, in unseen generated houses and in ProcTHOR's.

python scripts/bench/objectnav.py [--seeds 0 1 2]
"""

import csv
import functools
import shutil
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import HOUSEEXPO, Results, evaluate, read_flags, table, train, with_interval

from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.settings import Section, setting

MIN_ROOMS = 4  # not counting corridors
MIN_START_M = 3


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    seeds: tuple[int, ...] = setting((0,))
    episodes: int = setting(1000)
    procthor: Path = setting(
        HOUSEEXPO.parent / "procthor", "A folder of ProcTHOR houses; left out if it is missing."
    )
    out: Path = setting(Path("runs/bench/objectnav"))


def pack_large_houses(path: Path) -> int:
    houses = usable_scenes(open_scenes("generated:test"))
    large = (house for house in houses if sum(room.kind != "corridor" for room in house.rooms) >= MIN_ROOMS)
    return write_pack(path, (house for house in large if house.objects))


def default_run(run: Path, seed: int) -> dict[str, Any]:
    """A run that was cut short starts again, so that its cost is that of one whole run."""
    shutil.rmtree(run, ignore_errors=True)
    return train(run, "--task", "objectnav", "--seed", seed, "--eval-seconds", 300, "--hang-seconds", 600)


def score(flags: Flags, scenes: Path, policy: tuple[object, ...]) -> dict[str, Any]:
    rows = flags.out / "episodes.csv"
    scores = evaluate(
        *(*policy, "--task", "objectnav", "--scenes", scenes, "--episodes", flags.episodes),
        *("--sim.min-episode-m", MIN_START_M, "--hang-seconds", 600, "--out", rows),
    )
    successes, houses = defaultdict(list), set()
    with rows.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            successes[row["category"]].append(float(row["success"]))
            houses.add(row["scene"])
    by_category = {name: statistics.mean(values) for name, values in sorted(successes.items())}
    return scores | {"by_category": by_category, "houses": len(houses)}


def main(flags: Flags) -> None:
    results = Results(flags.out)
    sources = {"Generated": flags.out / "large_houses.h5"}
    results.get("large houses", functools.partial(pack_large_houses, sources["Generated"]))
    if flags.procthor.is_dir():
        sources["ProcTHOR"] = flags.procthor

    policies: dict[str, tuple[object, ...]] = {}
    costs = []
    for seed in flags.seeds:
        folder = flags.out / f"seed-{seed}"
        run = results.get(f"train-{seed}", functools.partial(default_run, folder, seed))
        policies[f"Agent, seed {seed}"] = ("--checkpoint", folder)
        costs.append((seed, f"{run['env_steps']:,}", round(run["seconds"]), round(run["cpu_seconds"])))
    policies |= {f"`{name}`": ("--policy", name) for name in ("random", "oracle")}

    rows = []
    for source, scenes in sources.items():
        for name, policy in policies.items():
            scores = results.get(f"{source}, {name}", functools.partial(score, flags, scenes, policy))
            intervals = [with_interval(scores, metric) for metric in ("success", "spl", "soft_spl")]
            categories = ", ".join(f"{kind} {share:.2f}" for kind, share in scores["by_category"].items())
            rows.append((f"{source}, {scores['houses']}", name, *intervals, categories))
    print(
        f"{results.values['hardware']}; {flags.episodes} episodes a row, with 95% intervals",
        table(("Houses", "Policy", "Success", "SPL", "SoftSPL", "Success by category"), rows),
        table(("Seed", "Steps", "Training time, s", "CPU time, s"), costs),
        sep="\n\n",
    )


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
