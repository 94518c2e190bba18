"""PointNav with sliding: with a row of depths, with a depth camera and blind, on HouseExpo and ProcTHOR.

python scripts/bench/sensors.py [--agents scan depth blind]
"""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import (
    HOUSEEXPO,
    PROCTHOR,
    SLIDING_TASK,
    Results,
    evaluate,
    read_flags,
    table,
    train,
    with_interval,
)

from hogwild_envs.settings import Section, setting

AGENTS = {
    "scan": " ".join(SLIDING_TASK),
    "depth": "--sensors depth --sim.image-width 32 --sim.image-height 32 --steps 20M",
    "blind": "--sensors blind --steps 20M",
}
SPARING = ("--eval-seconds", 120, "--eval-episodes", 200, "--hang-seconds", 600)  # for a shared machine
EPISODES = {"HouseExpo": 920, "ProcTHOR": 950}


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    agents: tuple[str, ...] = setting(tuple(AGENTS))
    seed: int = setting(0)
    houseexpo: Path = setting(HOUSEEXPO)
    procthor: Path = setting(PROCTHOR)
    out: Path = setting(Path("runs/bench/sensors"))


def trained(run: Path, agent: str, seed: int) -> dict[str, Any]:
    shutil.rmtree(run, ignore_errors=True)
    return train(run, "--seed", seed, *SPARING, *AGENTS[agent].split())


def main(flags: Flags) -> None:
    results, rows = Results(flags.out), []
    for agent in flags.agents:
        run = flags.out / f"{agent}-{flags.seed}"
        summary = results.get(run.name, functools.partial(trained, run, agent, flags.seed))
        rows.append(
            [f"`{agent}`", f"{summary['env_steps'] / 1e6:.0f}M", f"{summary['cpu_seconds'] / 60:.1f}"]
        )
        for name, scenes in (("HouseExpo", flags.houseexpo), ("ProcTHOR", flags.procthor)):
            play = functools.partial(
                evaluate, "--checkpoint", run, "--scenes", scenes, "--episodes", EPISODES[name]
            )
            scores = results.get(f"{run.name} on {name}", play)
            rows[-1] += [with_interval(scores, "success"), with_interval(scores, "spl")]
    columns = [f"{name} {metric}" for name in EPISODES for metric in ("success", "SPL")]
    print(results.values["hardware"])
    print(table(["Sensor", "Steps", "CPU minutes", *columns], rows))


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
