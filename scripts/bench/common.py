"""What the benchmarks share: results that survive a restart, runs as a user starts them, and tables."""

import itertools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from hogwild.cli.flags import AnySection, parse_values
from hogwild.processes.machine import usable_cores
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.settings import declared

PUBLIC_DATA = Path(os.environ.get("HOGWILD_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")
HOUSEEXPO, PROCTHOR, ROS_MAPS = (PUBLIC_DATA / name for name in ("houseexpo", "procthor", "ros"))
EPISODES_PER_PLAN = 50  # of PointNav, in HouseExpo

# PointNav by Habitat's rules, in the tidy houses and from the plain ranges. Algorithms, trainers and the
# engine's parts are compared on it.
SLIDING_SETTINGS = {
    "sim.sliding": True,
    "scenes": "generated:train",
    "sensors": ("scan",),
    "network.clearance": False,
}
SLIDING_TASK = ("--sim.sliding", "--scenes", "generated:train", "--sensors", "scan", "--network.no-clearance")


class Results:
    """results.json in a benchmark's folder. Delete the folder to measure again."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._path = folder, folder / "results.json"
        self.values: dict[str, Any] = json.loads(self._path.read_text()) if self._path.exists() else {}
        self.values.setdefault("hardware", hardware())

    def get(self, key: str, measure: Callable[[], Any]) -> Any:
        """The stored result, or else a new one, saved at once."""
        if key not in self.values:
            print(f"measuring {key}", file=sys.stderr)
            self.put(key, measure())
        return self.values[key]

    def put(self, key: str, value: Any) -> None:
        self.values[key] = value
        write_atomically(self._path, json.dumps(self.values, indent=2).encode())


def read_flags(kind: type[AnySection], description: str | None) -> AnySection:
    try:
        return kind(**parse_values(declared(kind).values(), sys.argv[1:], sys.argv[0], description or ""))
    except InputError as error:
        raise SystemExit(f"error: {error}") from None


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
        flags = next(line for line in lines if line.startswith("flags")).split()
        processor += " (AVX-512)" if "avx512f" in flags else " (AVX2)" if "avx2" in flags else ""
    return f"{processor}, {usable_cores()} cores, torch {version('torch')}, numba {version('numba')}"


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "hogwild", *map(str, arguments)]


def train(run: Path, *flags: object, watch: Callable[[int], None] | None = None) -> dict[str, Any]:
    """Train to the end, calling `watch` with the parent's id every few seconds, and return the summary.

    It gains `cpu_seconds`, those of all the run's processes, which hardly depend on what else is running,
    and `worker_cpu_seconds`.
    """
    cpu_seconds: dict[int, tuple[float, bool]] = {}
    looks = itertools.count(1)
    process = subprocess.Popen(command("train", "--run-dir", run, *flags), stdout=sys.stderr)
    try:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            cpu_seconds |= _cpu_seconds_by_process(process.pid)
            if watch and process.returncode is None and next(looks) % 8 == 0:
                watch(process.pid)
    finally:
        process.terminate()
    if process.returncode:
        raise SystemExit(f"Training in {run} ended with status {process.returncode}.")
    return json.loads((run / "summary.json").read_text()) | {
        "cpu_seconds": sum(seconds for seconds, _ in cpu_seconds.values()),
        "worker_cpu_seconds": sum(seconds for seconds, is_worker in cpu_seconds.values() if is_worker),
    }


def fresh_run(run: Path, *flags: object) -> dict[str, Any]:
    """A run that was cut short starts again, so that its time and memory are those of one whole run."""
    shutil.rmtree(run, ignore_errors=True)
    samples = [0.0]
    summary = train(run, *flags, watch=lambda pid: samples.append(memory_mb(pid)))
    return summary | {"peak_memory_mb": max(samples)}


def metrics_of(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def rate_after(run: Path, seconds: float) -> float:
    """Steps per second without the first seconds, in which workers are still starting."""
    first, *_, last = (row for row in metrics_of(run) if row["seconds"] >= seconds)
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def steady_rate(run: Path, *flags: object, task: Sequence[str] = SLIDING_TASK) -> float:
    fresh_run(run, *task, "--mode", "train", "--minutes", 0.25, "--log-seconds", 3, *flags)
    return rate_after(run, 3)


def _cpu_seconds_by_process(pid: int) -> dict[int, tuple[float, bool]]:
    """With whether each is a worker. Sampled, as the fork server's children are in nobody's `getrusage`."""
    found = {}
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                if title := " ".join(process.cmdline()):  # one that has ended has none
                    found[process.pid] = sum(process.cpu_times()[:2]), title.startswith("hogwild: worker")
    return found


def evaluate(*flags: object) -> dict[str, Any]:
    return json.loads(
        subprocess.run(command("eval", "--json", *flags), stdout=subprocess.PIPE, check=True).stdout
    )


def memory_mb(pid: int = 0, *, libraries: bool = True) -> float:
    """The sum of PSS, which counts each shared page once, over a process and all its descendants.

    Without `libraries`, mapped files are left out: their share changes as other jobs come and go.
    """
    fields = ("Pss:",) if libraries else ("Pss_Anon:", "Pss_Shmem:")
    total_kb = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid or os.getpid())
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(OSError):
                lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
                total_kb += sum(int(line.split()[1]) for line in lines if line.startswith(fields))
    return total_kb * 1024 / 1e6


def spread(values: Iterable[float], form: str = ".3f") -> str:
    """The median, with the range if there are several."""
    values = sorted(values)
    middle = f"{statistics.median(values):{form}}"
    return f"{middle} ({values[0]:{form}} to {values[-1]:{form}})" if len(values) > 1 else middle


def in_turns(results: Results, repeats: int, measures: Mapping[str, Callable[[], Any]]) -> list[list[Any]]:
    """For each measure, its results. They alternate, so that a change in the machine falls on all alike."""
    rounds = [
        [results.get(f"{name}, repeat {repeat}", measure) for name, measure in measures.items()]
        for repeat in range(repeats)
    ]
    return [list(found) for found in zip(*rounds, strict=True)]


def ratios(ours: list[float], theirs: list[float], form: str = ".2f") -> str:
    return spread((a / b for a, b in zip(ours, theirs, strict=True)), form)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def with_interval(scores: dict[str, Any], name: str, decimals: int = 3) -> str:
    low, high = scores["ci95"][name]
    return f"{scores[name]:.{decimals}f} ({low:.{decimals}f} to {high:.{decimals}f})"
