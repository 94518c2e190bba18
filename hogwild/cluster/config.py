"""What `hogwild submit` asks of the cluster. Each field is a flag, and a key of a TOML profile."""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hogwild.config.nodes import MAX_NODES
from hogwild.config.toml import read_values
from hogwild.config.typed import conform, updated
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.reading import errors_about

USUAL_WARNING_SECONDS = 120
UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
FORMS = {
    "mem": (r"(?i)\d+[KMGT]?B?", "a whole number with its unit, such as 16G"),
    "gpus": (r"([\w.-]+:)?\d+", "a number, or a type and a number such as a100:2"),
}


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """Queue `hogwild train` or `hogwild eval` with Slurm: hogwild submit FLAGS -- train|eval ITS_FLAGS.

    --profile FILE reads these settings from TOML. Flags override it, or add to its lists.
    """

    partition: str | None = None
    account: str | None = None
    time: str | None = None
    """The limit of each start, as 90 (minutes), 12:00:00, 2-00:00:00 or 12h. Training goes on after it."""
    cpus: int | None = None
    """Cores on each node, and so the number of workers; by default, what Slurm gives, which is often 1."""
    mem: str | None = None
    """Memory on each node, such as 16G."""
    gpus: str | None = None
    """GPUs on each node, as 1 or a100:2."""
    nodes: int | None = None
    name: str | None = None
    """The job's name; by default, the run folder's."""
    setup: tuple[str, ...] = ()
    """A shell line to run first, such as "module load gcc". Repeat the flag for more."""
    sbatch: tuple[str, ...] = ()
    """Another option of sbatch, such as qos=high. Repeat the flag for more."""
    python: str | None = None
    """The interpreter on the nodes; by default, this one."""
    signal: Literal["USR1", "USR2", "INT", "TERM"] = "USR1"
    """The warning on which a job saves and requeues."""
    warning_seconds: int | None = None
    """How long before the time limit it comes; by default 120, or a quarter of a short limit."""
    stage_scenes: bool = False
    """Copy the training scenes to each node's own disk."""
    sweep: tuple[str, ...] = ()
    """NAME=A,B,C makes a run for each value. Repeat the flag for every combination."""
    parallel: int | None = None
    """The most runs of a sweep at once; with --local, by default as many as --cpus allows."""
    with_eval: bool = False
    """Add a job for each run that scores its checkpoints as they come."""
    eval_cpus: int = 1
    """Cores of that job."""
    local: bool = False
    """Run on this machine, with no Slurm, and wait for the end."""
    dry_run: bool = False
    """Print the job's script, and queue nothing."""
    check: bool = True
    """Open the scenes and checkpoints first. Turn it off for what exists only on the nodes."""

    def __post_init__(self) -> None:
        conform(self)
        check_range("--nodes", self.nodes, 1, MAX_NODES)
        check_range("--warning-seconds", self.warning_seconds, 1, 65_535)
        for name in ("cpus", "eval_cpus", "parallel"):
            check_range("--" + name.replace("_", "-"), getattr(self, name), 1, 65_533)
        for name, (pattern, form) in FORMS.items():
            if (value := getattr(self, name)) is not None and not re.fullmatch(pattern, value):
                raise InputError(f"--{name} is {value!r}; give {form}.")
        if self.limit_seconds and self.notice_seconds >= self.limit_seconds:
            raise InputError(
                f"--warning-seconds {self.warning_seconds} leaves no time to train within --time "
                f"{self.time}. Lower it."
            )

    @property
    def limit_seconds(self) -> int | None:
        """Rounded up to minutes, as Slurm does; 0 for no limit, and None for the partition's."""
        return None if self.time is None else -(-_seconds(self.time) // 60) * 60

    @property
    def notice_seconds(self) -> int:
        usual = min(USUAL_WARNING_SECONDS, (self.limit_seconds or 10**9) // 4)
        return self.warning_seconds or usual


def signal_name(text: str) -> str:
    return text.upper().removeprefix("SIG")


def read_profile(path: Path) -> ClusterConfig:
    values = read_values(path.expanduser())
    with errors_about(path):
        return updated(ClusterConfig(), {key: _as_meant(key, value) for key, value in values.items()})


def _as_meant(key: str, value: Any) -> Any:
    """TOML reads `time = 12:00:00` as a time of day, and `account = 1234` as a number."""
    if key in ("partition", "account", "time", "mem", "gpus", "name") and type(value) in (int, datetime.time):
        return str(value)
    if key == "sweep" and isinstance(value, dict):
        raise InputError('Write a sweep as a list: sweep = ["seed=1,2,3", "lr=1e-3,3e-3"].')
    return signal_name(value) if key == "signal" and isinstance(value, str) else value


def _seconds(time: str) -> int:
    text = time.strip().lower()
    if text in ("unlimited", "infinite"):
        return 0
    if re.fullmatch(r"(\d{1,9}[dhms])+", text):
        return sum(int(count) * UNIT_SECONDS[unit] for count, unit in re.findall(r"(\d+)(.)", text))
    if not (match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", text)):
        raise InputError(f"--time is {time!r}; write it as 90 (minutes), 12:00:00, 2-00:00:00 or 12h.")
    counts = [int(count) for count in match[2].split(":")]
    units = "hms" if match[1] or len(counts) == 3 else "ms"
    seconds = sum(count * UNIT_SECONDS[unit] for count, unit in zip(counts, units, strict=False))
    return int(match[1] or 0) * UNIT_SECONDS["d"] + seconds
