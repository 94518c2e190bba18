"""What DQN, Rainbow, SAC and SVG learn, and their updates per second beside Stable-Baselines3's."""

import argparse
import functools
import os
import shutil
from pathlib import Path
from typing import Any

from common import (
    EPISODES_PER_PLAN,
    HOUSEEXPO,
    SLIDING_TASK,
    Results,
    evaluate,
    spread,
    table,
    train,
    with_interval,
)

from hogwild.processes.machine import usable_cores

TRAINING = ("--mode", "train", "--num-processes", 2, "--hang-seconds", 600)
# Evaluation seed 0 gives the validation episodes, on which the settings were chosen.
SCORING = ("--seed", 1, "--num-processes", 0)

BREAKOUT, CHEETAH = "minatar_games:MinAtar/Breakout-v1", "HalfCheetah-v5"
_BOTH = "--optimizer.kind adam --lr 1e-3 --network.widths 128 --replay.batch-size 64 --dqn.target-period 100"
FOR_BREAKOUT = {
    "rainbow": f"{_BOTH} --dqn.atoms 41 --dqn.return-range 0 20",
    "dqn": f"{_BOTH} --dqn.epsilon 0.05 --dqn.epsilon-steps 100000 --dqn.huber-delta 1 "
    "--dqn.n-step 1 --normalise.no-returns",
}
AS_SVG = "--sac.n-step 1 --sac.entropy-start -1"  # so that the world model is the only difference
FOR_CHEETAH = (
    f"--replay.updates-per-step 1 {AS_SVG} --normalise.no-returns --normalise.no-observations --sac.normalise"
)
RACES = [  # algorithm, task, width, batch, each worker's environments, updates for each step
    ("dqn", "CartPole-v1", 64, 128, 8, 0.125),
    ("dqn", "CartPole-v1", 256, 32, 4, 0.25),
    ("sac", "Pendulum-v1", 64, 128, 2, 0.5),
    ("sac", "Pendulum-v1", 256, 256, 1, 1.0),
]


def learn(results: Results, name: str, flags: list[object], scoring: list[object]) -> dict[str, Any]:
    """A run's summary, and the scores of its final weights."""
    run = results.folder / name
    summary = results.get(name, lambda: train(run, *TRAINING, *flags))
    return summary | results.get(f"{name}-scores", lambda: evaluate("--checkpoint", run, *SCORING, *scoring))


def learn_task(
    results: Results, task: str, algo: str, steps: int, episodes: int, *, seed: int = 0, flags: str = ""
) -> dict[str, Any]:
    name = f"{task.rpartition('/')[2]}-{algo}-{steps}-seed{seed}"
    training = ["--task", task, "--algo", algo, "--steps", steps, "--seed", seed, *flags.split()]
    return learn(results, name, training, ["--episodes", episodes])


def pendulum(results: Results, options: argparse.Namespace) -> str:
    """Its return depends much on its start, so it has many episodes."""
    rows = []
    for algo in ("sac", "svg"):
        runs = [
            learn_task(results, "Pendulum-v1", algo, 20_000, 1000, seed=n, flags=AS_SVG)
            for n in range(options.seeds)
        ]
        rows.append(
            [algo, *(spread((run[name] for run in runs), ".0f") for name in ("return", "cpu_seconds"))]
        )
    return table(["Algorithm", "Return", "CPU-seconds"], rows)


def compare_on(
    results: Results, task: str, entries: list[tuple[str, int]], episodes: int, flags: dict[str, str]
) -> str:
    rows = []
    for algo, steps in entries:
        run = learn_task(results, task, algo, steps, episodes, flags=flags[algo])
        rows.append([algo, f"{steps:,}", with_interval(run, "return", 1), f"{run['cpu_seconds'] / 60:.0f}"])
    return table(["Algorithm", "Steps", "Return", "CPU-minutes"], rows)


def minatar(results: Results, options: argparse.Namespace) -> str:
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    steps = options.steps or 1_500_000
    entries = [("rainbow", 100_000), ("rainbow", steps), ("dqn", steps)]
    return compare_on(results, BREAKOUT, entries, 100, FOR_BREAKOUT)


def mujoco(results: Results, options: argparse.Namespace) -> str:
    entries = [(algo, options.steps or 100_000) for algo in ("svg", "sac")]
    return compare_on(results, CHEETAH, entries, 20, dict.fromkeys(("svg", "sac"), FOR_CHEETAH))


def navigation(results: Results, options: argparse.Namespace) -> str:
    rows, episodes = [], EPISODES_PER_PLAN * len(list(options.plans.glob("*.json")))
    if not episodes:
        raise SystemExit(f"{options.plans} holds no HouseExpo plans. Give their folder as --plans.")
    for algo, task in (("rainbow", SLIDING_TASK), ("sac", ())):  # velocity commands slide by default
        training = ["--algo", algo, "--minutes", options.minutes, *task]
        run = learn(
            results, f"pointnav-{algo}", training, ["--scenes", options.plans, "--episodes", episodes]
        )
        scores = (with_interval(run, name) for name in ("success", "spl"))
        rows.append([algo, f"{run['env_steps']:,}", f"{run['cpu_seconds'] / 60:.0f}", *scores])
    return table(["Algorithm", "Steps", "CPU-minutes", "Success", "SPL"], rows)


def race_ours(run: Path, setting: tuple[Any, ...], *length: object) -> dict[str, Any]:
    algo, task, width, batch, envs, ratio = setting
    shutil.rmtree(run, ignore_errors=True)
    return train(
        run,
        *("--mode", "train", "--task", task, "--algo", algo, *length),
        *("--network.widths", width, width, "--optimizer.kind", "adam", "--envs-per-worker", envs),
        *("--replay.batch-size", batch, "--replay.seed-steps", batch, "--replay.updates-per-step", ratio),
        *("--normalise.no-observations", "--normalise.no-returns", f"--{algo}.n-step", 1),  # as the peer
    )


def race(run: Path, setting: tuple[Any, ...], seconds: float) -> dict[str, Any]:
    """Both sides use Adam. The peer gets the better of one thread and one a core."""
    from off_policy_peer import updates_per_second

    algo, task, width, batch, envs, ratio = setting
    cores = usable_cores()
    same = {"width": width, "batch": batch, "envs": envs * cores, "updates": round(ratio * envs * cores)}
    peer = {n: updates_per_second(algo, task, **same, threads=n, seconds=seconds / 2) for n in {1, cores}}
    summary = race_ours(run, setting, "--minutes", seconds / 60)
    groups = 3 if algo == "sac" else 1  # the summary counts the critics', actor's and temperature's steps
    ours = summary["updates"] / groups / summary["seconds"]
    return {"ours": ours, "peer": max(peer.values()), "peer_by_threads": peer}


def speed(results: Results, options: argparse.Namespace) -> str:
    rows = []
    for setting in RACES:
        algo, _, width, batch, *_ = setting
        run = results.folder / "speed"
        race_ours(run, setting, "--steps", 2 * batch)  # compiles the kernels, as the peer too is warmed up
        measure = functools.partial(race, run, setting, options.seconds)
        races = [results.get(f"{algo}-{width}-{repeat}", measure) for repeat in range(options.repeats)]
        rates = (spread((one[side] for one in races), ",.0f") for side in ("ours", "peer"))
        ratio = spread((one["ours"] / one["peer"] for one in races), ".1f")
        rows.append([algo, f"{width}×{width}", batch, *rates, ratio])
    return table(["Algorithm", "Network", "Batch", "hogwild", "Stable-Baselines3", "Ratio"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (pendulum, minatar, mujoco, navigation, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help='speed needs pip install ".[bench]"')
    parser.add_argument("--out", type=Path, default=Path("runs/bench/off_policy"))
    parser.add_argument("--seeds", type=int, default=3, help="for pendulum")
    parser.add_argument("--steps", type=int, help="for minatar and mujoco")
    parser.add_argument("--minutes", type=float, default=20, help="for navigation")
    parser.add_argument("--plans", type=Path, default=HOUSEEXPO, help="for navigation")
    parser.add_argument("--repeats", type=int, default=3, help="for speed")
    parser.add_argument("--seconds", type=float, default=8, help="of each side, for speed")
    options = parser.parse_args()
    results = Results(options.out / options.part)
    print(parts[options.part](results, options))
    print(results.values["hardware"])


if __name__ == "__main__":
    main()
