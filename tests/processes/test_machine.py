"""Small, crowded and read-only machines, and what the doctor says of them."""

import os
import resource
import sys

import pytest

import hogwild
from hogwild.processes import machine
from processes.live import HOGWILD, TESTS, after_mounting, summary


def read_only(path):
    return f"mount --bind {path} {path}; mount -o remount,bind,ro {path}"


@pytest.mark.slow
def test_64_workers_with_1024_open_files(start, folder):
    run = start("--num-processes", 64, prefix=("sh", "-ec", 'ulimit -n 1024; exec "$@"', "sh"))
    run.until(lambda: len(run.children()) == 64 + 2)
    run.advance()
    run.parent.terminate()
    assert run.status() == 143
    assert summary(folder)["worker_restarts"] == 0


@pytest.mark.slow
def test_too_few_open_files_says_how_many_are_needed(train, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 256))
    with pytest.raises(hogwild.InputError, match=r"the limit is 256.*ulimit -n \d+"):
        train(num_processes=64)


@pytest.mark.slow
def test_a_small_shared_memory_a_read_only_install_and_home_and_a_long_tmpdir(start, tmp_path):
    home, scratch = tmp_path / "home", tmp_path / ("long" * 30)
    home.mkdir()
    scratch.mkdir()
    mounts = ["mount -t tmpfs -o size=64m shm /dev/shm", read_only(TESTS.parent), read_only(home)]
    variables = {"HOME": home, "TMPDIR": scratch, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    run = start("--steps", 500, prefix=after_mounting("\n".join(mounts)), variables=variables)
    assert run.status() == 0
    assert list(scratch.glob("hogwild-*/*.kernel"))


@pytest.mark.slow
def test_a_model_too_big_for_shared_memory_says_what_to_change(start):
    prefix = after_mounting("mount -t tmpfs -o size=64m shm /dev/shm")
    run = start("--network.widths", 2048, 2048, "--num-processes", 0, prefix=prefix)
    assert run.status() == 2
    assert "--shm-size=" in run.output


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "300000 100000"}, 3),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        (
            "3:cpu,cpuacct:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "500", "cpu,cpuacct/a/cpu.cfs_period_us": "100"},
            5,
        ),
        ("3:cpuacct,cpu:/docker/f00", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"4:cpuset:/other\n{membership}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.core_limits(tmp_path).get("cgroup quota") == cores


@pytest.mark.skipif(sys.platform != "linux", reason="affinity is Linux's")
def test_affinity_limits_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_slurm_limits_the_cores_and_the_host_does_not_count(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 512)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "96")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.usable_cores() == 1
    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    assert machine.core_limits()["Slurm"] == 96 and 512 not in machine.core_limits().values()


@pytest.mark.slow
def test_the_doctor_passes_a_machine_that_can_train(launch, folder):
    doctor = launch(*HOGWILD, "doctor", "--run-dir", folder, variables={"SLURM_CPUS_PER_TASK": 1})
    assert doctor.status() == 0
    assert "1 usable" in doctor.output and "Slurm 1" in doctor.output
    assert "ok       children" in doctor.output
    assert not folder.exists()


@pytest.mark.slow
def test_the_doctor_gives_a_cure_for_each_problem(launch, folder):
    folder.mkdir()
    prefix = after_mounting(f"mount -t tmpfs -o ro shm /dev/shm; {read_only(folder)}; ulimit -n 128")
    doctor = launch(*prefix, *HOGWILD, "doctor", "--run-dir", folder, "--num-processes", 64)
    assert doctor.status() == 1
    for cure in ("Mount a writable one", "ulimit -n", "Choose another --run-dir"):
        assert cure in doctor.output
    assert "Traceback" not in doctor.output
