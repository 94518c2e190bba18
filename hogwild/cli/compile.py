"""`hogwild compile`."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from hogwild.cli.flags import parse
from hogwild.errors import RunError
from hogwild.processes.machine import usable_cores
from hogwild_envs.caching import private_cache_folder
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Section

_OFF_POLICY = "--replay.seed-steps 100 --steps 300"
# The slowest come first. A run compiles only what it uses, so each of these is a few updates of a real one.
RUNS = (
    "--steps 5000",
    "--steps 5000 --sim.sliding --scenes generated:train --sensors scan --network.no-clearance",
    "--steps 1000 --task Pendulum-v1 --algo ppo",
    f"--task CartPole-v1 --algo rainbow {_OFF_POLICY}",
    f"--task Pendulum-v1 --algo sac {_OFF_POLICY}",
    "--steps 300 --task CartPole-v1",
)


@dataclass(frozen=True, kw_only=True)
class CompileFlags(Section):
    """Compile the kernels of the most common runs, on all cores, so that those start at once."""


def main(arguments: list[str]) -> None:
    parse(CompileFlags, arguments, "hogwild compile")
    if (folder := private_cache_folder()) is None:
        raise InputError("No folder can hold compiled kernels. Set NUMBA_CACHE_DIR to one of your own.")
    began = time.monotonic()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(_train_briefly, RUNS))
    print(f"The kernels are in {folder}, after {time.monotonic() - began:.0f} s")


def _train_briefly(flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "train",
            "--run-dir",
            folder,
            "--num-processes",
            "1",
            "--eval-episodes",
            "2",
            *flags.split(),
        ]
        done = subprocess.run([sys.executable, "-m", "hogwild", *command], capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"`hogwild train {flags}` failed:\n{done.stderr.strip()}")
