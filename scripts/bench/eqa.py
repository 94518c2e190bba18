"""EQA's default agent, the original navigators and the baselines; overfitting; the feature cache.

python scripts/bench/eqa.py [--parts grounded variants navigators overfit cache pointnav]

The last part is imitation on PointNav.
"""

import functools
import shutil
import statistics
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch
from common import SLIDING_TASK, Results, evaluate, read_flags, spread, table, train, with_interval

import hogwild
from hogwild.algorithms.imitation.batches import pad_walks
from hogwild.algorithms.imitation.loader import DemonstrationLoader
from hogwild.algorithms.imitation.loss import action_accuracy
from hogwild.config.request import Request
from hogwild.engine.protocols import WorkerContext
from hogwild.engine.store import Store
from hogwild.engine.worker import WorkerLoop, WorkerPlan
from hogwild.evaluation.api import prepare_evaluation
from hogwild.metrics.telemetry import Telemetry
from hogwild.tasks.eqa.config import GROUNDED
from hogwild.tasks.eqa.navigators import NAVIGATORS
from hogwild.training.preparation import prepare
from hogwild_envs.settings import Section, setting
from hogwild_envs.tasks.eqa.evaluation import SPAWNS

BASELINES = ("random", "forward", "oracle")
# Each is the navigator to start from or None, and the flags.
VARIANTS: dict[str, tuple[str | None, str]] = {
    "lstm+q, then DAgger": (
        "lstm+q",
        "--imitation.disk-cache --imitation.dagger 0.75 --steps 2M --lr 2e-3",
    ),
    "lstm+q, then A3C": ("lstm+q", "--algo a3c --steps 300k"),
}
# Short runs of the default agent, which are scored on the validation houses.
SHORT_STEPS = "1M"
GROUNDED_VARIANTS = {
    "The default": "",
    "No map": "--eqa.no-own-map",
    "No reward for the answer": "--eqa.answer-reward 0",
    "Twice the houses": "--eqa.houses 4000",
}
SPARING = ("--mode", "train", "--hang-seconds", 600, "--num-processes", 2)  # for a shared machine
OVERFIT_EPISODES, CACHE_EPISODES = 20, 400
ENOUGH = 0.95
CACHE_MODELS = ("cnn+q", "lstm+q", "pacman")

Part = Literal["grounded", "variants", "navigators", "overfit", "cache", "pointnav"]


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    parts: tuple[Part, ...] = setting(get_args(Part))
    agents: tuple[str, ...] = setting((*BASELINES, *NAVIGATORS, *VARIANTS))
    episodes: int = setting(3000)
    steps: str = setting("2.5M", "For each of the six navigators that has not been trained yet.")
    data: Path = setting(
        Path("runs/bench/eqa/data"),
        "For the questions, the encoder and the answerer, which are built on first use.",
    )
    out: Path = setting(Path("runs/bench/eqa"))


def trained(flags: Flags, name: str, *settings: object) -> dict[str, Any]:
    shutil.rmtree(flags.out / name, ignore_errors=True)
    return train(flags.out / name, *SPARING, *settings)


def scored(flags: Flags, name: str, scenes: str | None = None, *, shuffled: bool = False) -> dict[str, Any]:
    """With `shuffled`, each walk is given another's question, and is still measured to its own target."""
    config = hogwild.EvalConfig(
        checkpoint=flags.out / name, scenes=scenes, episodes=flags.episodes, eqa={"data": flags.data}
    )
    evaluation = prepare_evaluation(config)
    if shuffled:
        cases: Any = evaluation.player.episodes
        order = np.random.default_rng(0).permutation(len(cases.episodes))
        cases.episodes[:] = [
            replace(case, demo=replace(case.demo, question=cases.episodes[other].demo.question))
            for case, other in zip(cases.episodes, order, strict=True)
        ]
    return evaluation.summarise(evaluation.play())


def grounded_table(scores: dict[str, dict[str, Any]]) -> str:
    names = [f"{measure}_{k}" for measure in ("accuracy", "d_delta") for k in SPAWNS]
    rows = [
        [label, *(with_interval(own, name, 2) for name in names), f"{own['d_delta_50'] / own['d_0_50']:.2f}"]
        for label, own in scores.items()
    ]
    return table(["", *(f"`{name}`" for name in names), "Over `d_0_50`"], rows)


def grounded(flags: Flags, results: Results) -> None:
    summary = results.get(
        GROUNDED, lambda: trained(flags, GROUNDED, "--task", "eqa", "--eqa.data", flags.data)
    )
    play = functools.partial(scored, flags, GROUNDED)
    own = results.get(f"{GROUNDED} on {flags.episodes} cases", play)
    shuffled = results.get(f"{GROUNDED} shuffled on {flags.episodes} cases", lambda: play(shuffled=True))
    print(grounded_table({"Its own questions": own, "Shuffled questions": shuffled}), end="\n\n")
    for name in ("accuracy_expert", "accuracy_question_only", "stop_50", "r_e_50"):
        print(name, with_interval(own, name, decimals=2))
    print(f"{summary['env_steps']:,} steps in {summary['cpu_seconds'] / 60:.1f} CPU-minutes")


def variants(flags: Flags, results: Results) -> None:
    scores, usual = {}, ("--task", "eqa", "--eqa.data", flags.data, "--steps", SHORT_STEPS)
    for name, settings in GROUNDED_VARIANTS.items():
        results.get(name, functools.partial(trained, flags, name, *usual, *settings.split()))
        scores[name] = results.get(f"{name} scores", functools.partial(scored, flags, name, "generated:val"))
    print(grounded_table(scores))


def navigators(flags: Flags, results: Results) -> None:
    task, rows, details = ("--task", "eqa", "--eqa.data", flags.data), [], []
    for name in flags.agents:
        cost, subject = ["", ""], {"policy": name}
        if name not in BASELINES:
            origin, settings = VARIANTS.get(
                name, (None, f"--model {name} --steps {flags.steps} --imitation.disk-cache")
            )
            start = ("--checkpoint", flags.out / origin) if origin else ()
            summary = results.get(
                name, functools.partial(trained, flags, name, *task, *start, *settings.split())
            )
            cost = [f"{summary['env_steps'] / 1e6:.1f}M", f"{summary['cpu_seconds'] / 60:.1f}"]
            subject = {"checkpoint": str(flags.out / name)}
        cases: dict[str, Any] = {
            "task": "eqa",
            "eqa": {"data": flags.data},
            "episodes": flags.episodes,
            "num_processes": 0,
        }
        cases["eqa"] |= {"answer_baselines": True} if name in BASELINES else {}
        play = functools.partial(
            hogwild.evaluate, cases | subject, out=flags.out / f"{name} {flags.episodes}.csv"
        )
        scores = results.get(f"{name} on {flags.episodes} cases", play)
        rows.append(
            [f"`{name}`", *cost, *(with_interval(scores, f"d_delta_{k}", decimals=2) for k in (10, 30, 50))]
        )
        measures = ("d_T", "d_min", "r_T", "r_e", "stop", "ep_len", "accuracy")
        details.append(
            [f"`{name}`", *(" / ".join(f"{scores[f'{m}_{k}']:.2f}" for k in (10, 30, 50)) for m in measures)]
        )
    print(
        table(["Agent", "Steps", "CPU minutes", "d_delta_10", "d_delta_30", "d_delta_50"], rows), end="\n\n"
    )
    print(table(["Agent", *measures], details), end="\n\n")
    for name in ("d_0_10", "d_0_30", "d_0_50", "accuracy_expert", "accuracy_question_only"):
        print(name, with_interval(scores, name, decimals=2))
    print(scores["episodes"], "cases; left out:", scores["invalid_episodes"])


def overfit(flags: Flags, results: Results) -> None:
    found = {
        name: results.get(f"overfit {name}", functools.partial(fitted, flags, name)) for name in NAVIGATORS
    }
    rows = [[f"`{name}`", one["updates"], f"{one['accuracy']:.1%}"] for name, one in found.items()]
    print(table(["Navigator", "Updates", "Action accuracy"], rows))


def fitted(flags: Flags, model: str) -> dict[str, float]:
    """Train until the accuracy over every step of the episodes is enough, or the default steps are spent."""
    setup, plan, store = on_a_few(flags, model, OVERFIT_EPISODES)
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(0), telemetry=Telemetry(), heartbeat=lambda: None
    )
    loader = DemonstrationLoader(
        setup.task.open_dataset(), setup.model.encoder, context, window=OVERFIT_EPISODES, cache_bytes=0
    )
    (encoded,) = loader.epoch(OVERFIT_EPISODES)
    walks = pad_walks(encoded, setup.model.tokens([walk.question for walk in encoded]))
    worker, accuracy = WorkerLoop(plan, store, 0, 0, lambda: None), 0.0
    while accuracy < ENOUGH and store.counts()["env_steps"] < setup.config.steps:
        for _ in range(100 if setup.algorithm.window_frames else 10):
            worker.work()
        with torch.no_grad():
            accuracy = action_accuracy(setup.model.navigator(walks).values(), walks.scored)
    return {"updates": store.counts()["updates"], "accuracy": accuracy}


def on_a_few(flags: Flags, model: str, episodes: int) -> tuple[Any, WorkerPlan, Store]:
    """For one worker in this process, at a constant learning rate."""
    settings = {"task": "eqa", "model": model, "mode": "train", "num_processes": 0}
    setup = prepare(Request(settings | {"eqa.data": flags.data, "imitation.overfit": episodes}), None)
    plan = WorkerPlan(algorithm=setup.algorithm, workers=1, seed=0, steps=None)
    return setup, plan, Store(setup.model, setup.algorithm.groups())


def cache(flags: Flags, results: Results) -> None:
    rows = []
    for model in CACHE_MODELS:
        pairs = results.get(f"cache {model}", functools.partial(epoch_seconds, flags, model))
        seconds = (f"{statistics.median(column):.2f}" for column in zip(*pairs, strict=True))
        rows.append([f"`{model}`", *seconds, spread((first / cached for first, cached in pairs), ".1f")])
    print(table(["Navigator", "First epoch, s", "Cached epoch, s", "Ratio"], rows))


def epoch_seconds(flags: Flags, model: str) -> list[list[float]]:
    """The first two epochs of one worker, updates included, three times over."""
    setup, plan, store = on_a_few(flags, model, CACHE_EPISODES)

    def epoch(worker: WorkerLoop) -> float:
        end, started = store.counts()["env_steps"] + setup.algorithm.steps_per_epoch, time.perf_counter()
        while store.counts()["env_steps"] < end:
            worker.work()
        return time.perf_counter() - started

    WorkerLoop(plan, store, 0, 0, lambda: None).work()  # so that compiling is not charged to a first epoch
    workers = (WorkerLoop(plan, store, 0, life, lambda: None) for life in range(3))
    return [[epoch(worker), epoch(worker)] for worker in workers]


def pointnav(flags: Flags, results: Results) -> None:
    rows = []
    for name, share in (("The expert's walks", 0), ("DAgger", 0.75)):
        run, settings = (
            f"pointnav {share}",
            ("--algo", "imitation", "--imitation.dagger", share, "--steps", "400k", *SLIDING_TASK),
        )
        summary = results.get(run, functools.partial(trained, flags, run, *settings))
        play = functools.partial(evaluate, "--checkpoint", flags.out / run, "--episodes", 400)
        scores = results.get(f"{run} on test", play)
        cost = f"{summary['cpu_seconds'] / 60:.1f}"
        rows.append(
            [
                name,
                cost,
                with_interval(scores, "success", decimals=2),
                with_interval(scores, "spl", decimals=2),
            ]
        )
    print(table(["Learning from", "CPU minutes", "Success", "SPL"], rows))


def main(flags: Flags) -> None:
    torch.set_num_threads(1)
    results = Results(flags.out)
    print(results.values["hardware"])
    parts = {part.__name__: part for part in (grounded, variants, navigators, overfit, cache, pointnav)}
    for part in flags.parts:
        print()
        parts[part](flags, results)


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
