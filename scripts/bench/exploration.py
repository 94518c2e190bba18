"""Five exploration rewards and five baselines, on real plans that no agent has seen.

python scripts/bench/exploration.py [--policies area frontier ...] [--trials houseexpo noisy procthor]
"""

import dataclasses
import functools
import shutil
import subprocess
from collections import defaultdict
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

AREA_STEPS, OTHER_STEPS = 8_000_000, 1_000_000  # the first is the default run
NOISE = {"depth_noise": 0.05, "odometry_noise": 0.1}
EPISODES_PER_PLAN = 5
LARGE_M2 = 100.0
RESAMPLES = 10_000


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    policies: tuple[str, ...] = setting((*REWARDS, *BASELINES))
    trials: tuple[Trial, ...] = setting(("houseexpo", "noisy", "procthor"))
    steps: int | None = setting(None, "To train every agent for; give another --out with it.")
    seed: int = setting(0, "Of the training.")
    plans: Path = setting(HOUSEEXPO)
    houses: Path = setting(PROCTHOR)
    out: Path = setting(Path("runs/bench/exploration"))


def train_agent(flags: Flags, reward: str) -> dict[str, Any]:
    run, own = flags.out / f"{reward}-{flags.seed}", list[object]()
    shutil.rmtree(run, ignore_errors=True)  # so that its cost is that of one whole run
    if reward == "reconstruction":
        predictor = flags.out / "concepts.pt"
        if not predictor.exists():
            subprocess.run(command("concepts", "--out", predictor), check=True)
        own = ["--reconstruction.predictor", predictor]
    steps = flags.steps or (AREA_STEPS if reward == "area" else OTHER_STEPS)
    summary = train(
        run,
        *("--task", "explore", "--reward", reward, "--steps", steps, "--seed", flags.seed, *own),
        *("--num-processes", 2, "--mode", "train", "--hang-seconds", 600),
    )
    return {name: summary[name] for name in ("env_steps", "seconds", "cpu_seconds")}


class SharedEpisodes:
    """Every policy plays the same episodes, whose scenes are loaded once."""

    def __init__(self, flags: Flags, trial: Trial) -> None:
        self._flags = flags
        self._scenes = str(flags.houses if trial == "procthor" else flags.plans)
        self._sim = NOISE if trial == "noisy" else {}

    def play(self, policy: str) -> Plans:
        run = self._flags.out / f"{policy}-{self._flags.seed}"
        subject: dict[str, Any] = {"policy": policy} if policy in BASELINES else {"checkpoint": run}
        own = prepare_evaluation(EvalConfig(task="explore", episodes=1, num_processes=0, **subject))
        player = dataclasses.replace(self._shared.player, policy=own.player.policy)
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

    @functools.cached_property
    def _shared(self) -> Evaluation:
        count = EPISODES_PER_PLAN * len(self.floor_m2)
        config = EvalConfig(
            task="explore", policy="random", scenes=self._scenes, episodes=count, sim=self._sim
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


def tables(trial: Trial, scores: dict[str, Plans], floor_m2: dict[str, float]) -> list[str]:
    every = list(next(iter(scores.values())))
    large = [name for name in every if floor_m2[name] > LARGE_M2]
    columns = {"Area, m²": ("area_m2", every, ".1f"), "Coverage": ("coverage", every, ".2f")}
    if trial == "procthor":
        columns |= {"Objects": ("objects", every, ".1f"), "Landmarks": ("landmarks", every, ".1f")}
    elif large:
        columns["Large plans: area, m²"] = ("area_m2", large, ".1f")
        columns["Large plans: coverage"] = ("coverage", large, ".2f")
    columns["Collisions"] = ("collisions", every, ".0f")
    rows = [(f"`{name}`", *(mean(plans, *c) for c in columns.values())) for name, plans in scores.items()]
    texts = [f"{trial}: {len(every)} plans, {len(large)} of them large", table(("Policy", *columns), rows)]
    if trial != "procthor" and large:
        others = [name for name in ("random", "forward-plus", "frontier", "oracle") if name in scores]
        rows = [
            (f"`{name}`", *(ratio(plans, scores[other], large) for other in others))
            for name, plans in scores.items()
            if name in (*REWARDS, "frontier")
        ]
        texts.append(table(("Area on large plans, over that of", *(f"`{name}`" for name in others)), rows))
    return texts


def main(flags: Flags) -> None:
    if unknown := set(flags.policies) - {*REWARDS, *BASELINES}:
        raise SystemExit(f"There is no policy {unknown.pop()!r}; choose from {', '.join(Flags.policies)}.")
    for trial in flags.trials:
        if not (folder := flags.houses if trial == "procthor" else flags.plans).is_dir():
            raise SystemExit(f"{folder} is missing. Give --plans and --houses; see data/README.md.")
    results = Results(flags.out)
    keys = {name: name if name in BASELINES else f"{name}-{flags.seed}" for name in flags.policies}
    costs = []
    for name in (name for name in flags.policies if name in REWARDS):
        cost = results.get(keys[name], functools.partial(train_agent, flags, name))
        costs.append((f"`{name}`", f"{cost['env_steps']:,}", f"{cost['cpu_seconds']:.0f}"))
    texts = [results.values["hardware"], table(("Reward", "Steps", "CPU-seconds"), costs)]
    for trial in flags.trials:
        episodes = SharedEpisodes(flags, trial)
        scores = {
            name: results.get(f"{trial}-{key}", functools.partial(episodes.play, name))
            for name, key in keys.items()
        }
        floor_m2 = results.get(f"{trial}-floors", functools.partial(getattr, episodes, "floor_m2"))
        texts += tables(trial, scores, floor_m2)
    print(*texts, sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
