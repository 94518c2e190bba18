"""A run spares the files that it did not write, and saves elsewhere if it loses its folder."""

import json
import pkgutil
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import hogwild
from hogwild.runs.checkpoint import read_checkpoint
from processes.live import CALM, logged_steps, summary
from runs.user_files import contents, plant

pytestmark = pytest.mark.slow
BRIEF = {"num_processes": 0, "steps": 128, "model": "processes.troubled:Linear"}


@pytest.mark.parametrize(
    "name",
    [
        *("summary.json", "episodes.csv", "report.html", "metrics.jsonl", "train.log", "trace.json"),
        *("replay/index.npz", "replay/00000001.npz", "checkpoints/best.pt"),
    ],
)
def test_a_run_does_not_begin_among_files_that_it_would_write_over(train, folder, name):
    plant(folder / name)
    before = contents(folder)
    with pytest.raises(hogwild.InputError, match=f"holds {name}"):
        train(**BRIEF)
    assert contents(folder) == before


def test_a_run_leaves_other_files_in_its_folder_alone(train, folder):
    for name in ("notes.json", "replay/talk.npz", "replay/7.npz", "checkpoints/step-1.pt", ".mine.partial"):
        plant(folder / name)
    before = contents(folder)
    settings = {"task": "CartPole-v1", "algo": "dqn", "num_processes": 0, "steps": 64, "mode": "train"}
    hogwild.train(**settings, run_dir=folder, keep_checkpoints=1)
    assert contents(folder).items() >= before.items()


@pytest.mark.parametrize("name", ["summary.json", "episodes.csv", "report.html"])
def test_a_resumed_run_does_not_write_over_a_file_put_in_place_of_its_own(train, folder, name):
    train(**BRIEF)
    plant(folder / name)
    before = contents(folder)
    with pytest.raises(hogwild.InputError, match=f"{name} exists"):
        train(**BRIEF | {"steps": 256})
    assert contents(folder) == before


def test_a_config_that_was_edited_is_kept_and_one_that_was_not_is_replaced(train, folder):
    train(**BRIEF)
    train(**BRIEF | {"steps": 256})
    assert not list(folder.glob("config.*.toml"))
    edited = (folder / "config.toml").read_text() + "# try a lower rate\n"
    (folder / "config.toml").write_text(edited)
    train(**BRIEF | {"steps": 384})
    assert [path.read_text() for path in folder.glob("config.*.toml")] == [edited]


@pytest.mark.parametrize("change", ["moved", "deleted"])
def test_a_run_that_loses_its_folder_saves_elsewhere_and_spares_the_next_run(start, train, folder, change):
    first = start("--num-processes", 1, "--save-seconds", 0.1, "--trace")
    first.advance()
    first.parent.send_signal(signal.SIGSTOP)
    steps = first.steps
    folder.rename(folder.with_name("old")) if change == "moved" else shutil.rmtree(folder)
    train(**BRIEF)
    before = contents(folder)
    first.parent.send_signal(signal.SIGCONT)

    assert first.status() == 1 and f"was {change} during the run" in first.output
    assert contents(folder) == before
    (safe,) = folder.parent.glob("old" if change == "moved" else "run-rescued-*")
    assert f"safe in {safe}" in first.output
    saved = read_checkpoint(safe / "checkpoints/latest.pt").env_steps
    assert saved >= steps and summary(safe)["env_steps"] == saved
    resumed = hogwild.train(run_dir=safe, steps=saved + 1, num_processes=0, trace=False)
    assert resumed["resumed_from_step"] == saved and logged_steps(safe)[-1] > saved


@pytest.mark.parametrize("change", ["moved", "deleted"])
@pytest.mark.parametrize(
    "writer",
    [
        "runs.checkpoint:Checkpoint.to_bytes",
        "metrics.tensorboard:TensorBoardSink.write",
        "algorithms.common.replay.archive:ReplayArchive.save",
        "runs.folder:RunFolder.write_summary",
        "report.page:write_page",
    ],
)
def test_a_write_that_is_under_way_cannot_reach_the_next_run(folder, monkeypatch, writer, change):
    original, name = pkgutil.resolve_name(f"hogwild.{writer}"), f"hogwild.{writer.replace(':', '.')}"

    def after_another_has_the_name(*arguments):
        monkeypatch.setattr(name, original)
        folder.rename(folder.with_name("old")) if change == "moved" else shutil.rmtree(folder)
        for part in ("checkpoints", "tensorboard", "replay"):
            (folder / part).mkdir(parents=True)
        return original(*arguments)

    monkeypatch.setattr(name, after_another_has_the_name)
    settings = {"task": "CartPole-v1", "algo": "dqn", "replay": {"keep": True}, "mode": "train"}
    with suppress(hogwild.RunError):
        hogwild.train(**settings, num_processes=0, steps=64, run_dir=folder)
    assert not contents(folder)
    (safe,) = folder.parent.glob("old" if change == "moved" else "run-rescued-*")
    assert read_checkpoint(safe / "checkpoints/latest.pt").env_steps == summary(safe)["env_steps"]


def test_a_run_whose_folder_is_emptied_saves_there_and_can_be_resumed(start, folder):
    run = start("--num-processes", 0, "--mode", "train")
    run.advance()
    run.parent.send_signal(signal.SIGSTOP)
    subprocess.run("rm -r *", shell=True, cwd=folder, check=True)
    run.parent.send_signal(signal.SIGCONT)
    assert run.status() == 1 and "was emptied during the run" in run.output
    saved = summary(folder)["env_steps"]
    assert hogwild.train(run_dir=folder, steps=saved + 1)["resumed_from_step"] == saved > 0


@pytest.mark.parametrize("step", ["training.validation:Validation.score_final", "report.page:read_run"])
def test_a_folder_deleted_after_the_last_step_is_noticed(folder, monkeypatch, step):
    def after_deleting(*arguments, original=pkgutil.resolve_name(f"hogwild.{step}"), **options):  # noqa: B008
        shutil.rmtree(folder)
        return original(*arguments, **options)

    monkeypatch.setattr(f"hogwild.{step.replace(':', '.')}", after_deleting)
    result = hogwild.train(task=CALM, run_dir=folder, eval_episodes=2, **BRIEF)
    safe = Path(result["run_dir"])
    assert not folder.exists() and json.loads((safe / "summary.json").read_text()) == result
    assert read_checkpoint(safe / "checkpoints/latest.pt").env_steps == result["env_steps"] > 0
