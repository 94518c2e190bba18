"""`hogwild submit`."""

import logging
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from hogwild.cli import eval as eval_command
from hogwild.cli import train as train_command
from hogwild.cli.flags import parse_values, split_flags, take
from hogwild.cli.original_flags import translated
from hogwild.cluster import slurm
from hogwild.cluster.config import ClusterConfig, read_profile, signal_name
from hogwild.cluster.submission import (
    PlannedJob,
    Submission,
    check_folders_are_free,
    job_script,
    queue_with_slurm,
    run_locally,
)
from hogwild.cluster.sweep import variants
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.processes.machine import usable_cores
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import declared

log = logging.getLogger("hogwild")

REPEATED = ("setup", "sbatch", "sweep")
COMMANDS = {"train": TrainConfig.fields, "eval": eval_command.fields}


def main(arguments: list[str]) -> None:
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    command, *flags = arguments[cut + 1 :] or [""]
    if command not in COMMANDS and not {"-h", "--help"} & set(arguments[:cut]):
        raise InputError("Say what to run after a --, as in: hogwild submit --cpus 16 -- train --steps 1000M")
    cluster = _read_cluster_flags(arguments[:cut])
    submission = _plan(cluster, command, split_flags(translated(flags) if command == "train" else flags))
    script = job_script(cluster, submission)
    if not cluster.dry_run:
        if not cluster.local:
            slurm.require_sbatch()
        check_folders_are_free(submission)
    if cluster.check:
        from hogwild.cli.submit_checks import check_files  # which imports torch

        with redirect_stdout(sys.stderr):  # an environment's banner must not get into a printed script
            check_files(submission)

    if cluster.dry_run:
        print(script, end="")
        return
    folder = shlex.quote(str(submission.root))
    if cluster.local:
        print(f"Running in {submission.root}; `hogwild status {folder}` shows how it goes", flush=True)
        cores = usable_cores()
        at_once = cluster.parallel or max(1, cores // ((cluster.cpus or cores) * submission.nodes))
        run_locally(cluster, submission, script, at_once=at_once)
    else:
        for line in queue_with_slurm(cluster, submission, script):
            print(line, flush=True)
        log.info("To see how it goes: hogwild status %s", folder)
    if submission.is_sweep and command == "train":
        log.info("To compare the runs: hogwild report %s/*", folder)


def _read_cluster_flags(arguments: list[str]) -> ClusterConfig:
    """The repeated flags are taken out first, as their values may themselves look like flags."""
    listed: dict[str, list[str]] = {name: [] for name in REPEATED}
    rest, remaining = [], iter(arguments)
    for word in remaining:
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or name not in listed:
            rest.append(word)
        elif value := value if equals else next(remaining, ""):
            listed[name].append(value)
        else:
            raise InputError(f"--{name} needs a value.")
    words = split_flags(rest)
    profile = take(words, "--profile")
    if warning := take(words, "--signal"):
        words += ["--signal", signal_name(warning)]
    given = parse_values(
        declared(ClusterConfig).values(), words, "hogwild submit", ClusterConfig.__doc__ or ""
    )
    cluster = (read_profile(Path(profile)) if profile else ClusterConfig()).changed(**given)
    return cluster.changed(**{name: (*cluster.values[name], *values) for name, values in listed.items()})


def _plan(cluster: ClusterConfig, command: str, flags: list[str]) -> Submission:
    sweep = variants(cluster.sweep, COMMANDS[command]())
    first = _read(command, [*flags, *sweep[0].flags])
    if isinstance(first, TrainConfig):
        take(flags, "--run-dir")
        nodes = cluster.nodes or first.nodes or 1
        root = absolute_path(first.run_dir) if first.run_dir else RunFolder.unused(first.task).path
        flags += ["--nodes", str(nodes)] if nodes > 1 or first.nodes else []
        flags += ["--stage-scenes"] if cluster.stage_scenes else []
    else:
        if cluster.with_eval or cluster.stage_scenes or (cluster.nodes or 1) > 1:
            raise InputError("--with-eval, --stage-scenes and --nodes are for `train`; leave them out.")
        nodes, root = 1, RunFolder.unused("eval").path
    if cluster.local:
        flags += _share_of_this_machine(cluster, first, nodes)
    members = [
        PlannedJob(
            folder=root / variant.name, flags=variant.flags, config=_read(command, [*flags, *variant.flags])
        )
        for variant in sweep
    ]
    watched = "--watch" in (*flags, *sweep[0].flags)
    return Submission(
        command=command, flags=tuple(flags), root=root, members=members, nodes=nodes, watched=watched
    )


def _read(command: str, flags: Sequence[str]) -> TrainConfig | EvalConfig:
    words = split_flags(flags)
    if command == "eval":
        return eval_command.read_flags(words)[1]
    request = train_command.read_file_and_mode(words)
    if request.config.mode == "eval":
        raise InputError("To submit --mode eval, write `-- eval` in place of `-- train`.")
    return train_command.read_flags(words, request).config


def _share_of_this_machine(cluster: ClusterConfig, config: TrainConfig | EvalConfig, nodes: int) -> list[str]:
    """With no allocation to follow, the flags that keep each job to its cores."""
    if cluster.cpus is None and cluster.parallel is None:
        return []
    cpus = str(cluster.cpus or max(1, usable_cores() // ((cluster.parallel or 1) * nodes)))
    flags = ["--num-processes", cpus] if config.num_processes is None else []
    return flags + (
        ["--max-active", cpus] if isinstance(config, TrainConfig) and not config.max_active else []
    )
