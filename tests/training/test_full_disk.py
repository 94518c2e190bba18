"""A disk that fills up during a run."""

import os
import resource
import signal
from pathlib import Path

import pytest

import hogwild
from hogwild.runs.checkpoint import read_checkpoint
from processes.live import after_mounting, logged_steps

pytestmark = pytest.mark.slow


def fill(folder):
    with pytest.raises(OSError, match="No space"), (folder / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 16))


def test_training_goes_on_through_a_full_disk_and_keeps_its_checkpoints(start, folder, request):
    folder.mkdir()
    run = start("--save-seconds", 0.2, prefix=after_mounting(f"mount -t tmpfs -o size=4m disk {folder}"))
    disk = Path(f"/proc/{run.parent.pid}/root{folder}")
    run.until(lambda: list(disk.glob("checkpoints/step-*.pt")))
    descriptor = os.open(disk, os.O_RDONLY)  # keeps the disk after its namespace has gone
    request.addfinalizer(lambda: os.close(descriptor))
    run.folder = disk = Path(f"/proc/self/fd/{descriptor}")

    def saved():
        return read_checkpoint(disk / "checkpoints/latest.pt").env_steps

    def fill_until_two_saves_fail():
        earlier = run.output.count("the disk is full")
        run.until(lambda: fill(disk) or run.output.count("the disk is full") >= earlier + 2)

    fill_until_two_saves_fail()
    stuck = saved()
    (disk / "ballast").unlink()
    run.until(lambda: saved() > stuck)

    fill_until_two_saves_fail()
    run.parent.send_signal(signal.SIGTERM)
    assert run.status() == 1
    assert "error: Step" in run.output and "Traceback" not in run.output
    assert all(read_checkpoint(path).env_steps for path in (disk / "checkpoints").iterdir())
    assert logged_steps(disk) == sorted(set(logged_steps(disk)))


def test_a_quota_that_refuses_the_last_save_fails_the_run_and_keeps_the_old_one(train, folder):
    train(num_processes=0, steps=128, mode="train", model="gru")
    before = {path: path.read_bytes() for path in (folder / "checkpoints").iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Shared memory counts too, and its largest piece is two thirds of a checkpoint.
    resource.setrlimit(resource.RLIMIT_FSIZE, (min(map(len, before.values())) - 1000, limits[1]))
    try:
        with pytest.raises(hogwild.RunError, match=r"Step 256 could not be saved.*disk is full"):
            train(num_processes=0, steps=256, mode="train", model="gru")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in (folder / "checkpoints").iterdir()} == before
