"""Before a job is queued, prepare it here as it will prepare itself."""

import dataclasses
from pathlib import Path

from hogwild.cluster.staging import scenes_to_stage
from hogwild.cluster.submission import Submission
from hogwild.config.schema import EvalConfig, TrainConfig
from hogwild.config.typed import plain
from hogwild.evaluation.api import prepare_evaluation
from hogwild.runs.folder import RunFolder
from hogwild.training.preparation import absolute, prepare
from hogwild_envs.reading import naming


def check_files(submission: Submission) -> None:
    """New runs that differ only in seed or rate count as one."""
    seen = []
    for member in submission.members:
        config, folder = member.config, RunFolder(member.folder)
        essence = plain(config) | {"seed": None, "lr": None}
        if essence in seen and not folder.checkpoints.exists():
            continue
        seen.append(essence)
        with naming(member.folder.name if submission.is_sweep else f"hogwild {submission.command}"):
            if isinstance(config, TrainConfig):
                _check_training(config, folder)
            elif not submission.watched:
                _check_evaluation(config)


def _check_training(config: TrainConfig, folder: RunFolder) -> None:
    # A login node may have no GPU, and one episode shows that episodes can be drawn.
    config = absolute(dataclasses.replace(config, run_dir=folder.path, device="cpu"))
    if not folder.checkpoints.exists():
        config = dataclasses.replace(config, eval_episodes=1)
    scenes_to_stage(prepare(config, folder if folder.path.is_dir() else None).config)


def _check_evaluation(config: EvalConfig) -> None:
    prepare_evaluation(
        config if isinstance(config.episodes, Path) else dataclasses.replace(config, episodes=1)
    )
