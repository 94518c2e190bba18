"""Which folder scripts/train.sbatch trains in, with a script in place of srun."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hogwild.cli import train
from hogwild.cli.flags import split_flags

EXAMPLE = Path(__file__).resolve().parents[2] / "scripts" / "train.sbatch"

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path):
    """Run the script once, and make and return the folder that `hogwild train` would."""
    Path("srun").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    Path("srun").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])

    def start(*flags, **slurm):
        slurm = {"JOB_ID": 7, "JOB_NUM_NODES": 2, "CPUS_PER_TASK": 1} | slurm
        variables = {f"SLURM_{name}": str(value) for name, value in slurm.items()}
        variables |= {"PATH": path, "PYTHONPATH": os.environ["PYTHONPATH"]}
        command = subprocess.check_output(["bash", EXAMPLE, *flags], env=variables, text=True).splitlines()
        words = split_flags(command[command.index("train") + 1 :])
        folder = train.read_request(words, train.read_file_and_mode(words)).config.run_dir
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    return start


def test_a_requeued_job_finds_its_own_folder(start):
    older = Path("runs/job-7-20200101-000000")
    older.mkdir(parents=True)
    jobs = [
        {},
        {"JOB_ID": 70},
        *({"JOB_ID": 9 - n, "ARRAY_JOB_ID": 8, "ARRAY_TASK_ID": n} for n in range(2)),
    ]
    first = [start(**job) for job in jobs]
    assert len({older, *first}) == 5
    aged = [folder.rename(folder.with_name(f"{folder.name[:-15]}20210101-000000")) for folder in first]
    assert [start(**job, RESTART_COUNT=1) for job in jobs] == aged


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        (["--run-dir", "a b"], "a b"),
        (["--run_dir=a"], "a"),
        (["--config", "named.toml"], "from the file"),
        (["--run-dir=a", "--config=named.toml"], "a"),
        (["--config=unnamed.toml"], "runs/job-7-20200101-000000"),
    ],
)
def test_a_folder_that_the_user_names_is_the_one_resumed(start, flags, folder):
    Path("runs/job-7-20200101-000000").mkdir(parents=True)
    Path("named.toml").write_text('run_dir = "from the file"')
    Path("unnamed.toml").write_text("seed = 1")
    assert start(*flags, RESTART_COUNT=1) == Path(folder)
