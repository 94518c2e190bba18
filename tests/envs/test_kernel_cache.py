"""The cache of compiled kernels, shared by jobs and outliving edits."""

import os
import subprocess
import sys

import pytest

from envs.aged import age, filled
from hogwild_envs.jit import CACHE_BYTES

pytestmark = pytest.mark.slow

CALLEE = """
from hogwild_envs.jit import kernel

@kernel
def factor():
    return {}
"""
CALLER = """
from callee import factor
from hogwild_envs.jit import kernel

@kernel
def scaled(number):
    return factor() * number
"""
JOB = """
from caller import scaled
{}
print(scaled(10), scaled(0.5), "compiled" if scaled.stats.cache_misses else "cached")
"""


@pytest.fixture
def jobs(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    (tmp_path / "caller.py").write_text(CALLER)

    def jobs(count=1, after_import=""):
        command = (sys.executable, "-B", "-c", JOB.format(after_import))
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        started = [
            subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True)
            for _ in range(count)
        ]
        outputs = {job.communicate()[0].strip() for job in started}
        assert [job.returncode for job in started] == [0] * count
        return outputs

    return jobs


def test_jobs_share_one_cache_and_mend_its_damaged_files(jobs, tmp_path):
    assert jobs(4) <= {"20 1.0 compiled", "20 1.0 cached"}
    files = list((tmp_path / "hogwild").glob("*.kernel"))
    assert len(files) == 3
    for path in files:
        path.write_bytes(path.read_bytes()[:-100])
    assert jobs() == {"20 1.0 compiled"}
    assert jobs() == {"20 1.0 cached"}


def test_an_edited_callee_is_compiled_again_even_if_edited_under_a_running_job(jobs):
    assert jobs(after_import=f"open('callee.py', 'w').write({CALLEE.format(3)!r})") == {"20 1.0 compiled"}
    assert jobs() == {"30 1.5 compiled"}


def test_a_process_that_forks_loads_what_its_children_needed_and_no_more(jobs):
    jobs()
    forking = """
import os
from hogwild_envs.jit import KernelSharing
sharing = KernelSharing()
if not os.fork():
    os._exit(scaled(0))
os.wait()
sharing.load()
print(scaled.signatures)
"""
    assert jobs(after_import=forking) == {"[(int64,)]\n20 1.0 cached"}


def test_a_full_cache_loses_its_stale_kernels_and_keeps_those_in_use(jobs, tmp_path):
    jobs()
    in_use = set((tmp_path / "hogwild").iterdir())
    for path in in_use:
        age(path, days=20)
    stale = [tmp_path / "hogwild" / f"old-{'0' * 16}-{days:016}.kernel" for days in range(1, 6)]
    for days, path in enumerate(stale, 1):
        age(filled(path, CACHE_BYTES // 3), days=days)
    assert jobs() == {"20 1.0 cached"}
    assert jobs(2, after_import="scaled(True)") <= {"20 1.0 compiled", "20 1.0 cached"}
    assert [path.exists() for path in stale] == [True, True, False, False, False]
    assert all(path.exists() for path in in_use if path.name.startswith("scaled"))


BINDER = """
from dataclasses import dataclass
from typing import Any
from hogwild_envs.jit import kernel
from hogwild_envs.sim.bundle import Bundle

@dataclass(frozen=True, eq=False)
class Bound(Bundle):
    function: Any

@kernel
def call(bound):
    return bound.function()
"""


@pytest.mark.slow
def test_a_kernel_that_is_given_another_in_a_bundle_is_cached_until_that_one_changes(jobs, tmp_path):
    (tmp_path / "binder.py").write_text(BINDER)
    calling = """
import callee, importlib
from binder import Bound, call
print(call(Bound(callee.factor)), len(call.stats.cache_misses), end=" ")
"""
    reloading = f"""
open("callee.py", "w").write({CALLEE.format(5)!r})
print(call(Bound(importlib.reload(callee).factor)), end=" ")
"""
    assert jobs(after_import=calling) == {"2 1 20 1.0 compiled"}
    assert jobs(after_import=calling + reloading).pop().startswith("2 0 5 ")
    (tmp_path / "callee.py").write_text(CALLEE.format(3))
    assert jobs(after_import=calling) == {"3 1 30 1.5 compiled"}


def test_a_kernel_takes_the_options_of_njit(jobs, tmp_path):
    (tmp_path / "caller.py").write_text(
        """
import numba
from hogwild_envs.jit import kernel

@kernel(cache=True, locals={"whole": numba.int64})
def rounded(number):
    whole = number
    return 2.0 * whole

@kernel
def scaled(number):
    return rounded(number)
"""
    )
    assert jobs() == {"20.0 0.0 compiled"}
