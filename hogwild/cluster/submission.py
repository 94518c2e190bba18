"""The jobs that `hogwild submit` is asked for, their shell script, and how they are started.

In the script, only the `--setup` lines are code; everything else that the user wrote is quoted.
"""

import logging
import os
import re
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hogwild.cluster import launch, slurm
from hogwild.cluster.config import ClusterConfig
from hogwild.cluster.job_record import EVAL_JOB, MAIN_JOB, JobRecord, read_job_record
from hogwild.cluster.launch import scratch_folder
from hogwild.config.request import modules_of
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.errors import Interrupted, RunError
from hogwild.runs.claim import is_claimed, this_process
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

FOLLOW = "follow"  # the argument that makes the script a run's eval-only job
# Options of sbatch that the job depends on, and the flags that set them.
RESERVED_OPTIONS = {
    **dict.fromkeys(("array", "a"), "--sweep"),
    **dict.fromkeys(("nodes", "N", "ntasks", "n", "ntasks-per-node"), "--nodes"),
    **dict.fromkeys(("cpus-per-task", "c"), "--cpus"),
    **dict.fromkeys(("time", "t"), "--time"),
    **dict.fromkeys(("job-name", "J"), "--name"),
    **dict.fromkeys(("clusters", "cluster", "M"), "$SLURM_CLUSTERS, which squeue follows too"),
    "signal": "--signal",
    "wrap": "--setup",
}

log = logging.getLogger("hogwild")


@dataclass(frozen=True, kw_only=True)
class PlannedJob:
    """One job. Its folder is the run's, or for `eval` holds only the job's own files."""

    folder: Path
    flags: tuple[str, ...]  # those that differ between the members of a sweep
    config: TrainConfig | EvalConfig


@dataclass(frozen=True, kw_only=True)
class Submission:
    command: str
    flags: tuple[str, ...]
    root: Path  # the only member's folder, or the one around a sweep's
    members: list[PlannedJob]
    nodes: int
    watched: bool  # an evaluation with --watch

    @property
    def is_sweep(self) -> bool:
        return self.members[0].folder != self.root

    @property
    def resumes(self) -> bool:
        return self.command == "train" or self.watched


def check_folders_are_free(submission: Submission) -> None:
    if submission.is_sweep and RunFolder(submission.root).config.exists():
        raise InputError(f"{submission.root} holds a single run. Give the sweep a --run-dir of its own.")
    for member in submission.members:
        nearest = next(path for path in (member.folder, *member.folder.parents) if os.path.exists(path))  # noqa: PTH110
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to the run folder {member.folder}. Choose another --run-dir.")
        record, holder = read_job_record(member.folder), None
        with suppress(RunError):  # Slurm is out of reach; a second run would still be refused at its start
            if record and record.is_active():
                holder = f"job {record.job}" if record.job else "another `hogwild submit --local`"
        if holder or is_claimed(RunFolder(member.folder)):
            raise InputError(
                f"{member.folder} is in use by {holder or 'another run'}. Stop that, or choose another "
                "--run-dir."
            )


def job_script(cluster: ClusterConfig, submission: Submission) -> str:
    lines = ["#!/bin/bash", *([] if cluster.local else _directives(cluster, submission)), "", "set -e"]
    if not cluster.local and cluster.signal != "TERM":
        lines.append(f"trap '' {cluster.signal}  # until hogwild is there to hear it")
    lines += [f"cd {shlex.quote(str(Path.cwd()))}", *_folder_lines(submission), 'mkdir -p "$folder"']
    if cluster.with_eval:
        lines.append(f"if [[ ${{1:-}} == {FOLLOW} ]]; then stem={EVAL_JOB}; else stem={MAIN_JOB}; fi")
        lines.append("set --  # or a sourced script, such as conda's activate, takes it for its own argument")
    lines.append(f'exec >>"$folder/{"$stem" if cluster.with_eval else MAIN_JOB}.log" 2>&1')
    if cluster.setup:
        lines += ["", *cluster.setup]

    options = ["--local"] if cluster.local else ["--signal", cluster.signal]
    words = shlex.join([cluster.python or sys.executable, "-P", "-m", "hogwild.cluster.job", *options])
    job = f'exec {words} --folder "$folder"'
    if cluster.with_eval:
        extra = f" --num-processes {cluster.eval_cpus}" if cluster.local else ""
        configs = [member.config for member in submission.members if isinstance(member.config, TrainConfig)]
        if "--trust-code" in submission.flags or any(modules_of(config.values) for config in configs):
            extra += " --trust-code"  # as training does
        backends = [member.config.backend for member in submission.members]
        backend: str = backends[0]
        if len(set(backends)) > 1:
            lines += ["", f"backends=({' '.join(backends)})"]
            backend = '"${backends[SLURM_ARRAY_TASK_ID]}"'
        lines += [
            "",
            f"# As the eval-only job: sbatch --nodes=1 --dependency=after:JOB_ID THIS_FILE {FOLLOW}",
            f"if [[ $stem == {EVAL_JOB} ]]; then",
            f'    {job} --follow -- eval --watch "$folder" --backend {backend}{extra}',
            "fi",
        ]
    command = [shlex.join([submission.command, *submission.flags])]
    if submission.is_sweep:
        command.append('"${varied[@]}"')
    if submission.command == "train":
        command.append('--run-dir "$folder"')
    return "\n".join([*lines, "", f"{job} -- \\", f"    {' '.join(command)}", ""])


def _job_name(cluster: ClusterConfig, submission: Submission) -> str:
    return cluster.name or re.sub(r"[\x00-\x1f]", " ", submission.root.name) or "hogwild"


def _folder_lines(submission: Submission) -> Iterator[str]:
    if not submission.is_sweep:
        yield f"folder={shlex.quote(str(submission.root))}"
        return
    yield "case $SLURM_ARRAY_TASK_ID in"
    for index, member in enumerate(submission.members):
        yield f"    {index}) folder={shlex.quote(str(member.folder))} varied=({shlex.join(member.flags)}) ;;"
    yield "esac"


def _directives(cluster: ClusterConfig, submission: Submission) -> Iterator[str]:
    throttle = f"%{cluster.parallel}" if cluster.parallel else ""
    limit = cluster.limit_seconds
    settings = {
        "job-name": _job_name(cluster, submission),
        "partition": cluster.partition or None,
        "account": cluster.account or None,
        "time": None if limit is None else f"{limit // 3600}:{limit // 60 % 60:02}:00",
        "nodes": submission.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": cluster.cpus,
        "mem": cluster.mem and cluster.mem.upper().removesuffix("B"),
        "gres": f"gpu:{cluster.gpus}" if cluster.gpus not in (None, "0") else None,
        "array": f"0-{len(submission.members) - 1}{throttle}" if submission.is_sweep else None,
        "signal": f"B:{cluster.signal}@{cluster.notice_seconds}" if submission.resumes else None,
        "output": _slurm_log_path(cluster, submission),
        "open-mode": "append",
    }
    yield from (_directive(name, str(value)) for name, value in settings.items() if value is not None)
    yield "#SBATCH --requeue"
    yield from map(_extra_directive, cluster.sbatch)


def _slurm_log_path(cluster: ClusterConfig, submission: Submission) -> str | None:
    """None leaves it in the working folder: Slurm makes no folders, and treats a backslash specially."""
    root = str(submission.root)
    if (cluster.dry_run and not submission.root.is_dir()) or re.search(r"[\\\x00-\x1f]", root):
        return None
    shared = submission.is_sweep or cluster.with_eval
    return f"{root.replace('%', '%%')}/{'.slurm-%j' if shared else MAIN_JOB}.log"


def _extra_directive(option: str) -> str:
    match = re.fullmatch(r"-{0,2}([A-Za-z][\w-]*)(?:(?:=|\s+)(.*))?", option.strip(), re.DOTALL)
    quoted = match and re.fullmatch(r"""(['"])(.*)\1""", match[2] or "", re.DOTALL)
    if not match or (not quoted and re.search(r"(^|\s)--\w", match[2] or "")):
        raise InputError(
            f"--sbatch {option!r} is not one option of sbatch. Write each like --sbatch qos=high."
        )
    if match[1] in RESERVED_OPTIONS:
        raise InputError(f"--sbatch {option!r} would upset the job. Use {RESERVED_OPTIONS[match[1]]}.")
    return _directive(match[1], quoted[2] if quoted else match[2])


def _directive(name: str, value: str | None) -> str:
    option, joint = (f"-{name}", " ") if len(name) == 1 else (f"--{name}", "=")
    if value is None:
        return f"#SBATCH {option}"
    if re.search(r"[\x00-\x1f]", value):
        raise InputError(f"Slurm's {option} cannot hold a line break or control character, as in {value!r}.")
    if not re.fullmatch(r"[\w@%+=:,./-]+", value):  # sbatch has quoting rules of its own
        value = '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    return f"#SBATCH {option}{joint}{value}"


def queue_with_slurm(cluster: ClusterConfig, submission: Submission, script: str) -> Iterator[str]:
    """Yields a line for the user about each job."""
    is_new = RunFolder(submission.root).create()  # first, as Slurm's log goes there
    try:
        array = slurm.submit(script)
    except InputError:
        if is_new:
            submission.root.rmdir()
        raise
    name = _job_name(cluster, submission)
    jobs = [f"{array}_{index}" if submission.is_sweep else array for index in range(len(submission.members))]
    for job, member in zip(jobs, submission.members, strict=True):
        _write_first_record(JobRecord(job=job, name=name), member.folder, MAIN_JOB)
        yield f"Submitted job {job} for {member.folder}"
    for index, (job, member) in enumerate(zip(jobs, submission.members, strict=True)):
        if cluster.with_eval:
            eval_job = slurm.submit(script, _eval_job_options(cluster, submission, job, index), [FOLLOW])
            eval_job += f"_{index}" if submission.is_sweep else ""
            _write_first_record(JobRecord(job=eval_job, name=f"{name}-eval"), member.folder, EVAL_JOB)
            yield f"Submitted job {eval_job} to follow job {job}"


def _eval_job_options(cluster: ClusterConfig, submission: Submission, job: str, index: int) -> list[str]:
    """The options of sbatch that turn the script into the eval-only job of the member that is `job`."""
    options = ["--nodes=1", f"--cpus-per-task={cluster.eval_cpus}", f"--dependency=after:{job}"]
    options.append(f"--job-name={_job_name(cluster, submission)}-eval")
    if submission.is_sweep:
        options.append(f"--array={index}")
    if cluster.gpus and submission.members[index].config.backend != "habitat":
        options.append("--gres=none")
    return options


def run_locally(cluster: ClusterConfig, submission: Submission, script: str, *, at_once: int) -> None:
    """Raises after the last has ended if any failed. A signal makes them save, and starts no more."""
    for member in submission.members:
        _write_first_record(JobRecord(process=this_process()), member.folder, MAIN_JOB)
    waiting = deque(enumerate(submission.members))
    running: dict[Path, list[subprocess.Popen]] = {}
    failed: list[Path] = []

    def start(index: int, member: PlannedJob) -> None:
        log.info("Started %s", member.folder)
        variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(index)}
        running[member.folder] = [
            subprocess.Popen(["bash", file, *arguments], env=variables, stdin=subprocess.DEVNULL)
            for arguments in ([[], [FOLLOW]] if cluster.with_eval else [[]])
        ]

    def advance() -> bool:
        for folder, jobs in list(running.items()):
            if jobs[0].poll() is not None and _is_unstarted(folder):  # a set-up line has failed
                JobRecord(started=True, exit_status=launch.exit_status(jobs[0])).write(folder, MAIN_JOB)
            if all(job.poll() is not None for job in jobs):
                del running[folder]
                bad = [stem for stem, job in zip((MAIN_JOB, EVAL_JOB), jobs, strict=False) if job.returncode]
                failed.extend(folder / f"{stem}.log" for stem in bad[:1])
                log.info("%s %s", "Stopped" if received else "Failed:" if bad else "Finished", folder)
        while waiting and len(running) < at_once and not received:
            start(*waiting.popleft())
        return not running

    def relay(number: int) -> None:
        launch.signal_all([job for jobs in running.values() for job in jobs], number)

    with launch.recording_signals() as received, scratch_folder() as scratch:
        file = scratch / "job.sh"
        file.write_bytes(os.fsencode(script))
        launch.relay_signals_until(advance, received, relay)
    if received:
        raise Interrupted(received[0])
    if failed:
        logs = "".join(f"\n  {path}" for path in failed)
        raise RunError(f"{len(failed)} of {len(submission.members)} failed. The causes are in:{logs}")


def _write_first_record(record: JobRecord, folder: Path, stem: str) -> None:
    RunFolder(folder).create()
    own = read_job_record(folder, stem)
    if not (own and record.job and (own.job, own.name) == (record.job, record.name)):  # it has begun already
        record.write(folder, stem)


def _is_unstarted(folder: Path) -> bool:
    record = read_job_record(folder)
    return record is not None and not record.started
