"""Compiling in forks, and what a run's clock makes of compiling."""

import json
import os
import subprocess
import sys

import pytest

from hogwild.processes.machine import usable_cores

pytestmark = pytest.mark.slow

KERNELS = """
from hogwild_envs.jit import kernel

@kernel
def twice(number):
    return 2 * number
"""
ASIDE = """
import time
from contextlib import nullcontext
import psutil
from hogwild.processes.compiling import compile_aside, on_all_cores
from kernels import twice

with {}:
    compile_aside(twice, 1)
forks = len(psutil.Process().children())
while psutil.Process().children():
    time.sleep(0.01)
print(forks, twice(4), "compiled" if twice.stats.cache_misses else "loaded")
"""
# Its second update holds the compiler's lock for three seconds, as a replay's first update does.
LATE = """
import time
import torch
from numba.core.compiler_lock import global_compiler_lock

class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

def learn(model, worker):
    for update in range(10**9):
        if update == 1:
            with global_compiler_lock:
                began = time.thread_time()
                while time.thread_time() < began + 3:
                    pass
        time.sleep(0.01)
        model(torch.ones(1)).sum().backward()
        yield 1
"""


def run(folder, *words, **variables):
    paths = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": paths} | variables
    done = subprocess.run([sys.executable, *map(str, words)], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_a_fork_compiles_only_where_that_is_allowed_and_the_cache_lacks_the_kernel(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def job(context, cache):
        return run(tmp_path, "-c", ASIDE.format(context), NUMBA_CACHE_DIR=str(tmp_path / cache))

    assert job("nullcontext()", "one") == "0 8 compiled"
    assert job("on_all_cores()", "two") == "1 8 loaded"
    assert job("on_all_cores()", "two") == "0 8 loaded"


@pytest.mark.parametrize("workers", [0, 2])
def test_compiling_after_the_first_update_is_not_training_time(workers, tmp_path):
    (tmp_path / "late.py").write_text(LATE)
    flags = f"--task none --model late:Model --algo late:learn --minutes 0.03 --num-processes {workers}"
    run(tmp_path, "-m", "hogwild", "train", "--run-dir", tmp_path / "run", *flags.split())
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["updates"] > 10
