"""The shipped robots' exported folders in MuJoCo, by `hogwild check`, in unseen buildings."""

import functools
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from buildings import Buildings
from common import Results, read_flags, table

from hogwild_envs.profiles import ROBOTS
from hogwild_envs.settings import setting

ALONE = "--conditions", "profile"
LONG = "--min-route-m", 30, "--max-route-m", 80, "--global-path"
HEADER = "Arrivals", "Contacts", "Seconds", "`dwa`'s arrivals", "Its contacts", "Its seconds"


@dataclass(frozen=True, kw_only=True)
class Flags(Buildings):
    out: Path = setting(Path("runs/bench/deployment"), "For the pages and the results.")
    parts: tuple[Literal["arrivals", "routes", "faults", "speed"], ...] = setting(
        ("arrivals", "routes", "faults", "speed"), "What to measure. The speed needs an idle machine."
    )


def check(results: Results, name: str, robot: str, *flags: object) -> dict[str, Any]:
    def run() -> dict[str, Any]:
        page = results.folder / f"{robot}, {name}.html"
        words = map(str, ("check", "pretrained", "--robot", robot, *flags, "--json", "--out", page))
        return json.loads(subprocess.check_output([sys.executable, "-m", "hogwild", *words]))

    return results.get(f"{robot}, {name}", run)


def cells(condition: dict[str, Any]) -> list[object]:
    row: list[object] = []
    for tally in (condition["policy"], condition["dwa"]):
        low, high = tally["ci95"]
        arrivals = f"{tally['arrivals']:.3f}" + f" ({low:.3f} to {high:.3f})" * (not row)
        row += [arrivals, tally["outcomes"].get("contact", 0), f"{tally['seconds']:.0f}"]
    return row


def main() -> None:
    flags = read_flags(Flags, __doc__)
    flags.check()
    results = Results(flags.out)
    checked, rows = functools.partial(check, results), []
    print(results.values["hardware"])
    for robot in ROBOTS if "arrivals" in flags.parts else ():
        # The Jackal is too wide for most of the houses' doors.
        for name, scenes in [("ProcTHOR", flags.procthor), ("ROS maps", flags.maps)][robot == "jackal" :]:
            scores = checked(name, robot, "--scenes", scenes, "--episodes", 285, *ALONE)
            own, ours = scores["conditions"]["profile"], scores["our_simulator"]["arrivals"]
            rows.append([robot, name, f"{own['policy']['arrivals'] / ours:.3f}", *cells(own)])
    for robot in ROBOTS if "routes" in flags.parts else ():
        where = "--scenes", flags.maps / "pal_willow_garage", "--episodes", 100
        own = checked("long routes", robot, *where, *LONG, *ALONE)["conditions"]["profile"]
        rows.append([robot, "Willow Garage, with a path", "", *cells(own)])
    print(table(("Robot", "Scenes", "Over our simulator's", *HEADER), rows))
    if "faults" in flags.parts:
        found = checked("faults", "turtlebot3", "--scenes", flags.maps, "--episodes", 57)["conditions"]
        print(table(("Condition", *HEADER), [[f"`{name}`", *cells(own)] for name, own in found.items()]))
    for robot in ROBOTS if "speed" in flags.parts else ():
        where = "--scenes", flags.maps, "--episodes", 38
        scores = checked("speed", robot, *where, *ALONE, "--no-dwa", "--num-processes", 0)
        times = [
            f"{name} {1e3 * s:.2f} ms, {s / scores['period_s']:.2%}"
            for name, s in scores["command_s"].items()
        ]
        print(f"{robot}, a command and its share of the period: {'; '.join(times)}")


if __name__ == "__main__":
    main()
