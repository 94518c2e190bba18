"""The default explorer, the same from pictures and with other rewards, and five baselines, in real plans.

python scripts/bench/exploration.py [--policies default frontier ...] [--trials houseexpo noisy procthor]
"""

import dataclasses
import functools
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
from common import HOUSEEXPO, PROCTHOR, Results, command, read_flags, table, train

from hogwild import EvalConfig
from hogwild.algorithms.rewards.config import REWARDS
from hogwild.evaluation.api import Evaluation, prepare_evaluation
from hogwild.evaluation.scores import interval
from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.settings import Section, setting
from hogwild_envs.tasks.explore.baselines import BASELINES
from hogwild_envs.tasks.explore.rules import METRICS

Trial = Literal["houseexpo", "noisy", "procthor"]
Plans = dict[str, dict[str, float]]  # the mean of each metric, by plan

AGENTS: dict[str, tuple[object, ...]] = {
    "default": (),  # its reward is the area
    "rgb+map": ("--sensors", "rgb+map"),
    **{reward: ("--reward", reward) for reward in REWARDS if reward != "area"},
}
WITH_NOISE = ("default", "frontier")
NOISE = {"depth_noise": 0.05, "odometry_noise": 0.1}
EPISODES_PER_PLAN = 20
LARGE_M2 = 100.0
RESAMPLES = 10_000


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    policies: tuple[str, ...] = setting((*AGENTS, *BASELINES))
    trials: tuple[Trial, ...] = setting(("houseexpo", "noisy", "procthor"))
    steps: int | None = setting(None, "To train every agent for; give another --out with it.")
    seed: int = setting(0, "Of the training.")
    plans: Path = setting(HOUSEEXPO)
    houses: Path = setting(PROCTHOR)
    out: Path = setting(Path("runs/bench/exploration"))


def train_agent(flags: Flags, agent: str) -> dict[str, Any]:
    run, own = flags.out / f"{agent}-{flags.seed}", list[object]()
    shutil.rmtree(run, ignore_errors=True)  # so that its cost is that of one whole run
    if agent == "reconstruction":
        predictor = flags.out / "concepts.pt"
        if not predictor.exists():
            subprocess.run(command("concepts", "--out", predictor), check=True)
        own = ["--reconstruction.predictor", predictor]
    steps = ("--steps", flags.steps) if flags.steps else ()
    summary = train(
        run,
        *("--task", "explore", *AGENTS[agent], *steps, "--seed", flags.seed, *own),
        *("--num-processes", 2, "--mode", "train", "--hang-seconds", 600),
    )
    return {name: summary[name] for name in ("env_steps", "seconds", "cpu_seconds")}


class SharedEpisodes:
    """Every policy plays the same episodes, whose scenes are loaded once for each choice of sensors."""

    def __init__(self, flags: Flags, trial: Trial) -> None:
        self._flags = flags
        self._scenes = str(flags.houses if trial == "procthor" else flags.plans)
        self._sim = NOISE if trial == "noisy" else {}
        self._shared = functools.lru_cache(1)(self._evaluation)

    def play(self, policy: str) -> Plans:
        run = self._flags.out / f"{policy}-{self._flags.seed}"
        subject: dict[str, Any] = {"policy": policy} if policy in BASELINES else {"checkpoint": run}
        own = prepare_evaluation(EvalConfig(task="explore", episodes=1, num_processes=0, **subject))
        sensors = "scan" if policy in BASELINES else "rgb+map" if policy == "rgb+map" else "scan+map"
        player = dataclasses.replace(self._shared(sensors).player, policy=own.player.policy)
        rows = defaultdict(list)
        for row in dataclasses.replace(own, player=player).play():
            rows[row["scene"]].append([row[name] for name in METRICS])
        return {plan: dict(zip(METRICS, np.mean(own, 0).tolist(), strict=True)) for plan, own in rows.items()}

    @functools.cached_property
    def floor_m2(self) -> dict[str, float]:
        scenes = usable_scenes(open_scenes(self._scenes))
        return {
            scene.name: functools.reduce(shapely.symmetric_difference, map(_polygon, scene.floor)).area
            for scene in scenes
        }

    def _evaluation(self, sensors: str) -> Evaluation:
        count = EPISODES_PER_PLAN * len(self.floor_m2)
        config = EvalConfig(
            task="explore",
            policy="random",
            scenes=self._scenes,
            episodes=count,
            sensors=sensors,
            sim=self._sim,
        )
        evaluation = prepare_evaluation(config)
        evaluation.player.kept = {}
        return evaluation


def _polygon(ring: np.ndarray) -> Any:
    return shapely.Polygon(ring).buffer(0)


def column(plans: Plans, metric: str, names: list[str]) -> np.ndarray:
    return np.array([plans[name][metric] for name in names])


def mean(plans: Plans, metric: str, names: list[str], form: str = ".1f") -> str:
    """Episodes in one plan are alike, so the interval is over plans."""
    values = column(plans, metric, names)
    low, high = interval(metric, values)
    return f"{values.mean():{form}} ({low:{form}} to {high:{form}})"


def ratio(plans: Plans, other: Plans, names: list[str]) -> str:
    """Of mean areas, with an interval from resampling the plans in pairs."""
    ours, theirs = column(plans, "area_m2", names), column(other, "area_m2", names)
    draws = np.random.default_rng(0).integers(len(names), size=(RESAMPLES, len(names)))
    low, high = np.percentile(ours[draws].mean(1) / theirs[draws].mean(1), (2.5, 97.5))
    return f"{ours.mean() / theirs.mean():.2f} ({low:.2f} to {high:.2f})"


def summary(results: Results, keys: dict[str, str]) -> str:
    """One row for each policy. A cell is empty if its trial has not been played."""
    floor_m2 = results.values.get("houseexpo-floors", {})
    large = [name for name, area_m2 in floor_m2.items() if area_m2 > LARGE_M2]
    frontier = results.values.get("houseexpo-frontier")
    columns: dict[str, tuple[Trial, Callable[[Plans], str]]] = {
        "Area in large plans, m²": ("houseexpo", lambda plans: mean(plans, "area_m2", large, ".0f")),
        "Over `frontier`'s": ("houseexpo", lambda plans: ratio(plans, frontier, large) if frontier else ""),
        "HouseExpo: coverage": ("houseexpo", lambda plans: mean(plans, "coverage", list(plans), ".2f")),
        "ProcTHOR: coverage": ("procthor", lambda plans: mean(plans, "coverage", list(plans), ".3f")),
        "Objects": ("procthor", lambda plans: f"{column(plans, 'objects', list(plans)).mean():.1f}"),
        "Landmarks": ("procthor", lambda plans: f"{column(plans, 'landmarks', list(plans)).mean():.1f}"),
        "Collisions": ("houseexpo", lambda plans: f"{column(plans, 'collisions', list(plans)).mean():.0f}"),
        "Large plans with noise, m²": ("noisy", lambda plans: mean(plans, "area_m2", large, ".0f")),
    }
    rows = []
    for name, key in keys.items():
        cost = results.values.get(key)
        costs = [f"{cost['env_steps'] / 1e6:.1f}M", f"{cost['cpu_seconds'] / 60:.1f}"] if cost else ["", ""]
        played = ((results.values.get(f"{trial}-{key}"), cell) for trial, cell in columns.values())
        rows.append([f"`{name}`", *costs, *(cell(plans) if plans else "" for plans, cell in played)])
    return table(("Policy", "Steps", "CPU-minutes", *columns), rows)


def main(flags: Flags) -> None:
    if unknown := set(flags.policies) - {*AGENTS, *BASELINES}:
        raise SystemExit(f"There is no policy {unknown.pop()!r}; choose from {', '.join(Flags.policies)}.")
    for trial in flags.trials:
        if not (folder := flags.houses if trial == "procthor" else flags.plans).is_dir():
            raise SystemExit(f"{folder} is missing. Give --plans and --houses; see data/README.md.")
    results = Results(flags.out)
    keys = {name: name if name in BASELINES else f"{name}-{flags.seed}" for name in flags.policies}
    for name in (name for name in flags.policies if name in AGENTS):
        results.get(keys[name], functools.partial(train_agent, flags, name))
    for trial in flags.trials:
        episodes = SharedEpisodes(flags, trial)
        results.get(f"{trial}-floors", functools.partial(getattr, episodes, "floor_m2"))
        for name, key in keys.items():
            if trial != "noisy" or name in WITH_NOISE:
                results.get(f"{trial}-{key}", functools.partial(episodes.play, name))
    print(summary(results, keys), results.values["hardware"], sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
