"""Each built-in robot's default run, beside `dwa`, in buildings that it has not seen.

It is scored as its profile has it, as a worse robot than that, and among people.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from buildings import Buildings
from common import Results, evaluate, fresh_run, rate_after, read_flags, table, with_interval

from hogwild_envs.profiles import ROBOTS, load_profile
from hogwild_envs.settings import setting

PEOPLE = 4
RATE_MINUTES, WARM_UP_S = 0.5, 9
HEADER = (
    *("Robot", "Scenes", "Policy", "Success", "Contact", "SPL"),
    *("Seconds", "Least clearance, m", "Reversals a second"),
)


@dataclass(frozen=True, kw_only=True)
class Flags(Buildings):
    out: Path = setting(Path("runs/bench/robots"), "For the runs and the results.")
    robots: tuple[str, ...] = setting(tuple(ROBOTS), "Built-in robots.")
    parts: tuple[Literal["train", "score", "speed"], ...] = setting(
        ("train", "score", "speed"),
        "What to measure. Without train, the shipped weights are scored. The speed needs an idle machine.",
    )


def conditions(flags: Flags, robot: str) -> dict[str, tuple[object, ...]]:
    """The flags of `eval`, by name. The Jackal is too wide for most of the houses' doors."""
    base = load_profile(robot).base
    worse = (
        *("--base.latency-s", 0.2, "--lidar.dropout", 0.15),
        *("--base.acceleration-m-s2", base.acceleration_m_s2 / 2),
        *("--base.turn-acceleration-rad-s2", base.turn_acceleration_rad_s2 / 2),
    )
    places = {"ROS maps": ("--scenes", flags.maps, "--episodes", 570)}
    if robot != "jackal":
        places = {"ProcTHOR": ("--scenes", flags.procthor, "--episodes", 570), **places}
    changes = {"": (), ", worse robot": worse, f", {PEOPLE} people": ("--world.people", PEOPLE)}
    if robot != "turtlebot3":
        del changes[", worse robot"]
    return {
        place + name: (*where, *change) for name, change in changes.items() for place, where in places.items()
    }


def score_rows(results: Results, flags: Flags, robot: str) -> list[list[object]]:
    rows: list[list[object]] = []
    policies: dict[str, tuple[object, ...]] = {}
    if "train" in flags.parts:
        policies["trained"] = ("--checkpoint", flags.out / robot)
    else:
        policies["pretrained"] = ("--policy", "pretrained", "--robot", robot)
    policies["dwa"] = ("--policy", "dwa", "--robot", robot)
    for condition, where in conditions(flags, robot).items():
        for name, policy in policies.items():
            play = functools.partial(evaluate, *policy, *where, "--out", flags.out / "episodes.csv")
            scores = results.get(f"{robot}, {name}, {condition}", play)
            means = [f"{scores[metric]:.3f}" for metric in ("contact", "spl")]
            means += [
                f"{scores['time_s']:.1f}",
                f"{scores['least_clearance_m']:.2f}",
                f"{scores['reversals_per_s']:.2f}",
            ]
            rows.append([robot, condition, name, with_interval(scores, "success"), *means])
    return rows


def rate(run: Path, *flags: object) -> float:
    fresh_run(run, "--mode", "train", "--minutes", RATE_MINUTES, "--log-seconds", 3, *flags)
    return rate_after(run, WARM_UP_S)


def main() -> None:
    flags = read_flags(Flags, __doc__)
    flags.check()
    results = Results(flags.out)
    print(results.values["hardware"])
    for robot in flags.robots if "train" in flags.parts else ():
        run = results.get(robot, functools.partial(fresh_run, flags.out / robot, "--robot", robot))
        cost = f"{run['seconds']:.0f} s, {run['cpu_seconds']:.0f} CPU-seconds"
        print(f"{robot}: {run['env_steps']:,} steps in {cost}")
    if "score" in flags.parts:
        print(table(HEADER, [row for robot in flags.robots for row in score_rows(results, flags, robot)]))
    if "speed" in flags.parts:
        timed = functools.partial(rate, flags.out / "timed")
        default = results.get("steps a second of PointNav", timed)
        for robot in flags.robots:
            alone = functools.partial(timed, "--robot", robot, "--world.crowded-share", 0)
            own = results.get(f"steps a second of {robot}", alone)
            print(f"{robot}: {own:,.0f} steps/s, {own / default:.2f} of default PointNav's {default:,.0f}")


if __name__ == "__main__":
    main()
