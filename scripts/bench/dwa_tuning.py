"""Tune the `dwa` baseline for a robot on the validation scenes, by a random local search."""

import dataclasses
import functools
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from common import Results, read_flags

from hogwild.evaluation.player import play
from hogwild_envs.profiles import load_profile
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.settings import Section, setting
from hogwild_envs.tasks.core.fixed import draw_episodes
from hogwild_envs.tasks.robot.config import ROBOT_SCENES, RobotSettings, WorldConfig
from hogwild_envs.tasks.robot.dwa import DynamicWindow, Tuning
from hogwild_envs.tasks.robot.environments import RobotEpisodes

FIRST = {
    "turtlebot3": Tuning(1.2, 0.2, 0.27, 0.086, 0.3, 0.64, 0.23, 0.14, 0.23, 0.046, 1.0, 1.0),
    "jackal": Tuning(1.2, 0.4, 0.24, 0.076, 0.3, 0.56, 0.4, 0.2, 0.25, 0.06, 0.45, 0.5),
}
PEOPLE = 4
SPREAD, CHANCE = 0.5, 0.3  # of each value's logarithm, and that a trial changes it


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    out: Path = setting(Path("runs/bench/dwa_tuning"), "For the results.")
    robot: Literal["turtlebot3", "jackal"] = setting("turtlebot3", "A slow robot or a fast one.")
    trials: int = setting(30, "Settings to try.", ge=1)
    episodes: int = setting(120, f"Without people, and as many again among {PEOPLE}.", ge=1)


def scores_of(batches: list[RobotEpisodes], tuning: Tuning) -> dict[str, float]:
    rows = []
    for batch in batches:
        play(batch, batch.reset(), DynamicWindow(batch, tuning), range(len(batch)), 0, lambda _: None)
        rows += batch.results()
    return {name: statistics.mean(row[name] for row in rows) for name in batches[0].task.metrics}


def main() -> None:
    flags = read_flags(Flags, __doc__)
    results, library = Results(flags.out / flags.robot), open_scenes(f"{ROBOT_SCENES}val")
    batches = []
    for seed, people in enumerate((0, PEOPLE)):
        settings = RobotSettings(profile=load_profile(flags.robot), world=WorldConfig(people=people))
        episodes = draw_episodes(RobotEpisodes.rules, library, flags.episodes, seed=seed, settings=settings)
        batches.append(RobotEpisodes(library, episodes, settings=settings))
    best, best_worth, random = FIRST[flags.robot], -1.0, np.random.default_rng(0)
    for trial in range(flags.trials):
        values = np.array(dataclasses.astuple(best))
        values *= np.exp(
            SPREAD * random.normal(size=len(values)) * (random.random(len(values)) < CHANCE * bool(trial))
        )
        tuning = Tuning(*(float(f"{value:.2g}") for value in values))
        scores = results.get(f"{tuning} on {flags.episodes}", functools.partial(scores_of, batches, tuning))
        if (worth := scores["success"] + 0.1 * scores["spl"]) > best_worth:
            best, best_worth = tuning, worth
            print(trial, dataclasses.astuple(best), {name: round(value, 3) for name, value in scores.items()})


if __name__ == "__main__":
    main()
