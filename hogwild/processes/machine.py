"""What this process really gets from its machine: cores, memory, shared memory, open files and time."""

import math
import os
import resource
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from hogwild_envs.errors import InputError

SHARED_MEMORY = Path("/dev/shm")
FILES_PER_CHILD = 3  # in the parent: a channel, the child's exit status and its lifeline
SPARE_FILES = 64

LONGEST_TICK_SECONDS = 5.0


def core_limits(root: Path = Path("/")) -> dict[str, int]:
    """Each limit on the number of cores that applies here, by its origin."""
    limits = {"affinity": len(os.sched_getaffinity(0))}
    if quotas := _cgroup_quotas(root):
        limits["cgroup quota"] = max(1, math.floor(min(quotas) + 0.5))
    for variable in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if (value := os.environ.get(variable, "")).isdecimal() and int(value) > 0:
            limits["Slurm"] = int(value)
            break
    return limits


def usable_cores() -> int:
    return min(core_limits().values())


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less under a cgroup's limit."""
    limits = _cgroup_numbers(root, "memory", ("memory.limit_in_bytes",), ("memory.max",))
    return min([psutil.virtual_memory().total, *(numbers[0] for numbers in limits)])


def _cgroup_quotas(root: Path) -> list[float]:
    settings = _cgroup_numbers(root, "cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us"), ("cpu.max",))
    return [quota / period for quota, period in settings if quota > 0]


def _cgroup_numbers(
    root: Path, controller: str, v1_files: tuple[str, ...], v2_files: tuple[str, ...]
) -> Iterator[list[int]]:
    """A setting of this process's cgroup, and of each above it."""
    try:
        entries = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, group in entries:
        if controllers and controller not in controllers.split(","):
            continue
        mount, files = (controller, v1_files) if controllers else ("", v2_files)
        relative = Path(group.lstrip("/"))
        for folder in {root / "sys/fs/cgroup" / name for name in (mount, controllers)}:
            for level in (relative, *relative.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    text = " ".join((folder / level / name).read_text() for name in files)
                    yield [int(word) for word in text.split()]


def free_shared_memory() -> int:
    return shutil.disk_usage(SHARED_MEMORY).free


def check_shared_memory(needed_bytes: int) -> None:
    """Refuse now what would otherwise end in a bus error."""
    try:
        tempfile.TemporaryFile(dir=SHARED_MEMORY).close()
    except OSError as error:
        raise InputError(
            f"Shared memory cannot be created in {SHARED_MEMORY}: {error.strerror}. Mount a writable one "
            f"(mount -t tmpfs shm {SHARED_MEMORY}, or docker run --shm-size=64m)."
        ) from None
    free = free_shared_memory()
    needed_mb = needed_bytes // 2**20 + 2
    if free < needed_mb * 2**20:
        raise InputError(
            f"The shared model and optimizer need {needed_mb} MB in {SHARED_MEMORY}, which has "
            f"{free // 2**20} MB free. Enlarge it (docker run --shm-size={2 * needed_mb}m), or use a "
            "smaller model or --gradients-per-step 1."
        )


def reserve_open_files(children: int) -> None:
    """Raise the soft limit on open files if this many children need it."""
    needed = psutil.Process().num_fds() + children * FILES_PER_CHILD + SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or needed <= soft:
        return
    if hard != resource.RLIM_INFINITY and needed > hard:
        raise InputError(
            f"{children} processes need {needed} open files and the limit is {hard}. Raise it "
            f"(ulimit -n {needed}) or lower --num-processes."
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def process_age_seconds() -> float:
    """Counted from the boot, whose date is known only to the second."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - (psutil.Process().create_time() - psutil.boot_time())


class AwakeClock:
    """After Ctrl-Z or a closed lid, no child seems hung and no time budget is gone. Read it often."""

    def __init__(self, start: float = 0.0) -> None:
        self._seconds = start
        self._last = time.monotonic()

    def now(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - last, LONGEST_TICK_SECONDS)
        return self._seconds


class TrainingClock(AwakeClock):
    """For a caller that may be busy for long between readings, as in a slow environment's rollout."""

    def __init__(self, start: float = 0.0) -> None:
        super().__init__(start)
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def now(self) -> float:
        with self._lock:
            return super().now()

    def close(self) -> None:
        self._closed.set()

    def _keep_reading(self) -> None:
        while not self._closed.wait(LONGEST_TICK_SECONDS / 5):
            self.now()
