"""Does a run that is killed again and again learn as well as one left alone, and does a long one leak?

python scripts/bench/chaos.py [undisturbed] [kills] [soak]
"""

import argparse
import functools
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil
from common import SLIDING_TASK, Results, command, evaluate, memory_mb, table, train

from hogwild.metrics.collector import read_metrics
from hogwild.runs.checkpoint import read_checkpoint
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

PARTS = ("undisturbed", "kills", "soak")
SEEDS = (0, 1, 2)
ORPHAN_SECONDS = 10
HANG_SECONDS = 180  # leaves room for a first compilation on a busy machine
LAST_KILL = 0.92  # share of the steps; the rest is a margin, so that every kill lands
SPL_MARGIN, GROWTH_LIMIT = 0.03, 0.05
WARM_UP = 1 / 6  # share of the soak
SHARED_MEMORY = Path("/dev/shm")

Found = TypeVar("Found")


class Target:
    """One invocation of the command, in a session of its own so that its orphans can be found."""

    def __init__(self, run: Path, flags: list[object]) -> None:
        self._metrics, self._started = RunFolder(run).metrics, time.time()
        self._shared_before = set(SHARED_MEMORY.glob("*"))
        self.parent = subprocess.Popen(
            command("train", "--run-dir", run, *flags), stdout=sys.stderr, start_new_session=True
        )

    def processes(self) -> list[psutil.Process]:
        members = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if os.getsid(pid) == self.parent.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    members.append(psutil.Process(pid))
        return members

    def children(self) -> dict[str, psutil.Process]:
        """The workers and the evaluator, by title."""
        titled = {}
        for process in self.processes():
            with suppress(psutil.Error):
                if (title := " ".join(process.cmdline()).strip()).startswith(
                    ("hogwild: worker", "hogwild: evaluator")
                ):
                    titled[title] = process
        return titled

    def env_steps(self) -> int:
        """As last logged by this invocation, and not by the one before it."""
        with suppress(OSError, ValueError, IndexError), self._metrics.open("rb") as file:
            file.seek(max(0, self._metrics.stat().st_size - 50_000))
            row = json.loads(file.read().splitlines()[-1])
            return row["env_steps"] if row["time"] > self._started else 0
        return 0

    def wait_for(self, what: str, condition: Callable[[], Found | None]) -> Found:
        """Ends the benchmark if the run hangs, or ends too soon."""
        steps, moved = 0, time.monotonic()
        while not (found := condition()):
            if self.parent.poll() is not None and not condition():
                raise SystemExit(f"The run ended with status {self.parent.returncode} before {what}.")
            if (latest := self.env_steps()) > steps:
                steps, moved = latest, time.monotonic()
            if time.monotonic() - moved > HANG_SECONDS:
                raise SystemExit(f"The run hung at step {steps:,}, before {what}.")
            time.sleep(0.02)
        return found

    def reach(self, mark: float) -> None:
        self.wait_for(f"step {mark:,.0f}", lambda: self.env_steps() >= mark)

    def kill_a_child(self, chance: random.Random) -> dict[str, Any]:
        title, victim = chance.choice(sorted(self.wait_for("it had children", self.children).items()))
        victim.kill()
        killed = time.monotonic()
        self.wait_for(f"{title} was replaced", lambda: self.children().get(title, victim) != victim)
        return {"victim": title.removeprefix("hogwild: "), "seconds": time.monotonic() - killed}

    def end(self) -> dict[str, Any]:
        """Kill the parent if it is alive, and see what it leaves behind."""
        self.parent.kill()
        self.parent.wait()
        ended = time.monotonic()
        while True:
            orphans, shared = self.processes(), set(SHARED_MEMORY.glob("*")) - self._shared_before
            seconds = time.monotonic() - ended
            if not (orphans or shared) or seconds > ORPHAN_SECONDS:
                break
            time.sleep(0.02)
        for orphan in orphans:
            with suppress(psutil.Error):
                orphan.kill()
        return {"orphans": len(orphans), "shared_files": len(shared), "seconds": seconds}


def audit(run: Path) -> dict[str, int]:
    folder = RunFolder(run)
    checkpoints, unreadable = list(folder.checkpoints.glob("*.pt")), 0
    for path in checkpoints:
        try:
            read_checkpoint(path)
        except InputError:
            unreadable += 1
    steps = [row["env_steps"] for row in read_metrics(folder.metrics)]
    backward = sum(later <= earlier for earlier, later in itertools.pairwise(steps))
    return {"checkpoints": len(checkpoints), "unreadable": unreadable, "backward_rows": backward}


def fresh(run: Path) -> Path:
    """A part that was cut short starts again."""
    shutil.rmtree(run, ignore_errors=True)
    return run


def training_flags(options: argparse.Namespace, seed: int) -> list[object]:
    return [
        *("--steps", options.steps, "--num-processes", options.workers, "--seed", seed, *SLIDING_TASK),
        *("--save-seconds", options.save_seconds, "--log-seconds", 0.1),
    ]


def final_scores(run: Path, options: argparse.Namespace) -> dict[str, float]:
    scores = evaluate("--checkpoint", run, "--episodes", options.episodes)
    return {"spl": scores["spl"], "success": scores["success"]}


def undisturbed(options: argparse.Namespace, seed: int) -> dict[str, Any]:
    run = fresh(options.out / f"undisturbed-{seed}")
    summary = train(run, *training_flags(options, seed))
    return {"env_steps": summary["env_steps"], **final_scores(run, options)}


def kills(options: argparse.Namespace) -> dict[str, Any]:
    run, flags, chance = fresh(options.out / "kills"), training_flags(options, SEEDS[0]), random.Random(0)
    victims = ["child"] * options.child_kills + ["parent"] * options.parent_kills
    chance.shuffle(victims)
    children, parents = [], []
    target = Target(run, flags)
    try:
        for index, victim in enumerate(victims):  # each at a random point of its own stretch of the run
            target.reach((index + chance.random()) / len(victims) * LAST_KILL * options.steps)
            time.sleep(chance.uniform(0, 0.1))  # or it would always follow a row of metrics
            if (env_steps := target.env_steps()) >= options.steps:
                raise SystemExit(f"The run finished after {index} of {len(victims)} kills. Raise --steps.")
            if victim == "child":
                children.append({"env_steps": env_steps, **target.kill_a_child(chance)})
            else:
                parents.append({"env_steps": env_steps, **target.end(), **audit(run)})
                target = Target(run, flags)
        target.wait_for("it finished", lambda: target.parent.poll() == 0)
    finally:
        leftovers = target.end()
    ending = {"env_steps": json.loads(RunFolder(run).summary.read_text())["env_steps"], **leftovers}
    return {
        "children": children,
        "parents": parents,
        "end": ending | audit(run),
        **final_scores(run, options),
    }


def soak(options: argparse.Namespace) -> dict[str, Any]:
    run, started = fresh(options.out / "soak"), time.monotonic()
    samples: list[tuple[float, float]] = []
    summary = train(
        run,
        *("--minutes", options.minutes, "--num-processes", options.workers, *SLIDING_TASK),
        *(["--max-active", options.max_active] if options.max_active else []),
        watch=lambda pid: samples.append((time.monotonic() - started, memory_mb(pid, libraries=False))),
    )
    # The warm-up and the last seconds, in which the workers have already left, are not compared.
    begin = summary["startup_seconds"]
    settled = [mb for at, mb in samples if WARM_UP <= (at - begin) / summary["seconds"] <= 0.99]
    if len(settled) < 2:
        raise SystemExit("The soak was too short to sample its memory. Raise --minutes.")
    window = max(1, len(settled) // 20)
    return {
        "minutes": summary["seconds"] / 60,
        "env_steps": summary["env_steps"],
        "restarts": summary["worker_restarts"] + summary["evaluator_restarts"],
        "scene_loads": int(read_metrics(RunFolder(run).metrics)[-1]["cache/loads"]),
        "first_mb": statistics.median(settled[:window]),
        "last_mb": statistics.median(settled[-window:]),
        "samples": samples,
    }


def findings(values: dict[str, Any]) -> list[tuple[str, object, bool]]:
    """What was measured, its value, and whether that is acceptable."""
    rows: list[tuple[str, object, bool]] = []
    calm = [values[key]["spl"] for seed in SEEDS if (key := f"undisturbed {seed}") in values]
    if calm:
        rows.append(("SPL of the undisturbed runs", ", ".join(f"{spl:.3f}" for spl in calm), True))
    if chaos := values.get("kills"):
        children, endings = chaos["children"], [*chaos["parents"], chaos["end"]]
        evaluators = sum(kill["victim"] == "evaluator" for kill in children)
        counts = f"{len(children) - evaluators}, {evaluators}, {len(chaos['parents'])}"
        replacing = max((kill["seconds"] for kill in children), default=0)
        leaving = max(ending["seconds"] for ending in endings)
        rows += [
            (f"Kills of workers, evaluator and parent in {chaos['end']['env_steps']:,} steps", counts, True),
            ("Longest wait for a replacement", f"{replacing:.2f} s", True),
            ("Longest that a child outlived its parent", f"{leaving:.2f} s", leaving <= ORPHAN_SECONDS),
        ]
        for label, key in (
            ("Orphans", "orphans"),
            ("Shared memory files left", "shared_files"),
            (f"Unreadable checkpoints, of {sum(ending['checkpoints'] for ending in endings)}", "unreadable"),
            ("Duplicate or backward rows of metrics", "backward_rows"),
        ):
            total = sum(ending[key] for ending in endings)
            rows.append((label, total, total == 0))
        good = not calm or chaos["spl"] >= min(calm) - SPL_MARGIN
        rows.append(("SPL after the kills", f"{chaos['spl']:.3f}", good))
    if long := values.get("soak"):
        growth = long["last_mb"] / long["first_mb"] - 1
        label = f"Memory after warm-up ({long['minutes']:.0f} minutes, {long['scene_loads']:,} scene loads)"
        change = f"{long['first_mb']:.0f} MB to {long['last_mb']:.0f} MB ({growth:+.1%})"
        rows.append((label, change, growth < GROWTH_LIMIT))
        rows.append(
            ("Restarts in that time, which could hide a leak", long["restarts"], not long["restarts"])
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/chaos"))
    parser.add_argument("--steps", type=int, default=20_000_000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--save-seconds", type=float, default=1.0)
    parser.add_argument("--episodes", type=int, default=2000, help="for the final scores")
    parser.add_argument("--child-kills", type=int, default=100)
    parser.add_argument("--parent-kills", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=30.0, help="of the soak")
    parser.add_argument("--max-active", type=int, help="workers that compute at once in the soak")
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}; choose from {', '.join(PARTS)}")

    results = Results(options.out)
    if "undisturbed" in parts:
        for seed in SEEDS:
            results.get(f"undisturbed {seed}", functools.partial(undisturbed, options, seed))
    if "kills" in parts:
        results.get("kills", lambda: kills(options))
    if "soak" in parts:
        results.get("soak", lambda: soak(options))
    rows = findings(results.values)
    shown = [(label, value if good else f"**{value}: failed**") for label, value, good in rows]
    print(f"{table(('Measure', 'Result'), shown)}\n\n{results.values['hardware']}")
    sys.exit(not all(good for _, _, good in rows))


if __name__ == "__main__":
    main()
