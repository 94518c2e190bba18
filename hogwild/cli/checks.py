"""What `hogwild doctor` checks. Where it can, a check calls the code that a run would."""

import importlib.util
import os
import platform
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from hogwild.errors import RunError
from hogwild.processes import machine
from hogwild.processes.child import Link
from hogwild.processes.shared_memory import atomic_add
from hogwild.processes.supervisor import Child, Supervisor
from hogwild.runs.claim import STALE_SECONDS, try_lock
from hogwild_envs.caching import private_cache_folder
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.habitat import install
from hogwild_envs.habitat.simulators import check_rendering

OK, WARNING, PROBLEM = "ok", "warning", "problem"
PACKAGES = ("hogwild", "torch", "numpy", "numba", "gymnasium", "h5py")
MB = 2**20
BASE_MB, WORKER_MB = 700, 50  # generous, for the default task
ROOMY_SHARED_MB = 32
ROOMY_DISK_MB = 200
CHILD_HANG_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    facts: str
    level: str = OK
    cure: str = ""


def examine(run_dir: Path, workers: int) -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[], Finding]] = {
        "versions": _versions,
        "cores": _cores,
        "memory": lambda: _memory(workers),
        "shared memory": _shared_memory,
        "open files": lambda: _open_files(workers),
        "kernel cache": _kernel_cache,
        "run folder": lambda: _run_folder(run_dir),
        "children": _children,
        "habitat-sim": _habitat,
    }
    for name, check in checks.items():
        try:
            yield name, check()
        except (InputError, RunError) as error:  # their messages hold the cure
            yield name, Finding(str(error), PROBLEM)


def _versions() -> Finding:
    try:
        packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    except PackageNotFoundError as error:
        return Finding(f"{error.name} is not installed as a package", WARNING, "Run pip install -e .")
    return Finding(f"Python {platform.python_version()} on {platform.system()}, {packages}")


def _cores() -> Finding:
    limits = ", ".join(f"{origin} {count}" for origin, count in machine.core_limits().items())
    return Finding(f"{machine.usable_cores()} usable of the host's {os.cpu_count()} ({limits})")


def _memory(workers: int) -> Finding:
    usable_mb, needed_mb = machine.usable_memory() // MB, BASE_MB + WORKER_MB * workers
    facts = f"{usable_mb:,} MB usable; {workers} workers need up to {needed_mb:,} MB for the default task"
    if usable_mb < needed_mb:
        return Finding(facts, WARNING, "Ask for more memory, or lower --num-processes or --cache-mb.")
    return Finding(facts)


def _shared_memory() -> Finding:
    machine.check_shared_memory(MB)
    if (free := machine.free_shared_memory()) is None:
        return Finding(f"not limited by a {machine.SHARED_MEMORY}")
    facts = f"{free // MB:,} MB free in {machine.SHARED_MEMORY}, enough for {free // 12:,} parameters"
    if free < ROOMY_SHARED_MB * MB:
        return Finding(facts, WARNING, "For a larger model, enlarge it (docker run --shm-size=256m).")
    return Finding(facts)


def _open_files(workers: int) -> Finding:
    machine.reserve_open_files(workers + 1)
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return Finding(
        f"{'any number' if soft == resource.RLIM_INFINITY else soft}, enough for {workers} workers"
    )


def _kernel_cache() -> Finding:
    if folder := private_cache_folder():
        return Finding(f"{len(list(folder.glob('*.kernel')))} compiled kernels in {folder}")
    return Finding(
        "no folder is writable, so each process compiles for itself",
        WARNING,
        "Set NUMBA_CACHE_DIR to a folder of your own.",
    )


def _run_folder(run_dir: Path) -> Finding:
    """Tries the nearest folder that exists, and leaves nothing there."""
    try:
        nearest = next(folder for folder in (run_dir, *run_dir.parents) if folder.exists())
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".hogwild-") as trial:
            path = Path(trial, "trial")
            write_atomically(path, bytes(4096))
            with path.open("r+b") as first, path.open("r+b") as second:
                locks = try_lock(first.fileno()) is True and try_lock(second.fileno()) is False
    except OSError as error:
        return Finding(f"cannot write to {run_dir}: {error.strerror}", PROBLEM, "Choose another --run-dir.")
    free_mb = shutil.disk_usage(nearest).free // MB
    facts = f"{free_mb:,} MB free at {run_dir}, {'with' if locks else 'without'} file locks"
    cures = []
    if free_mb < ROOMY_DISK_MB:
        cures.append("Free some space, or lower --keep-checkpoints.")
    if not locks:
        cures.append(
            f"Runs work here; the claim of one that died on another host lapses in {2 * STALE_SECONDS:g} s."
        )
    return Finding(facts, WARNING if cures else OK, " ".join(cures))


def _children() -> Finding:
    machine.check_shared_memory(MB)
    counter, trial, started = torch.zeros(1, dtype=torch.int64).share_memory_(), _Trial(), time.monotonic()
    with Supervisor(1, hang_seconds=CHILD_HANG_SECONDS) as supervisor:
        supervisor.add("trial", trial, shared=counter)
        while not trial.answered:
            supervisor.poll(0.1)
    if counter.item() != 1:
        return Finding("a child's writes do not reach its parent", PROBLEM, "Use --num-processes 0.")
    return Finding(
        f"one started, ran a kernel and wrote to shared memory in {time.monotonic() - started:.1f} s"
    )


def _habitat() -> Finding:
    """Never a problem, as only --backend habitat needs it."""
    supported = f"the supported version is {install.SUPPORTED}"
    if importlib.util.find_spec("habitat_sim") is None:
        return Finding(f"not installed, and only --backend habitat needs it; {supported}")
    gpus = install.gpu_count()
    try:
        reported, untested = install.import_habitat().__version__, install.version_warning()
        check_rendering(install.device_for(0, gpus))
    except InputError as error:
        return Finding(f"installed, but unusable; {supported}", WARNING, str(error))
    device = "the X display" if install.needs_display() else f"{gpus} GPUs" if gpus else "the CPU"
    facts = (
        f"reports {reported} and renders on {device}; {supported}, "
        f"which reports {install.REPORTED_VERSIONS[0]}"
    )
    return Finding(facts, WARNING if untested else OK, untested)


def _count_once(link: Link, counter: torch.Tensor) -> None:
    link.send(atomic_add(counter.numpy(), 0, 1))
    link.receive()


class _Trial:
    answered = False

    def job(self, child: Child) -> Callable[[Link, Any], None]:
        return _count_once

    def on_start(self, child: Child) -> None:
        child.busy = True

    def on_message(self, child: Child, message: Any) -> None:
        self.answered = True

    def on_death(self, child: Child) -> None:
        pass

    def on_give_up(self, child: Child, error: Exception) -> None:
        raise RunError(f"{error}\nUntil that is mended, --num-processes 0 trains without children.")
