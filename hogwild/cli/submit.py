"""`hogwild submit`. Only the checks of a job's files import torch, and they do so themselves."""

import dataclasses
import logging
import shlex
import sys
from collections.abc import Mapping, Sequence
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
from hogwild.cluster.sweep import sweep_points, swept_name
from hogwild.config.request import Request
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.processes.machine import usable_cores
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.reading import errors_about
from hogwild_envs.settings import Field, declared

log = logging.getLogger("hogwild")

REPEATED = ("setup", "sbatch", "sweep")
COMMANDS = ("train", "eval")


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
        with redirect_stdout(sys.stderr):  # an environment's banner must not get into a printed script
            _check_files(submission)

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
    sweep = sweep_points(cluster.sweep, _sweepable(command, flags, cluster.sweep))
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
        PlannedJob(folder=root / point.name, flags=point.flags, config=_read(command, [*flags, *point.flags]))
        for point in sweep
    ]
    watched = "--watch" in (*flags, *sweep[0].flags)
    return Submission(
        command=command, flags=tuple(flags), root=root, members=members, nodes=nodes, watched=watched
    )


def _sweepable(command: str, flags: list[str], sweeps: Sequence[str]) -> Mapping[str, Field]:
    """A user's code is imported only if a sweep needs its settings: it may exist on the nodes alone."""
    if command == "eval":
        return eval_command.fields()
    fields, words = TrainConfig.fields(), split_flags(flags)
    if all(swept_name(sweep) in fields for sweep in sweeps):
        return fields
    return {**fields, **train_command.own_fields(words, train_command.read_file_and_mode(words))}


def _read(command: str, flags: Sequence[str]) -> TrainConfig | EvalConfig:
    words = split_flags(flags)
    if command == "eval":
        return eval_command.read_eval_flags(words)[1]
    request = train_command.read_file_and_mode(words)
    if request.config.mode == "eval":
        raise InputError("To submit --mode eval, write `-- eval` in place of `-- train`.")
    return train_command.read_request(words, request).config


def _share_of_this_machine(cluster: ClusterConfig, config: TrainConfig | EvalConfig, nodes: int) -> list[str]:
    """With no allocation to follow, the flags that keep each job to its cores."""
    if cluster.cpus is None and cluster.parallel is None:
        return []
    cpus = str(cluster.cpus or max(1, usable_cores() // ((cluster.parallel or 1) * nodes)))
    flags = ["--num-processes", cpus] if config.num_processes is None else []
    return flags + (
        ["--max-active", cpus] if isinstance(config, TrainConfig) and not config.max_active else []
    )


def _check_files(submission: Submission) -> None:
    """Prepare each job as it will prepare itself. New runs that differ only in seed or rate count as one."""
    seen = []
    for member in submission.members:
        config, folder = member.config, RunFolder(member.folder)
        settings = config.values | {"seed": None, "lr": None}
        if settings in seen and not folder.checkpoints.exists():
            continue
        seen.append(settings)
        with errors_about(member.folder.name if submission.is_sweep else f"hogwild {submission.command}"):
            if isinstance(config, TrainConfig):
                _check_training(_request(submission, member), folder)
            elif not submission.watched:
                _check_evaluation(config, trust_code="--trust-code" in submission.flags)


def _request(submission: Submission, member: PlannedJob) -> Request:
    words = split_flags([*submission.flags, *member.flags])
    return train_command.read_request(words, train_command.read_file_and_mode(words))


def _check_training(request: Request, folder: RunFolder) -> None:
    from hogwild.cluster.staging import scenes_to_stage
    from hogwild.training.preparation import prepare, with_absolute_paths

    # A login node may have no GPU, and one episode shows that episodes can be drawn.
    changes = {"run_dir": folder.path, "device": "cpu"}
    request = with_absolute_paths(
        request.overridden(changes if folder.checkpoints.exists() else changes | {"eval_episodes": 1})
    )
    folder.check_overwrites()
    config = prepare(request, folder if folder.path.is_dir() else None).config
    if config.stage_scenes and config.scenes:
        scenes_to_stage(config.scenes)


def _check_evaluation(config: EvalConfig, *, trust_code: bool) -> None:
    from hogwild.evaluation.api import prepare_evaluation

    prepare_evaluation(
        config if isinstance(config.episodes, Path) else dataclasses.replace(config, episodes=1),
        trust_code=trust_code,
    )
