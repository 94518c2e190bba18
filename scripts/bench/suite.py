"""Each algorithm's one preset for Gymnasium tasks, beside Stable-Baselines3's defaults at equal steps."""

import argparse
import functools
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from common import Results, evaluate, fresh_run, spread, table

from hogwild.tasks.gymnasium.episodes import first_episode_seed

TEST_SEED = 1  # seed 0 gives the validation episodes
PEERS = {"ppo": "PPO", "a3c": "A2C", "dqn": "DQN", "rainbow": "DQN", "sac": "SAC"}


class Entry(NamedTuple):
    task: str
    learned: float  # if neither side gets above this, neither has learned the task
    zoo: float  # PPO's return in rl-baselines3-zoo's benchmark.md; NaN if it has none
    discrete: bool = False
    walker: bool = False
    wrappers: tuple[str, ...] = ()
    share: float = 1.0  # of the full steps

    @property
    def steps(self) -> int:
        return round(self.share * (500_000 if self.walker else 200_000))

    @property
    def episodes(self) -> int:
        return 30 if self.walker else 100


SUITE = {
    "LunarLander": Entry("LunarLander-v3", 0, 242.1, discrete=True),
    "Pendulum": Entry("Pendulum-v1", -900, -172.2),
    "BipedalWalker": Entry("BipedalWalker-v3", 0, 287.9, walker=True),
    "DoorKey-5x5": Entry(
        "minigrid:MiniGrid-DoorKey-5x5-v0", 0.5, 0.964, True, wrappers=("minigrid.wrappers:FlatObsWrapper",)
    ),
    # The presets were chosen on the tasks above, and not on these.
    "Acrobot": Entry("Acrobot-v1", -200, -73.5, discrete=True),
    "Hopper": Entry("Hopper-v5", 300, 2410.4, walker=True),
    "HalfCheetah": Entry("HalfCheetah-v5", 300, 5819.1, walker=True),
    "Taxi": Entry("Taxi-v4", -100, float("nan"), discrete=True),
}


def ours(run: Path, algo: str, entry: Entry, seed: int) -> dict[str, float]:
    flags = ["--task", entry.task, "--algo", algo, "--steps", entry.steps, "--seed", seed]
    flags += ["--env.wrappers", *entry.wrappers] if entry.wrappers else []
    summary = fresh_run(run, *flags, "--mode", "train", "--num-processes", 2)
    scoring = ("--seed", TEST_SEED, "--episodes", entry.episodes, "--num-processes", 0)
    return {
        "return": evaluate("--checkpoint", run, *scoring)["return"],
        "cpu_seconds": summary["cpu_seconds"],
    }


def peers(peer: str, entry: Entry, seed: int) -> dict[str, float]:
    script, first = Path(__file__).with_name("suite_peer.py"), first_episode_seed(TEST_SEED)
    line = [sys.executable, script, peer, entry.task, "--steps", entry.steps, "--seed", seed]
    line += ["--first-episode-seed", first, "--episodes", entry.episodes, "--wrappers", *entry.wrappers]
    output = subprocess.run(list(map(str, line)), stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def measure(options: argparse.Namespace, algo: str, name: str, side: str) -> list[dict[str, float]]:
    """Each side of each task has a folder of its own, so that several can be measured at once."""
    entry, label = SUITE[name]._replace(share=options.share), PEERS[algo] if side == "peer" else algo
    results = Results(options.out / side / label / (name if entry.share == 1 else f"{name}-{entry.steps}"))
    runs = []
    for seed in range(1 if entry.walker else options.seeds):
        run = functools.partial(ours, results.folder / f"seed{seed}", algo, entry, seed)
        runs.append(
            results.get(str(seed), functools.partial(peers, label, entry, seed) if side == "peer" else run)
        )
    return runs


def row(options: argparse.Namespace, algo: str, name: str) -> list[Any]:
    """The peer gets the better of acting greedily and sampling."""
    entry, (our_runs, their_runs) = (
        SUITE[name],
        (measure(options, algo, name, side) for side in ("ours", "peer")),
    )
    own = [run["return"] for run in our_runs]
    theirs = max(([run[way] for run in their_runs] for way in ("greedy", "sampled")), key=statistics.median)
    verdict = "yes" if statistics.median(own) >= min(theirs) else "no"
    if max(statistics.median(own), statistics.median(theirs)) <= entry.learned:
        verdict = "neither learns"
    cpu = [statistics.median(run["cpu_seconds"] for run in runs) for runs in (our_runs, their_runs)]
    form = ".3f" if entry.learned == 0.5 else ",.1f" if abs(own[0]) < 100 else ",.0f"
    zoo = [f"{entry.zoo:{form}}".replace("nan", "")] if algo == "ppo" else []
    costs = f"{cpu[0]:.0f} and {cpu[1]:.0f}", f"{cpu[0] / cpu[1]:.2f}"
    return [name, spread(own, form), spread(theirs, form), verdict, *costs, *zoo]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="+", choices=PEERS)
    parser.add_argument("--tasks", nargs="+", choices=SUITE, default=list(SUITE))
    parser.add_argument("--seeds", type=int, default=3, help="for all but the three walkers")
    parser.add_argument("--share", type=float, default=1.0, help="of the steps, for both sides")
    parser.add_argument("--only", choices=["ours", "peer"], help="measure one side, and print no table")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/suite"))
    options = parser.parse_args()
    for algo in options.algos:
        takes = {"dqn": [True], "rainbow": [True], "sac": [False]}.get(algo, [True, False])
        names = [name for name in options.tasks if SUITE[name].discrete in takes]
        if options.only:
            for name in names:
                measure(options, algo, name, options.only)
            continue
        header = [
            "Task",
            f"`{algo}`",
            f"Stable-Baselines3's {PEERS[algo]}",
            "At or above",
            "CPU-seconds",
            "Ratio",
        ]
        print(table(header + ["The zoo"] * (algo == "ppo"), [row(options, algo, name) for name in names]))


if __name__ == "__main__":
    main()
