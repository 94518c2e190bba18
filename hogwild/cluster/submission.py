"""What is to be queued, and whether its folders are free."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hogwild.cluster.ticket import read_ticket
from hogwild.config.schema import EvalConfig, TrainConfig
from hogwild.errors import RunError
from hogwild.runs.claim import is_claimed
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError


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
