"""Scoring PointNav policies in buildings that they have not seen, with sliding off and on."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import HOUSEEXPO, PROCTHOR, ROS_MAPS, Results, evaluate, spread

from hogwild_envs.settings import Section, setting

HEADER = ("Policy", "Scenes", "Success", "`untouched`", "SPL", "Success with sliding", "SPL with sliding")


@dataclass(frozen=True, kw_only=True)
class Buildings(Section):
    plans: Path = setting(HOUSEEXPO, "A folder of HouseExpo plans.")
    maps: Path = setting(ROS_MAPS, "A folder of ROS maps.")
    procthor: Path = setting(PROCTHOR, "A folder of ProcTHOR houses.")

    @property
    def tests(self) -> dict[str, tuple[object, int]]:
        """By name, the scenes and the number of episodes."""
        return {
            "HouseExpo": (self.plans, 2300),
            "ROS maps": (self.maps, 380),
            "ProcTHOR": (self.procthor, 950),
            "Untidy test houses": ("generated:untidy-test", 1000),
        }

    def check(self) -> None:
        for flag, folder in (("plans", self.plans), ("maps", self.maps), ("procthor", self.procthor)):
            if not folder.is_dir():
                raise SystemExit(f"{folder} is missing. Give its place as --{flag}; see data/README.md.")


def score_rows(
    results: Results,
    buildings: Buildings,
    label: str,
    policies: Mapping[str, Sequence[object]],
    only: str | None = None,
) -> list[list[object]]:
    """Rows under HEADER, each over all `policies`, which are the flags of `eval` by a name for results."""

    def scores(test: str, sliding: str) -> list[dict[str, Any]]:
        scenes, episodes = buildings.tests[test]
        where = (
            "--scenes",
            scenes,
            "--episodes",
            episodes,
            sliding,
            "--out",
            results.folder / "episodes.csv",
        )
        return [
            results.get(f"{name} in {test} {sliding}", functools.partial(evaluate, *flags, *where))
            for name, flags in policies.items()
        ]

    rows: list[list[object]] = []
    for test in [only] if only else buildings.tests:
        off, on = scores(test, "--sim.no-sliding"), scores(test, "--sim.sliding")
        columns = [(off, "success"), (off, "untouched"), (off, "spl"), (on, "success"), (on, "spl")]
        rows.append([label, test, *(spread(one[metric] for one in found) for found, metric in columns)])
    return rows
