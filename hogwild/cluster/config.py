"""The settings of a run on several nodes, and what `hogwild submit` asks of the cluster."""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hogwild.config.run import MAX_NODES
from hogwild.config.values import read_values
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.reading import errors_about
from hogwild_envs.settings import Condition, Section, declared, setting

MOST_CPUS = 65_533
USUAL_WARNING_SECONDS = 120
UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
FORMS = {
    "mem": (r"(?i)\d+[KMGT]?B?", "a whole number with its unit, such as 16G"),
    "gpus": (r"([\w.-]+:)?\d+", "a number, or a type and a number such as a100:2"),
}


@dataclass(frozen=True, kw_only=True)
class SyncConfig(Section):
    """How several nodes merge their progress."""

    section = "sync"
    needs = Condition(lambda settings: (settings["nodes"] or 1) > 1, "several --nodes")

    updates: int = setting(
        4,
        "Optimizer steps on each node between merges, where the network keeps up.",
        ge=1,
        le=10**6,
        resumable=True,
    )
    interface: str | None = setting(
        None,
        "Such as eth0 or ib0. By default, loopback on one machine, or else the one with the host's address.",
        resumable=True,
    )
    timeout_seconds: float = setting(
        60.0, "A node that does not answer for this long is lost.", ge=1, le=86_400, resumable=True
    )


@dataclass(frozen=True, kw_only=True)
class ClusterConfig(Section):
    """Queue `hogwild train` or `hogwild eval` with Slurm: hogwild submit FLAGS -- train|eval ITS_FLAGS.

    --profile FILE reads these settings from TOML. Flags override it, or add to its lists.
    """

    partition: str | None = setting(None, "Slurm's partition.")
    account: str | None = setting(None, "The account to charge.")
    time: str | None = setting(
        None,
        "The limit of each start, as 90 (minutes), 12:00:00, 2-00:00:00 or 12h. Training goes on after it.",
    )
    cpus: int | None = setting(
        None,
        "Cores on each node, and so the number of workers; by default, what Slurm gives, which is often 1.",
        ge=1,
        le=MOST_CPUS,
    )
    mem: str | None = setting(None, "Memory on each node, such as 16G.")
    gpus: str | None = setting(None, "GPUs on each node, as 1 or a100:2.")
    nodes: int | None = setting(None, "Nodes that train together.", ge=1, le=MAX_NODES)
    name: str | None = setting(None, "The job's name; by default, the run folder's.")
    setup: tuple[str, ...] = setting(
        (), 'A shell line to run first, such as "module load gcc". Repeat the flag for more.'
    )
    sbatch: tuple[str, ...] = setting(
        (), "Another option of sbatch, such as qos=high. Repeat the flag for more."
    )
    python: str | None = setting(None, "The interpreter on the nodes; by default, this one.")
    signal: Literal["USR1", "USR2", "INT", "TERM"] = setting(
        "USR1", "The warning on which a job saves and requeues."
    )
    warning_seconds: int | None = setting(
        None,
        "How long before the time limit it comes; by default 120, or a quarter of a short limit.",
        ge=1,
        le=65_535,
    )
    stage_scenes: bool = setting(False, "Copy the training scenes to each node's own disk.")
    sweep: tuple[str, ...] = setting(
        (), "NAME=A,B,C makes a run for each value. Repeat the flag for every combination."
    )
    parallel: int | None = setting(
        None,
        "The most runs of a sweep at once; with --local, by default as many as --cpus allows.",
        ge=1,
        le=MOST_CPUS,
    )
    with_eval: bool = setting(False, "Add a job for each run that scores its checkpoints as they come.")
    eval_cpus: int = setting(1, "Cores of that job.", ge=1, le=MOST_CPUS)
    local: bool = setting(False, "Run on this machine, with no Slurm, and wait for the end.")
    dry_run: bool = setting(False, "Print the job's script, and queue nothing.")
    check: bool = setting(
        True, "Open the scenes and checkpoints first. Turn it off for what exists only on the nodes."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (pattern, form) in FORMS.items():
            if (value := vars(self)[name]) is not None and not re.fullmatch(pattern, value):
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
    values = {key.replace("-", "_"): value for key, value in read_values(path.expanduser()).items()}
    with errors_about(path):
        known = declared(ClusterConfig)
        for name in values.keys() - known:
            raise InputError(f"There is no setting {name!r}. {suggest(name, known)}")
        return ClusterConfig(**{name: _as_meant(name, value) for name, value in values.items()})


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
