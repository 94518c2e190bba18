"""Several nodes against one, all on this machine: what they learn, their speed, and what a merge costs.

python scripts/bench/nodes.py [--parts learning speed merges]
"""

import functools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from common import (
    EPISODES_PER_PLAN,
    HOUSEEXPO,
    SLIDING_SETTINGS,
    SLIDING_TASK,
    Results,
    command,
    evaluate,
    read_flags,
    spread,
    table,
    train,
)

from hogwild.cluster.config import SyncConfig
from hogwild.cluster.connection import NodeLink
from hogwild.cluster.rank import NodeRank
from hogwild.cluster.sync import REPORTS_DUE, WeightMerge
from hogwild.config.request import Request
from hogwild.engine.store import Store
from hogwild.metrics.collector import read_metrics
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import new_store, prepare
from hogwild_envs.settings import Section, setting

SETTLING_SECONDS = 1.5
TIMED_MERGES = 1000


@dataclass(frozen=True, kw_only=True)
class Flags(Section):
    parts: tuple[Literal["learning", "speed", "merges"], ...] = setting(("learning", "speed", "merges"))
    nodes: tuple[int, ...] = setting(
        (1, 2, 8), "For learning. The first is the one that the others are compared with."
    )
    steps: int = setting(8_000_000)
    seeds: tuple[int, ...] = setting((0, 1, 2))
    pairs: int = setting(5, "Of timed runs, for speed.")
    seconds: float = setting(7.0, "Of each timed run.")
    plans: Path = setting(HOUSEEXPO, "A folder of HouseExpo plans.")
    out: Path = setting(Path("runs/bench/nodes"))


def layout(nodes: int) -> list[object]:
    """One node has two workers, and several have one each."""
    workers = 2 if nodes == 1 else 1
    counts = ["--nodes", nodes, "--num-processes", workers, "--max-active", workers]
    return [*counts, "--mode", "train", *SLIDING_TASK]


def learn(flags: Flags, nodes: int, seed: int) -> dict[str, Any]:
    run = flags.out / f"nodes{nodes}-{seed}"
    shutil.rmtree(run, ignore_errors=True)
    patient = ["--hang-seconds", 600, *(["--sync.timeout-seconds", 600] if nodes > 1 else [])]
    summary = train(run, *layout(nodes), *patient, "--steps", flags.steps, "--seed", seed)
    episodes = EPISODES_PER_PLAN * len(list(flags.plans.glob("*.json")))
    scoring = ("--scenes", flags.plans, "--episodes", episodes, "--num-processes", 0)
    return summary | {"plans": evaluate("--checkpoint", run, *scoring)}


def learning(results: Results, flags: Flags) -> str:
    rows, first = [], None
    for nodes in flags.nodes:
        runs = [
            results.get(f"{flags.steps}-nodes{nodes}-{seed}", functools.partial(learn, flags, nodes, seed))
            for seed in flags.seeds
        ]
        spls = [run["plans"]["spl"] for run in runs]
        first = first or statistics.median(spls)
        between = spread((run["merges"]["updates_mean"] for run in runs), ".1f") if nodes > 1 else ""
        success = spread(run["plans"]["success"] for run in runs)
        rows.append((nodes, success, spread(spls), f"{statistics.median(spls) / first:.3f}", between))
    return table(("Nodes", "Success", "SPL on HouseExpo", "Ratio", "Updates per node and merge"), rows)


def confine(launcher: psutil.Process, cores: list[int]) -> None:
    """Give each node one core, for its parent, its worker and its merges."""
    with suppress(psutil.Error):
        nodes = [child for child in launcher.children() if "train" in child.cmdline()]
        for node, core in zip(sorted(nodes, key=lambda node: node.pid), cores, strict=False):
            for process in (node, *node.children(recursive=True)):
                for thread in process.threads():
                    with suppress(OSError):
                        os.sched_setaffinity(thread.id, [core])


def timed(flags: Flags, nodes: int) -> dict[str, Any]:
    run = RunFolder(flags.out / "timed")
    shutil.rmtree(run.path, ignore_errors=True)
    cores = sorted(os.sched_getaffinity(0))[:2]
    budget = ("--minutes", flags.seconds / 60, "--log-seconds", 0.5, "--run-dir", run.path)
    process = subprocess.Popen(
        command("train", *layout(nodes), *budget),
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    while nodes > 1 and not run.config.exists() and process.poll() is None:
        confine(psutil.Process(process.pid), cores)
        time.sleep(0.2)
    if process.wait() or (summary := run.read_summary()) is None:
        raise SystemExit(f"Training in {run.path} ended with status {process.returncode}.")
    # Without the start, when workers are still arriving, and the last row, which counts their leaving.
    first, *_, last, _ = (row for row in read_metrics(run.metrics) if row["seconds"] >= SETTLING_SECONDS)
    rate = (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])
    return {"rate": rate, "merges": summary["merges"]}


def speed(results: Results, flags: Flags) -> str:
    runs: dict[int, list[dict[str, Any]]] = {1: [], 2: []}
    for pair in range(flags.pairs):
        for nodes in (1, 2) if pair % 2 == 0 else (2, 1):
            runs[nodes].append(results.get(f"speed{nodes}-{pair}", functools.partial(timed, flags, nodes)))
    row = [
        *(spread((run["rate"] for run in runs[nodes]), ",.0f") for nodes in (1, 2)),
        spread(two["rate"] / one["rate"] for one, two in zip(runs[1], runs[2], strict=True)),
        spread((1000 * run["merges"]["seconds_mean"] for run in runs[2]), ".2f"),
    ]
    header = ("1 node of 2 cores, steps per second", "2 nodes of 1 core", "Ratio", "Mean merge, ms")
    return table(header, [row])


def merge_often(rank: int, folder: Path, store: Store) -> dict[str, float]:
    """With no workers, and with the header that comes before each merge."""
    link = NodeLink(NodeRank(rank=rank, size=2, launch_id="bench"), SyncConfig(interface="lo"), folder)
    link.begin_training()
    merge, seconds = WeightMerge(store, link.size, link.add_up), []
    for _ in range(TIMED_MERGES):
        started = time.perf_counter()
        link.add_up(torch.zeros(REPORTS_DUE + 1, dtype=torch.float64))
        merge()
        seconds.append(time.perf_counter() - started)
    low, median, high = statistics.quantiles(seconds)
    return {"bytes": merge.nbytes, "low": low, "median": median, "high": high}


def time_merges() -> dict[str, float]:
    torch.set_num_threads(1)  # as in a node; and a forked child would wait for ever on the thread pool
    store = new_store(prepare(Request({"mode": "train", **SLIDING_SETTINGS}), None))
    with tempfile.TemporaryDirectory() as folder:
        other = multiprocessing.get_context("fork").Process(target=merge_often, args=(1, Path(folder), store))
        other.start()
        costs = merge_often(0, Path(folder), store)
        other.join()
    return costs


def merges(results: Results, flags: Flags) -> str:
    costs = results.get("merges", time_merges)
    low, median, high = (1000 * costs[name] for name in ("low", "median", "high"))
    row = (f"{costs['bytes']:,}", f"{median:.2f} ({low:.2f} to {high:.2f})")
    return table(("Bytes that each of two nodes sends", "Time of a merge, ms: median and quartiles"), [row])


def main(flags: Flags) -> None:
    if "learning" in flags.parts and not flags.plans.is_dir():
        raise SystemExit(
            f"{flags.plans} is missing. Give --plans a folder of HouseExpo plans; see data/README.md."
        )
    results = Results(flags.out)
    parts = {part.__name__: part for part in (learning, speed, merges)}
    tables = [parts[name](results, flags) for name in flags.parts]
    print(f"{results.values['hardware']}; medians and ranges", *tables, sep="\n\n")


if __name__ == "__main__":
    main(read_flags(Flags, __doc__))
