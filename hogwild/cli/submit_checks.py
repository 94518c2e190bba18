"""Before a job is queued, prepare it here as it will prepare itself."""

import dataclasses
from pathlib import Path

from hogwild.cli import train as train_command
from hogwild.cli.flags import split_flags
from hogwild.cluster.staging import scenes_to_stage
from hogwild.cluster.submission import PlannedJob, Submission
from hogwild.config.request import Request
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.evaluation.api import prepare_evaluation
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import absolute, prepare
from hogwild_envs.reading import errors_about


def check_files(submission: Submission) -> None:
    """New runs that differ only in seed or rate count as one."""
    seen = []
    for member in submission.members:
        config, folder = member.config, RunFolder(member.folder)
        essence = config.values | {"seed": None, "lr": None}
        if essence in seen and not folder.checkpoints.exists():
            continue
        seen.append(essence)
        with errors_about(member.folder.name if submission.is_sweep else f"hogwild {submission.command}"):
            if isinstance(config, TrainConfig):
                _check_training(_request(submission, member), folder)
            elif not submission.watched:
                _check_evaluation(config, trust_code="--trust-code" in submission.flags)


def _request(submission: Submission, member: PlannedJob) -> Request:
    words = split_flags([*submission.flags, *member.flags])
    return train_command.read_flags(words, train_command.read_file_and_mode(words))


def _check_training(request: Request, folder: RunFolder) -> None:
    # A login node may have no GPU, and one episode shows that episodes can be drawn.
    changes = {"run_dir": folder.path, "device": "cpu"}
    request = absolute(
        request.overridden(changes if folder.checkpoints.exists() else changes | {"eval_episodes": 1})
    )
    folder.check_overwrites()
    scenes_to_stage(prepare(request, folder if folder.path.is_dir() else None).config)


def _check_evaluation(config: EvalConfig, *, trust_code: bool) -> None:
    prepare_evaluation(
        config if isinstance(config.episodes, Path) else dataclasses.replace(config, episodes=1),
        trust_code=trust_code,
    )
