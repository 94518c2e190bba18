"""`hogwild doctor`. Where it can, a check calls the code that a run would.

Checks import torch and the compiler themselves, so that `--help` does without them.
"""

import importlib.util
import os
import platform
import resource
import shutil
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hogwild.cli.flags import parse
from hogwild.config.run import MAX_PROCESSES
from hogwild.errors import RunError
from hogwild.processes import machine
from hogwild.runs.claim import STALE_SECONDS, try_lock
from hogwild_envs.caching import private_cache_folder
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.habitat import install
from hogwild_envs.settings import Section, setting

if TYPE_CHECKING:
    from torch import Tensor

    from hogwild.processes.child import ParentLink
    from hogwild.processes.supervisor import Child

NAME_WIDTH = 24

OK, WARNING, PROBLEM = "ok", "warning", "problem"
PACKAGES = ("hogwild", "torch", "numpy", "numba", "gymnasium", "h5py")
MB = 2**20
BASE_MB, WORKER_MB = 700, 50  # generous, for the default task
ROOMY_SHARED_MB = 32
ROOMY_DISK_MB = 200
CHILD_HANG_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class DoctorFlags(Section):
    """Check that this machine can train. Exits with 1 if it cannot."""

    run_dir: Path = setting(Path("runs"), "Where the run will be kept.")
    num_processes: int = setting(16, "How many workers to plan for.", ge=0, le=MAX_PROCESSES)


def main(arguments: list[str]) -> None:
    flags = parse(DoctorFlags, arguments, "hogwild doctor")
    healthy = True
    for name, result in run_checks(flags.run_dir.expanduser().absolute(), flags.num_processes):
        heading = f"{result.level:9}{name}".ljust(NAME_WIDTH)
        lines = "\n".join(filter(None, (result.facts, result.cure)))
        print(heading + textwrap.indent(lines, " " * NAME_WIDTH).lstrip(), flush=True)
        healthy &= result.level != PROBLEM
    if not healthy:
        sys.exit(1)


@dataclass(frozen=True)
class CheckResult:
    facts: str
    level: str = OK
    cure: str = ""


def run_checks(run_dir: Path, workers: int) -> Iterator[tuple[str, CheckResult]]:
    checks: dict[str, Callable[[], CheckResult]] = {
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
            yield name, CheckResult(str(error), PROBLEM)


def _versions() -> CheckResult:
    try:
        packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    except PackageNotFoundError as error:
        return CheckResult(f"{error.name} is not installed as a package", WARNING, "Run pip install -e .")
    return CheckResult(f"Python {platform.python_version()} on {platform.system()}, {packages}")


def _cores() -> CheckResult:
    limits = ", ".join(f"{origin} {count}" for origin, count in machine.core_limits().items())
    return CheckResult(f"{machine.usable_cores()} usable of the host's {os.cpu_count()} ({limits})")


def _memory(workers: int) -> CheckResult:
    usable_mb, needed_mb = machine.usable_memory() // MB, BASE_MB + WORKER_MB * workers
    facts = f"{usable_mb:,} MB usable; {workers} workers need up to {needed_mb:,} MB for the default task"
    if usable_mb < needed_mb:
        return CheckResult(facts, WARNING, "Ask for more memory, or lower --num-processes or --cache-mb.")
    return CheckResult(facts)


def _shared_memory() -> CheckResult:
    machine.check_shared_memory(MB)
    free = machine.free_shared_memory()
    facts = f"{free // MB:,} MB free in {machine.SHARED_MEMORY}, enough for {free // 12:,} parameters"
    if free < ROOMY_SHARED_MB * MB:
        return CheckResult(facts, WARNING, "For a larger model, enlarge it (docker run --shm-size=256m).")
    return CheckResult(facts)


def _open_files(workers: int) -> CheckResult:
    machine.reserve_open_files(workers + 1)
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return CheckResult(
        f"{'any number' if soft == resource.RLIM_INFINITY else soft}, enough for {workers} workers"
    )


def _kernel_cache() -> CheckResult:
    if folder := private_cache_folder():
        return CheckResult(f"{len(list(folder.glob('*.kernel')))} compiled kernels in {folder}")
    return CheckResult(
        "no folder is writable, so each process compiles for itself",
        WARNING,
        "Set NUMBA_CACHE_DIR to a folder of your own.",
    )


def _run_folder(run_dir: Path) -> CheckResult:
    """Tries the nearest folder that exists, and leaves nothing there."""
    try:
        nearest = next(folder for folder in (run_dir, *run_dir.parents) if folder.exists())
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".hogwild-") as trial:
            path = Path(trial, "trial")
            write_atomically(path, bytes(4096))
            with path.open("r+b") as first, path.open("r+b") as second:
                locks = try_lock(first.fileno()) is True and try_lock(second.fileno()) is False
    except OSError as error:
        return CheckResult(
            f"cannot write to {run_dir}: {error.strerror}", PROBLEM, "Choose another --run-dir."
        )
    free_mb = shutil.disk_usage(nearest).free // MB
    facts = f"{free_mb:,} MB free at {run_dir}, {'with' if locks else 'without'} file locks"
    cures = []
    if free_mb < ROOMY_DISK_MB:
        cures.append("Free some space, or lower --keep-checkpoints.")
    if not locks:
        cures.append(
            f"Runs work here; the claim of one that died on another host lapses in {2 * STALE_SECONDS:g} s."
        )
    return CheckResult(facts, WARNING if cures else OK, " ".join(cures))


def _children() -> CheckResult:
    import torch

    from hogwild.processes.supervisor import Supervisor

    machine.check_shared_memory(MB)
    counter = torch.zeros(1, dtype=torch.int64).share_memory_()
    trial, started = _Trial(), time.monotonic()
    with Supervisor(1, hang_seconds=CHILD_HANG_SECONDS) as supervisor:
        supervisor.add("trial", trial, shared=counter)
        while not trial.answered:
            supervisor.poll(0.1)
    if counter.item() != 1:
        return CheckResult("a child's writes do not reach its parent", PROBLEM, "Use --num-processes 0.")
    return CheckResult(
        f"one started, ran a kernel and wrote to shared memory in {time.monotonic() - started:.1f} s"
    )


def _count_once(link: "ParentLink", counter: "Tensor") -> None:
    from hogwild.processes.shared_memory import atomic_add

    link.send(atomic_add(counter.numpy(), 0, 1))
    link.receive()


class _Trial:
    """Gives one child the job of adding 1 to a shared counter."""

    answered = False

    def job(self, child: "Child") -> Callable[["ParentLink", Any], None]:
        return _count_once

    def on_start(self, child: "Child") -> None:
        child.busy = True

    def on_message(self, child: "Child", message: Any) -> None:
        self.answered = True

    def on_death(self, child: "Child") -> None:
        pass

    def on_give_up(self, child: "Child", error: Exception) -> None:
        raise RunError(f"{error}\nUntil that is mended, --num-processes 0 trains without children.")


def _habitat() -> CheckResult:
    """Never a problem, as only --backend habitat needs it."""
    from hogwild_envs.habitat.simulators import check_rendering

    supported = f"the supported version is {install.SUPPORTED}"
    if importlib.util.find_spec("habitat_sim") is None:
        return CheckResult(f"not installed, and only --backend habitat needs it; {supported}")
    gpus = install.gpu_count()
    try:
        reported, untested = install.import_habitat().__version__, install.version_warning()
        check_rendering(install.device_for(0, gpus))
    except InputError as error:
        return CheckResult(f"installed, but unusable; {supported}", WARNING, str(error))
    device = "the X display" if install.needs_display() else f"{gpus} GPUs" if gpus else "the CPU"
    facts = (
        f"reports {reported} and renders on {device}; {supported}, "
        f"which reports {install.REPORTED_VERSIONS[0]}"
    )
    return CheckResult(facts, WARNING if untested else OK, untested)
