"""`hogwild submit` and `hogwild status`, as far as they go with no Slurm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cluster.metered import METERED, SMALL
from hogwild.cluster import slurm
from hogwild.cluster.config import ClusterConfig
from hogwild.cluster.job_record import MAIN_JOB, JobRecord
from hogwild.cluster.sweep import sweep_points
from hogwild.config.run import TrainConfig
from hogwild.runs.folder import FORMAT_VERSION, RunFolder
from processes.live import summary

AWKWARD = """a b 'c' "d" 100%j $(touch hacked) `touch hacked` #e \\ ü"""
DRY = ("submit", "--dry-run", "--no-check")


def directives(script):
    return [line.removeprefix("#SBATCH ") for line in script.splitlines() if line.startswith("#SBATCH ")]


def test_flags_add_to_a_profile(hogwild):
    Path("site.toml").write_bytes(
        b'\xef\xbb\xbfpartition = "short"\r\naccount = 4711\r\ntime = 12:30:00\r\nmem = "16gb"\r\n'
        b'gpus = 1\r\nsignal = "sigusr2"\r\nsetup = "echo one"\r\nsbatch = ["--qos=high", "-C \'a|b\'"]\r\n'
    )
    flags = ("--partition=long", "--cpus", 8, "--nodes", 3, "--setup", "echo two", "--sbatch", "--exclusive")
    script = hogwild(*DRY, "--profile", "site.toml", *flags, "--", "train", "--run-dir", "a")
    assert directives(script) == [
        *("--job-name=a", "--partition=long", "--account=4711", "--time=12:30:00", "--nodes=3"),
        *("--ntasks-per-node=1", "--cpus-per-task=8", "--mem=16G", "--gres=gpu:1", "--signal=B:USR2@120"),
        *("--open-mode=append", "--requeue", "--qos=high", '-C "a|b"', "--exclusive"),
    ]
    assert "\necho one\necho two\n" in script and "train --nodes 3" in script
    assert not Path("a").exists()


def test_a_script_passes_awkward_text_on_as_it_is(hogwild, tmp_path):
    echo = tmp_path / "not python"
    echo.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv))\n")
    echo.chmod(0o755)
    flags = ("--python", echo, "--sweep", 'wandb=x,"$(touch hacked), y"')
    script = hogwild(*DRY, *flags, "--", "train", "--run-dir", AWKWARD, "--scenes", f"{AWKWARD}\n*")
    subprocess.run(["bash", "-c", script], env=os.environ | {"SLURM_ARRAY_TASK_ID": "1"}, check=True)
    folder = tmp_path / AWKWARD / "wandb=_touch_hacked_y"
    words = json.loads((folder / "job.log").read_text())
    wanted = ["train", "--scenes", f"{AWKWARD}\n*", "--wandb", "$(touch hacked), y", "--run-dir", str(folder)]
    assert words[words.index("--") + 1 :] == wanted
    assert not list(tmp_path.rglob("hacked"))


def test_a_follower_has_its_runs_backend_and_sources_scripts_with_no_argument(hogwild):
    Path("activate").write_text('echo "arguments: $#"')
    flags = ("--with-eval", "--python", "echo", "--setup", "source ./activate")
    script = hogwild(*DRY, *flags, "--sweep", "backend=builtin,habitat", "--", "train", "--run-dir", "a")
    variables = os.environ | {"SLURM_ARRAY_TASK_ID": "1"}
    subprocess.run(["bash", "-c", script, "job", "follow"], env=variables, check=True)
    log = Path("a/backend=habitat/eval-job.log").read_text()
    assert log.startswith("arguments: 0\n") and log.endswith("--backend habitat\n")


def test_a_follower_trusts_the_code_that_its_run_does(hogwild):
    for flags in (["--trust-code"], ["--task", METERED]):
        script = hogwild(*DRY, "--with-eval", "--", "train", "--run-dir", "a", *flags)
        assert "--backend builtin --trust-code\n" in script


@pytest.mark.parametrize(
    ("time", "minutes"),
    [
        ("90", 90),
        ("1:30", 2),
        ("1:30:00", 90),
        ("1-2", 1560),
        ("1-0:30", 1470),
        ("2-00:01:01", 2882),
        ("1h30m", 90),
    ],
)
def test_times_mean_what_they_do_to_slurm(time, minutes):
    assert ClusterConfig(time=time).limit_seconds == 60 * minutes


def test_a_sweep_has_every_combination_in_a_folder_of_its_own():
    sweep = sweep_points(["fused=true,False", "--network.widths=8 8, 16"], TrainConfig.fields())
    assert [(variant.name, " ".join(variant.flags)) for variant in sweep] == [
        ("fused=true,network.widths=8_8", "--fused --network.widths 8 8"),
        ("fused=true,network.widths=16", "--fused --network.widths 16"),
        ("fused=False,network.widths=8_8", "--no-fused --network.widths 8 8"),
        ("fused=False,network.widths=16", "--no-fused --network.widths 16"),
    ]
    assert [v.name for v in sweep_points(["scenes=a/x.h5,b/x.h5"], TrainConfig.fields())] == [
        "scenes=x.h5,0",
        "scenes=x.h5,1",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train", "after a --"),
        ("--time soon -- train", "write it as"),
        ("--time 2 --warning-seconds 120 -- train", "no time to train"),
        ("--mem lots -- train", "such as 16G"),
        ("--sbatch ntasks=4 -- train", "Use --nodes"),
        ("--sbatch clusters=other -- train", "SLURM_CLUSTERS"),
        ("--name a\nb -- train", "line break"),
        ("--sweep sead=1,2 -- train", "Did you mean 'seed'"),
        ("--sweep seed=1,1 -- train", "twice"),
        ("--sweep seed -- train", "lacks a value"),
        ("--sweep lr=1e-3,0 -- train", "--lr is 0"),
        ("--sweep nodes=1,2 -- train", "cannot be swept"),
        ("--nodes 2 -- eval --policy random", "are for `train`"),
        ("-- train --stepz 5", "--stepz"),
        ("-- train --scenes missing.h5", "does not exist"),
        ("-- eval --checkpoint missing.pt", "Cannot read the checkpoint"),
        ("--profile missing.toml -- train", "missing.toml"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(refusal, words, message):
    assert message in refusal("submit", "--dry-run", *words.split(" "))
    assert not list(Path().iterdir())


def test_a_sweep_reaches_the_settings_of_a_users_algorithm(hogwild, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    training = ("train", "--task", "CartPole-v1", "--algo", "own_off_policy:SPEC")
    script = hogwild("submit", "--dry-run", "--no-check", "--sweep", "mine.gamma=0.5,0.9", "--", *training)
    assert "varied=(--mine.gamma 0.5)" in script


def test_without_slurm_it_points_to_local(refusal, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "--local" in refusal("submit", "--", "train")


@pytest.mark.slow
def test_a_local_sweep_trains_and_can_be_compared(hogwild, refusal, status, meter):
    flags = ("--task", METERED, *SMALL, "--num-processes", 0, "--eval-episodes", 2, "--run-dir", "sweep")
    hogwild("submit", "--local", "--parallel", 2, "--sweep", "seed=1,2", "--", "train", *flags, "--steps", 80)
    runs = sorted(Path("sweep").iterdir())
    assert [run.name for run in runs] == ["seed=1", "seed=2"]
    for run, shown in zip(runs, status("sweep"), strict=True):
        assert (shown["state"], shown["progress"], shown["env_steps"]) == ("finished", 1, 80)
        assert shown["scores"]["return"] == summary(run)["eval"]["return"]
    assert "100%" in hogwild("status", runs[0])
    hogwild("report", *runs)
    assert "2 seeds" in Path("report.html").read_text()
    Path("sweep/seed=3").mkdir()
    Path("sweep/seed=3/job.json").write_bytes((runs[0] / "job.json").read_bytes())  # as if still queued
    hogwild("report", *Path("sweep").iterdir(), "--out", "so-far.html")
    assert "2 seeds" in Path("so-far.html").read_text()
    again = refusal("submit", "--local", "--sweep", "seed=1,2", "--", "train", *flags, "--lr", 0.5)
    assert "seed=1: " in again and "other settings" in again


@pytest.mark.slow
def test_a_failed_setup_line_fails_a_local_run(hogwild, status, capsys):
    with pytest.raises(SystemExit) as stop:
        hogwild(
            "submit", "--local", "--no-check", "--setup", "echo oh; false", "--", "train", "--run-dir", "a"
        )
    assert stop.value.code == 1 and "a/job.log" in capsys.readouterr().err
    assert (status("a")[0]["state"], Path("a/job.log").read_text()) == ("failed", "oh\n")


def test_status_copes_without_slurm_and_explains_a_wrong_folder(status, refusal, monkeypatch):
    assert "holds no run" in refusal("status", ".")
    monkeypatch.setenv("PATH", "")
    JobRecord(job="7", name="a").write(Path(), MAIN_JOB)
    assert [(run["state"], run["job"]) for run in status(".")] == [("unknown", "7")]


@pytest.mark.parametrize(
    ("record", "last_written", "state"),
    [
        ({}, "job.json", "stopped"),  # cancelled in the queue, or failed in a set-up line
        ({"started": True}, "job.json", "stopped"),
        ({"started": True, "exit_status": 2}, "job.json", "failed"),
        ({"started": True, "exit_status": 143}, "job.json", "interrupted"),
        ({"started": True, "exit_status": 2}, "summary.json", "finished"),  # by hand, since
        ({"started": True}, "summary.json", "finished"),
    ],
)
def test_status_of_a_job_that_slurm_has_forgotten(status, monkeypatch, record, last_written, state):
    monkeypatch.setattr(slurm, "job_state", lambda job: None)
    RunFolder(Path()).write_summary({"format_version": FORMAT_VERSION, "status": "finished", "env_steps": 5})
    JobRecord(job="7", name="a", **record).write(Path(), MAIN_JOB)
    os.utime(last_written, (2**31 - 1, 2**31 - 1))
    assert status(".")[0]["state"] == state
