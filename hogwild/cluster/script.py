"""A job's shell script. Only the set-up lines are code; all else that the user wrote is quoted."""

import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from hogwild.cluster.submission import Submission
from hogwild.cluster.ticket import FOLLOWER, MAIN
from hogwild.config.cluster import ClusterConfig
from hogwild.config.request import Request
from hogwild.config.schema import TrainConfig
from hogwild_envs.errors import InputError

FOLLOW = "follow"  # the argument that makes the script a run's eval-only job
# Options of sbatch that the job depends on, and the flags that set them.
TAKEN = {
    **dict.fromkeys(("array", "a"), "--sweep"),
    **dict.fromkeys(("nodes", "N", "ntasks", "n", "ntasks-per-node"), "--nodes"),
    **dict.fromkeys(("cpus-per-task", "c"), "--cpus"),
    **dict.fromkeys(("time", "t"), "--time"),
    **dict.fromkeys(("job-name", "J"), "--name"),
    **dict.fromkeys(("clusters", "cluster", "M"), "$SLURM_CLUSTERS, which squeue follows too"),
    "signal": "--signal",
    "wrap": "--setup",
}


def job_name(cluster: ClusterConfig, submission: Submission) -> str:
    return cluster.name or re.sub(r"[\x00-\x1f]", " ", submission.root.name) or "hogwild"


def job_script(cluster: ClusterConfig, submission: Submission) -> str:
    lines = ["#!/bin/bash", *([] if cluster.local else _directives(cluster, submission)), "", "set -e"]
    if not cluster.local and cluster.signal != "TERM":
        lines.append(f"trap '' {cluster.signal}  # until hogwild is there to hear it")
    lines += [f"cd {shlex.quote(str(Path.cwd()))}", *_choice_of_folder(submission), 'mkdir -p "$folder"']
    if cluster.with_eval:
        lines.append(f"if [[ ${{1:-}} == {FOLLOW} ]]; then stem={FOLLOWER}; else stem={MAIN}; fi")
        lines.append("set --  # or a sourced script, such as conda's activate, takes it for its own argument")
    lines.append(f'exec >>"$folder/{"$stem" if cluster.with_eval else MAIN}.log" 2>&1')
    if cluster.setup:
        lines += ["", *cluster.setup]

    options = ["--local"] if cluster.local else ["--signal", cluster.signal]
    words = shlex.join([cluster.python or sys.executable, "-P", "-m", "hogwild.cluster.job", *options])
    job = f'exec {words} --folder "$folder"'
    if cluster.with_eval:
        extra = f" --num-processes {cluster.eval_cpus}" if cluster.local else ""
        configs = [member.config for member in submission.members if isinstance(member.config, TrainConfig)]
        if "--trust-code" in submission.flags or any(Request(config).modules for config in configs):
            extra += " --trust-code"  # as training does
        backends = [member.config.backend for member in submission.members]
        backend: str = backends[0]
        if len(set(backends)) > 1:
            lines += ["", f"backends=({' '.join(backends)})"]
            backend = '"${backends[SLURM_ARRAY_TASK_ID]}"'
        lines += [
            "",
            f"# As the eval-only job: sbatch --nodes=1 --dependency=after:JOB_ID THIS_FILE {FOLLOW}",
            f"if [[ $stem == {FOLLOWER} ]]; then",
            f'    {job} --follow -- eval --watch "$folder" --backend {backend}{extra}',
            "fi",
        ]
    command = [shlex.join([submission.command, *submission.flags])]
    if submission.is_sweep:
        command.append('"${varied[@]}"')
    if submission.command == "train":
        command.append('--run-dir "$folder"')
    return "\n".join([*lines, "", f"{job} -- \\", f"    {' '.join(command)}", ""])


def follower_options(cluster: ClusterConfig, submission: Submission, job: str, index: int) -> list[str]:
    """What turns the script into the eval-only job of the member that is `job`."""
    options = ["--nodes=1", f"--cpus-per-task={cluster.eval_cpus}", f"--dependency=after:{job}"]
    options.append(f"--job-name={job_name(cluster, submission)}-eval")
    if submission.is_sweep:
        options.append(f"--array={index}")
    if cluster.gpus and submission.members[index].config.backend != "habitat":
        options.append("--gres=none")
    return options


def _choice_of_folder(submission: Submission) -> Iterator[str]:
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
        "job-name": job_name(cluster, submission),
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
        "output": _slurms_own_log(cluster, submission),
        "open-mode": "append",
    }
    yield from (_directive(name, str(value)) for name, value in settings.items() if value is not None)
    yield "#SBATCH --requeue"
    yield from map(_extra_directive, cluster.sbatch)


def _slurms_own_log(cluster: ClusterConfig, submission: Submission) -> str | None:
    """None leaves it in the working folder: Slurm makes no folders, and reads a backslash as an order."""
    root = str(submission.root)
    if (cluster.dry_run and not submission.root.is_dir()) or re.search(r"[\\\x00-\x1f]", root):
        return None
    shared = submission.is_sweep or cluster.with_eval
    return f"{root.replace('%', '%%')}/{'.slurm-%j' if shared else MAIN}.log"


def _extra_directive(option: str) -> str:
    match = re.fullmatch(r"-{0,2}([A-Za-z][\w-]*)(?:(?:=|\s+)(.*))?", option.strip(), re.DOTALL)
    quoted = match and re.fullmatch(r"""(['"])(.*)\1""", match[2] or "", re.DOTALL)
    if not match or (not quoted and re.search(r"(^|\s)--\w", match[2] or "")):
        raise InputError(
            f"--sbatch {option!r} is not one option of sbatch. Write each like --sbatch qos=high."
        )
    if match[1] in TAKEN:
        raise InputError(f"--sbatch {option!r} would upset the job. Use {TAKEN[match[1]]}.")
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
