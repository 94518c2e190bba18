"""Call Slurm's own commands: sbatch, squeue and scontrol."""

import itertools
import logging
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from hogwild.errors import RunError
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

Answer = TypeVar("Answer")

ANSWER_SECONDS = 120
RETRY_PAUSES_SECONDS = (1, 3, 10, 30)
# Of Slurm's variables, these say how to reach it. The rest describe a job, which a new one must not inherit.
CONNECTION_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"}
    | {"OUT_OF_MEMORY"}
)
# Slurm may accept a job that it can never start, and says so only in these words.
NEVER_STARTS = {
    "PartitionConfig": "the partition has no such nodes; compare --cpus and --mem with `sinfo -Nl`",
    "PartitionNodeLimit": "the partition does not give so many nodes; lower --nodes",
    "PartitionTimeLimit": "the partition does not give so much time; lower --time",
}


@dataclass(frozen=True, kw_only=True)
class JobState:
    name: str
    state: str
    reason: str
    preempted: bool
    restarts: int

    @property
    def timed_out(self) -> bool:
        return self.state == "TIMEOUT" or self.reason == "TimeLimit"


def require_sbatch() -> None:
    if shutil.which("sbatch") is None:
        raise InputError(
            "There is no sbatch here. Submit from a login node, or add --local to run on this machine."
        )


def own_job_id() -> str:
    """An array's last member has the whole array's id for its own, so members go by both numbers."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def submit(script: str, options: list[str] | None = None, arguments: list[str] | None = None) -> str:
    """Returns the job's id. `options` override the script's, and `arguments` are passed to it."""
    options = [*_directives_of(script), *(options or [])]
    command = ["sbatch", "--parsable", *options, "/dev/stdin", *(arguments or [])]
    answer = _call(command, os.fsencode(script))
    if answer.returncode:
        raise InputError(f"Slurm refused the job. Check the cluster flags.\n{_stderr(answer)}")
    if answer.stderr:
        log.info("%s", _stderr(answer))
    return answer.stdout.decode().split()[-1].partition(";")[0]


def _directives_of(script: str) -> list[str]:
    """A site's SBATCH_* variables override a script's directives, but not the command line."""
    head = itertools.takewhile(lambda line: line.startswith("#"), script.split("\n"))
    return [word for line in head if line.startswith("#SBATCH ") for word in shlex.split(line)[1:]]


def job_state(job: str) -> JobState | None:
    """None if Slurm has forgotten the job. Raises RunError if it does not answer."""
    fields = "State:|,Reason:|,PreemptTime:|,RestartCnt:|,Name:|"
    answer = _call(["squeue", "--noheader", "--array", "--states=all", f"--jobs={job}", f"--Format={fields}"])
    if answer.returncode and "Invalid job id" not in _stderr(answer):
        raise RunError(f"Slurm did not say how job {job} is doing: {_stderr(answer)}")
    if not (line := _first_row(answer)):
        return None
    state, reason, preempted_at, restarts, name = line.removesuffix("|").split("|", 4)
    preempted = preempted_at not in ("N/A", "None", "Unknown", "")
    return JobState(name=name, state=state, reason=reason, preempted=preempted, restarts=int(restarts))


def was_cancelled_in_grace(job: str) -> bool:
    """Whether a preempted job was ended before its grace time was up, which only `scancel` does.

    Until its script has exited, Slurm shows it as COMPLETING either way. In doubt, this says no.
    """
    fields = "--Format=PreemptTime:|,EndTime:|,TimeLeft:|,Partition:|"
    times = _call(["squeue", "--noheader", "--states=COMPLETING", f"--jobs={job}", fields])
    if not (found := re.match(r"(\d+)\|(\d+)\|([^|]*)\|([^|]+)\|", _first_row(times))):
        return False
    preempted_at, ended_at, time_left, partition = found.groups()
    grace = re.search(rb"\bGraceTime=(\d+)", _call(["scontrol", "show", "partition", partition]).stdout)
    lasted = int(ended_at) - int(preempted_at)
    return grace is not None and 0 < lasted < int(grace[1]) and time_left not in ("0:00", "INVALID")


def with_retries(ask: Callable[[str], Answer], job: str) -> Answer:
    """A busy controller drops requests, and a job that gave up at the first would never resume."""
    for pause in RETRY_PAUSES_SECONDS:
        try:
            return ask(job)
        except RunError as error:
            log.warning("%s; trying again", error)
            time.sleep(pause)
    return ask(job)


def requeue(job: str) -> None:
    if (answer := _call(["scontrol", "requeue", job])).returncode:
        raise RunError(f"Job {job} could not be requeued (submitting it again resumes it): {_stderr(answer)}")


def _call(command: list[str], content: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """In a session of its own, where signals to our process group do not reach it."""
    dropped = ("SQUEUE_", "SLURM_", "SRUN_CPUS_PER_TASK") if "SLURM_JOB_ID" in os.environ else ("SQUEUE_",)
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in CONNECTION_VARIABLES or not name.startswith(dropped)
    }
    if clusters := variables.get("SBATCH_CLUSTERS"):
        variables["SLURM_CLUSTERS"] = clusters  # or squeue would look for the job on this one
    if command[0] == "squeue":
        variables["SLURM_TIME_FORMAT"] = "%s"
    try:
        return subprocess.run(
            command,
            input=content,
            capture_output=True,
            env=variables,
            timeout=ANSWER_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"{command[0]} gave no answer: {error}") from None


def _first_row(answer: subprocess.CompletedProcess[bytes]) -> str:
    """Under $SLURM_CLUSTERS, a line with the cluster's name may come before it."""
    return next((line for line in os.fsdecode(answer.stdout).split("\n") if "|" in line), "")


def _stderr(answer: subprocess.CompletedProcess[bytes]) -> str:
    return answer.stderr.decode(errors="replace").strip()
