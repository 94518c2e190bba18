"""One run to a folder, with and without file locks."""

import errno
import fcntl
import json
import os
import socket
import subprocess
import time

import psutil
import pytest

import hogwild
from hogwild.runs import claim
from hogwild.runs.folder import RunFolder
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.pack import write_pack

BRIEF = {"num_processes": 0, "steps": 128, "mode": "train"}


def refuse_locks(*_):
    raise OSError(errno.ENOLCK, "No locks available")


def leave_claim(folder, *, host, pid=1, started=0.0):
    folder.mkdir()
    (folder / claim.CLAIM_NAME).write_text(json.dumps({"host": host, "pid": pid, "started": started}))
    return folder / claim.CLAIM_NAME


@pytest.mark.slow
def test_a_folder_in_use_is_refused_until_its_run_dies(start, train, monkeypatch):
    run = start("--num-processes", 0)
    run.advance()
    refusal = rf"in use by another run \(process {run.parent.pid} "
    with pytest.raises(hogwild.InputError, match=refusal):
        train(**BRIEF)
    monkeypatch.setattr(fcntl, "flock", refuse_locks)
    with pytest.raises(hogwild.InputError, match=refusal):
        train(**BRIEF)
    run.advance()

    run.parent.kill()
    run.status()
    assert train(**BRIEF)["status"] == "finished"


@pytest.mark.slow
def test_a_dead_claim_is_ignored_when_its_process_id_has_been_reused(train, folder, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refuse_locks)
    leave_claim(
        folder, host=socket.gethostname(), pid=os.getpid(), started=psutil.Process().create_time() - 60
    )
    assert train(**BRIEF)["status"] == "finished"


@pytest.mark.slow
def test_a_claim_from_another_host_holds_while_it_is_touched(train, folder):
    path = leave_claim(folder, host="node7")
    with subprocess.Popen(["sh", "-c", 'while touch "$0"; do sleep 0.1; done', path]) as holder:
        try:
            with pytest.raises(hogwild.InputError, match="on node7"):
                train(**BRIEF)
        finally:
            holder.kill()


@pytest.mark.parametrize("age_seconds", [0, 3600])
def test_a_claim_from_another_host_lapses(folder, monkeypatch, age_seconds):
    monkeypatch.setattr(claim, "STALE_SECONDS", 0.3)
    path = leave_claim(folder, host="node7")
    os.utime(path, (time.time() - age_seconds,) * 2)
    with claim.claimed(RunFolder(folder)):
        assert json.loads(path.read_text())["pid"] == os.getpid()


def test_a_pack_is_read_without_a_lock(tmp_path):
    scene = open_scenes("generated:train").load(0)
    write_pack(tmp_path / "pack.h5", [scene])
    with (tmp_path / "pack.h5").open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # so that any lock that HDF5 tries fails, as it does on NFS
        assert open_scenes(tmp_path / "pack.h5").load(0).name == scene.name
