"""Jobs on the real two-node Slurm that .ci/slurm starts. They never go to any other.

They share it, so they must stay in one file, which one process runs.
"""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from cluster.metered import EXPLODING, METERED, SMALL, STEPS_PER_UPDATE
from hogwild.cluster.slurm import ENDED, job_state, was_cancelled_in_grace
from hogwild.metrics.collector import read_metrics
from processes.live import logged_steps, summary

pytestmark = [pytest.mark.slow, pytest.mark.slurm, pytest.mark.timeout(900)]

AWKWARD = """a b 'c' "d" 100%j $(touch hacked) #e"""
TRAIN = ("train", *SMALL, "--mode", "train")
PATIENCE_SECONDS = 180
PREEMPT = ("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
EXAMPLE = Path(__file__).resolve().parents[2] / "scripts" / "train.sbatch"


def slurm(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def test_cluster(tmp_path):
    conf = Path(os.environ.get("SLURM_CONF", ""))
    if not (conf.is_file() and "ClusterName=hogwild-test\n" in conf.read_text()):
        pytest.skip("no test Slurm: as root, run `.ci/slurm start DIR` and set SLURM_CONF=DIR/slurm.conf")
    yield
    slurm("scancel", "--partition=usual")
    for log in tmp_path.rglob("*job.log"):
        print(log, log.read_text()[-5000:], sep="\n")
    assert not list(tmp_path.rglob("hacked"))


def until(condition, job=None):
    """Fails early if `job` has ended for good."""
    deadline, ended = time.monotonic() + PATIENCE_SECONDS, 0
    while not (found := condition()):
        ended = ended + 1 if job and job_state(job).state in ENDED else 0
        assert time.monotonic() < deadline and ended < 4, job_state(job) if job else "still waiting"
        time.sleep(0.5)
    return found


def ending(job):
    until(lambda: job_state(job).state in ENDED)
    return job_state(job).state, job_state(job).restarts


def jobs_in(output):
    return re.findall(r"^Submitted job (\S+)", output, re.MULTILINE)


def trains_on(folder, job):
    steps = max(logged_steps(folder), default=0)
    until(lambda: max(logged_steps(folder), default=0) > steps, job)


def test_a_job_outlasts_its_time_limit_a_requeue_and_preemption(
    hogwild, refusal, status, meter, tmp_path, monkeypatch
):
    monkeypatch.setenv("SBATCH_JOB_NAME", "the site's default")
    folder = tmp_path / AWKWARD
    cluster = ("--time", 600, "--signal", "USR2", "--warning-seconds", 3600, "--cpus", 1, "--mem", "2G")
    training = (*TRAIN, "--task", METERED, "--num-processes", 0, "--steps", 2400, "--run-dir", folder)
    meter.brake.touch()
    output = hogwild("submit", *cluster, "--setup", "echo set up", "--", *training)
    (job,) = jobs_in(output)
    assert str(folder) in output and job_state(job).name == AWKWARD
    assert f"in use by job {job}" in refusal("submit", "--", *training)

    interruptions = [
        ("scontrol", "update", f"JobId={job}", "TimeLimit=30"),  # so that Slurm's own warning is due
        ("scontrol", "requeue", job),
        PREEMPT,
    ]
    saved = lost = 0
    for count, interruption in enumerate(interruptions, 1):
        trains_on(folder, job)
        assert status(folder)[0]["state"] == "running"
        slurm(*interruption)
        until(lambda count=count: job_state(job).restarts == count and job_state(job).state == "PENDING", job)
        assert status(folder)[0]["state"] == "requeued"
        assert summary(folder)["resumed_from_step"] == saved
        saved, lost_before = summary(folder)["env_steps"], lost
        lost = meter.steps() - saved
        assert 0 <= lost - lost_before <= STEPS_PER_UPDATE
        # A node refuses a job that comes back within the second in which it was ended.
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=600", "StartTime=now+2")
    meter.brake.unlink()

    assert ending(job) == ("COMPLETED", 3)
    steps = logged_steps(folder)
    assert steps == sorted(set(steps)) and steps[0] < saved < steps[-1] == 2400
    assert (summary(folder)["resumed_from_step"], status(folder)[0]["state"]) == (saved, "finished")
    log = (folder / "job.log").read_text()
    assert log.count("set up\n") == 4 and "DUE TO JOB REQUEUE" in log


def test_two_nodes_outlast_the_loss_of_one_and_save_when_cancelled(hogwild, status, meter, tmp_path):
    folder = tmp_path / "run"
    meter.brake.touch()
    training = (*TRAIN, "--task", METERED, "--save-seconds", 1, "--sync.interface", "lo", "--run-dir", folder)
    script = hogwild("submit", "--dry-run", "--nodes", 2, "--cpus", 1, "--", *training)
    Path("edited.sbatch").write_text(script.replace("--job-name=run", "--job-name=by-hand"))
    job = slurm("sbatch", "--parsable", "edited.sbatch").strip()
    until(lambda: len(meter.pids()) == 2 and list(folder.glob("checkpoints/step-*")), job)

    first_workers = meter.pids()
    parents = [psutil.Process(pid).parent().parent() for pid in first_workers]  # above the fork servers
    hosts = {parent.environ()["SLURMD_NODENAME"]: parent for parent in parents}
    assert hosts.keys() == {"n1", "n2"}
    hosts["n2"].kill()
    until(lambda: len(meter.pids()) == 4, job)
    trains_on(folder, job)
    slurm("scancel", job)

    assert ending(job) == ("CANCELLED", 0)
    final, taken = summary(folder), sum(map(meter.steps_of, meter.pids() - first_workers))
    assert (final["nodes"], final["signal"], status(folder)[0]["state"]) == (2, "SIGTERM", "cancelled")
    assert final["resumed_from_step"] > 0
    assert 0 <= taken - (final["env_steps"] - final["resumed_from_step"]) <= 2 * STEPS_PER_UPDATE
    assert not any("steps_per_second/worker_1" in row for row in read_metrics(folder / "metrics.jsonl"))
    assert len(set(meter.seeds())) == 8
    for pid in meter.pids():
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_an_array_has_followers_and_its_failure_is_not_requeued(hogwild, refusal, status, meter):
    training = (*TRAIN, "--num-processes", 0, "--steps", 400, "--eval-episodes", 2, "--run-dir", "sweep")
    cluster = ("--no-check", "--sweep", f"task={METERED},{EXPLODING}", "--with-eval")
    assert "invalid partition" in refusal("submit", *cluster, "--partition", "none", "--", *training)
    assert not Path("sweep").exists()

    good, bad, *followers = jobs_in(hogwild("submit", *cluster, "--", *training))
    assert (good[-2:], bad) == ("_0", good[:-1] + "1")
    assert (ending(good), ending(bad)) == (("COMPLETED", 0), ("FAILED", 0))
    assert [ending(follower) for follower in followers] == [("COMPLETED", 0)] * 2
    failed, finished = status("sweep")
    assert (finished["state"], finished["job"], finished["eval_job"]) == ("finished", good, followers[0])
    assert finished["scored_at_step"] == 400 and 0 <= finished["scores"]["return"] <= 5
    assert failed["state"] == "failed"
    assert "the gearbox fell out" in Path(failed["run_dir"], "job.log").read_text()


def test_a_job_too_large_to_start_says_what_to_lower(hogwild, refusal, status):
    (job,) = jobs_in(hogwild("submit", "--no-check", "--cpus", 64, "--", *TRAIN, "--run-dir", "large"))
    until(lambda: job_state(job).reason == "PartitionConfig", job)
    (shown,) = status("large")
    assert shown["state"] == "queued" and "--cpus" in shown["reason"]
    assert "hogwild status large" in refusal("report", "large")


def test_a_cancellation_is_told_from_the_preemption_before_it():
    saving = "trap : TERM; touch up; until [ -e saved ]; do sleep 0.2; done"
    job = slurm("sbatch", "--parsable", "--time=10", f"--wrap={saving}").strip()
    try:
        until(Path("up").exists, job)
        slurm(*PREEMPT)
        until(lambda: job_state(job).preempted, job)
        time.sleep(1)  # Slurm's times are in whole seconds
        assert not was_cancelled_in_grace(job)
        slurm("scancel", job)
        assert was_cancelled_in_grace(job)
    finally:
        Path("saved").touch()


def test_the_plain_example_requeues_on_the_warning(tmp_path, monkeypatch):
    Path("python").write_text("#!/bin/sh\ntrap 'exit 138' USR1; touch up; while :; do sleep 0.2; done\n")
    Path("python").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    job = slurm("sbatch", "--parsable", "--cpus-per-task=1", "--mem=1G", "--output=job.log", EXAMPLE).strip()
    until(Path("up").exists, job)
    slurm("scancel", "--signal=USR1", job)
    until(lambda: job_state(job).restarts == 1, job)
