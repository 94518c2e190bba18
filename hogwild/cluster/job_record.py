"""job.json: which job looks after a folder. `hogwild submit` writes it first, and then the job itself."""

import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.cluster import slurm
from hogwild.runs.claim import is_running
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.settings import Section, setting

FORMAT_VERSION = 1
MAIN_JOB, EVAL_JOB = "job", "eval-job"  # the file names, without suffix, of a job's record and log


@dataclass(frozen=True, kw_only=True)
class JobRecord(Section):
    job: str | None = setting(None, "Its id under Slurm.")
    name: str | None = setting(None, "Tells the job from a later one with the same id.")
    process: dict[str, Any] | None = setting(None, "With --local, the process of `hogwild submit`.")
    started: bool = setting(False)
    exit_status: int | None = setting(None, "Of its last start.")
    futile_starts: int = setting(0, "Consecutive starts that ran out of time without training.")

    def write(self, folder: Path, stem: str) -> None:
        content = {"format_version": FORMAT_VERSION, **self.values}
        write_atomically(folder / f"{stem}.json", json.dumps(content, indent=2).encode() + b"\n")

    def slurm_state(self) -> slurm.JobState | None:
        state = slurm.job_state(self.job) if self.job else None
        return state if state and state.name == self.name else None

    def is_active(self) -> bool:
        """Whether the job is waiting or running. Raises RunError if Slurm does not answer."""
        if self.process:
            here = self.process["host"] == socket.gethostname()
            return self.exit_status is None and here and is_running(self.process)
        state = self.slurm_state()
        return state is not None and state.state not in slurm.ENDED


def read_job_record(folder: Path, stem: str = MAIN_JOB) -> JobRecord | None:
    path = folder / f"{stem}.json"
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"it has format version {version!r}, and this hogwild reads {FORMAT_VERSION}")
        return JobRecord(**content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Remove it, or upgrade hogwild.") from None
