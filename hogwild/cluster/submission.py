"""What is to be queued, and the checks that it passes first."""

import dataclasses
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hogwild.cluster.ticket import read_ticket
from hogwild.config.schema import EvalConfig, TrainConfig
from hogwild.config.typed import plain
from hogwild.errors import RunError
from hogwild.runs.claim import is_claimed
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError
from hogwild_envs.reading import naming


@dataclass(frozen=True, kw_only=True)
class Member:
    """One job. Its folder is the run's, or for `eval` holds only the job's own files."""

    folder: Path
    flags: tuple[str, ...]  # those that differ between the members of a sweep
    config: TrainConfig | EvalConfig


@dataclass(frozen=True, kw_only=True)
class Submission:
    command: str
    flags: tuple[str, ...]
    root: Path  # the only member's folder, or the one around a sweep's
    members: list[Member]
    nodes: int
    watched: bool  # an evaluation with --watch

    @property
    def is_sweep(self) -> bool:
        return self.members[0].folder != self.root

    @property
    def resumes(self) -> bool:
        return self.command == "train" or self.watched


def check_vacancy(submission: Submission) -> None:
    if submission.is_sweep and RunFolder(submission.root).config.exists():
        raise InputError(f"{submission.root} holds a single run. Give the sweep a --run-dir of its own.")
    for member in submission.members:
        nearest = next(path for path in (member.folder, *member.folder.parents) if os.path.exists(path))  # noqa: PTH110
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to the run folder {member.folder}. Choose another --run-dir.")
        ticket, holder = read_ticket(member.folder), None
        with suppress(RunError):  # Slurm is out of reach; a second run would still be refused at its start
            if ticket and ticket.is_active():
                holder = f"job {ticket.job}" if ticket.job else "another `hogwild submit --local`"
        if holder or is_claimed(RunFolder(member.folder)):
            raise InputError(
                f"{member.folder} is in use by {holder or 'another run'}. Stop that, or choose another "
                "--run-dir."
            )


def check_files(submission: Submission) -> None:
    """Prepare each job as it will prepare itself. New runs that differ only in seed or rate count as one."""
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
    from hogwild.cluster.staging import scenes_to_stage
    from hogwild.training.preparation import absolute, prepare

    # A login node may have no GPU, and one episode shows that episodes can be drawn.
    config = absolute(dataclasses.replace(config, run_dir=folder.path, device="cpu"))
    if not folder.checkpoints.exists():
        config = dataclasses.replace(config, eval_episodes=1)
    scenes_to_stage(prepare(config, folder if folder.path.is_dir() else None).config)


def _check_evaluation(config: EvalConfig) -> None:
    from hogwild.evaluation import prepare_evaluation

    prepare_evaluation(
        config if isinstance(config.episodes, Path) else dataclasses.replace(config, episodes=1)
    )
