"""No command destroys what it did not write."""

import json
import os
import pkgutil
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import h5py
import pytest
from PIL import Image

import hogwild
from hogwild.cli.main import main
from hogwild.runs.checkpoint import read_checkpoint
from processes.live import CALM, logged_steps, summary

SAMPLES = Path(__file__).resolve().parents[2] / "data" / "samples"
STORED = Path(__file__).resolve().parents[1] / "release" / "stored" / "0.1.0"
BRIEF = {"num_processes": 0, "steps": 128, "model": "processes.troubled:Linear"}
EVAL = "eval --policy oracle --episodes 1 --num-processes 0"
HOUSE = "generated:val:1"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(command):
    try:
        main(command.split())
    except SystemExit as stop:
        return stop.code
    return 0


def plant(path):
    """A user's own file, of the type that its name suggests."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".png", ".jpg", ".gif"):
        Image.new("L", (4, 4)).save(path)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["mine"] = [1, 2]
    else:
        texts = {".csv": "episode_id,scene,spl\n0,a,1\n", ".html": "<!doctype html><title>Mine</title>"}
        path.write_text(texts.get(path.suffix, '{"episodes": [], "format_version": 1}'))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED, "stored")


@pytest.mark.parametrize(
    ("command", "written"),
    [
        (f"{EVAL} --out a.csv", "a.csv"),
        (f"{EVAL} --task explore --sim.max-steps 20 --out a.csv", "a.csv"),
        (f"{EVAL} --task objectnav --out a.csv", "a.csv"),
        ("eval --policy random --task CartPole-v1 --eval-max-steps 3 --num-processes 0 --out a.csv", "a.csv"),
        (f"{EVAL} --sim.max-steps 3 --video v --video-count 1", "v/0000-test-000000.gif"),
        (f"{EVAL} --sim.max-steps 3 --video v --video-count 1 --video-format mp4", "v/0000-test-000000.mp4"),
        ("export stored/a3c.pt --out robot", "robot/policy.json robot/policy.onnx"),
        ("report stored/run --out a.html", "a.html"),
        ("scenes generate --count 1 --out a.h5", "a.h5"),
        ("scenes import stored/houses.h5 --out a.h5", "a.h5"),
        (f"scenes show {HOUSE} --out a.png", "a.png"),
        (f"scenes view {HOUSE} --width 8 --height 8 --pose 1 1 0 --out a.jpg", "a.jpg"),
        (f"scenes export {HOUSE} --out a.glb", "a.glb a.stage_config.json"),
        (f"scenes episodes {HOUSE} --count 1 --out a.json", "a.json"),
        (f"scenes episodes {HOUSE} --count 1 --out a.json.gz", "a.json.gz"),
        ("eqa convert stored --out q", "q/val.h5"),
        ("eqa convert stored --out q --layout original", "q/val.h5 q/data.json q/vocab.json"),
    ],
)
def test_a_command_replaces_its_own_output_and_nothing_else(command, written, tmp_path, capfd):
    Path("stored/questions.h5").rename("stored/val.h5")
    for path in map(Path, written.split()):
        plant(path)
        before = contents(tmp_path)
        assert run(command) == 2 and path.name in capfd.readouterr().err
        assert contents(tmp_path) == before
        path.unlink()
    assert run(command) == 0
    first = [Path(name).stat().st_ino for name in written.split()]
    for number, name in enumerate(written.split()):
        os.link(name, f"kept-{number}")  # so that the new file cannot take its inode
    assert run(command) == 0
    assert all(Path(name).stat().st_ino != old for name, old in zip(written.split(), first, strict=True))


@pytest.mark.parametrize(
    "command",
    [
        "eval --checkpoint stored/a3c.pt --episodes 1 --num-processes 0 --out stored/a3c.pt",
        f"{EVAL} --scenes map.yaml --out map.yaml",
        f"{EVAL} --scenes map.yaml --out map.png",
        f"{EVAL} --out link.csv",
        f"{EVAL} --out pipe",
        f"{EVAL} --out stored/run/episodes.csv",
        "export stored/a3c.pt --out stored/run/trace.onnx",
        "scenes show map.yaml --out map.png",
        "scenes import stored/houses.h5 --out stored/houses.h5",
        "scenes generate --count 1 --out stored/questions.h5",
        "concepts --out stored/a3c.pt",
        "eqa convert stored --out stored --layout original",
    ],
)
def test_inputs_and_other_commands_outputs_are_not_replaced(command, tmp_path):
    for name in ("map.yaml", "map.png"):
        shutil.copy(SAMPLES / name, name)
    shutil.copy("stored/questions.h5", "stored/val.h5")
    Path("link.csv").symlink_to("stored/a3c.pt")
    os.mkfifo("pipe")
    before = contents(tmp_path)
    assert run(command) == 2
    assert contents(tmp_path) == before and Path("pipe").is_fifo()


def test_an_empty_file_is_filled_and_a_link_to_an_output_stays_a_link():
    Path("real.csv").touch()
    Path("link.csv").symlink_to("real.csv")
    assert run(f"{EVAL} --out link.csv") == 0
    assert Path("link.csv").is_symlink() and Path("real.csv").read_text().startswith("episode_id,")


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


@pytest.mark.parametrize("fate", ["moved", "deleted"])
def test_a_run_that_loses_its_folder_saves_elsewhere_and_spares_the_next_run(start, train, folder, fate):
    first = start("--num-processes", 1, "--save-seconds", 0.1, "--trace")
    first.advance()
    first.parent.send_signal(signal.SIGSTOP)
    steps = first.steps
    folder.rename(folder.with_name("old")) if fate == "moved" else shutil.rmtree(folder)
    train(**BRIEF)
    before = contents(folder)
    first.parent.send_signal(signal.SIGCONT)

    assert first.status() == 1 and f"was {fate} during the run" in first.output
    assert contents(folder) == before
    (safe,) = folder.parent.glob("old" if fate == "moved" else "run-rescued-*")
    assert f"safe in {safe}" in first.output
    saved = read_checkpoint(safe / "checkpoints/latest.pt").env_steps
    assert saved >= steps and summary(safe)["env_steps"] == saved
    resumed = hogwild.train(run_dir=safe, steps=saved + 1, num_processes=0, trace=False)
    assert resumed["resumed_from_step"] == saved and logged_steps(safe)[-1] > saved


@pytest.mark.parametrize("fate", ["moved", "deleted"])
@pytest.mark.parametrize(
    "writer",
    [
        "runs.checkpoint:Checkpoint.to_bytes",
        "runs.tensorboard_events:TensorBoardSink.write",
        "algorithms.replay.archive:Archive.save",
        "runs.folder:RunFolder.write_summary",
        "report.at_end:write_page",
    ],
)
def test_a_write_that_is_under_way_cannot_reach_the_next_run(folder, monkeypatch, writer, fate):
    original, name = pkgutil.resolve_name(f"hogwild.{writer}"), f"hogwild.{writer.replace(':', '.')}"

    def after_another_has_the_name(*arguments):
        monkeypatch.setattr(name, original)
        folder.rename(folder.with_name("old")) if fate == "moved" else shutil.rmtree(folder)
        for part in ("checkpoints", "tensorboard", "replay"):
            (folder / part).mkdir(parents=True)
        return original(*arguments)

    monkeypatch.setattr(name, after_another_has_the_name)
    settings = {"task": "CartPole-v1", "algo": "dqn", "replay": {"keep": True}, "mode": "train"}
    with suppress(hogwild.RunError):
        hogwild.train(**settings, num_processes=0, steps=64, run_dir=folder)
    assert not contents(folder)
    (safe,) = folder.parent.glob("old" if fate == "moved" else "run-rescued-*")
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


@pytest.mark.parametrize("stage", ["training.validation:Validation.score_final", "report.at_end:read_run"])
def test_a_folder_deleted_after_the_last_step_is_noticed(folder, monkeypatch, stage):
    def after_deleting(*arguments, original=pkgutil.resolve_name(f"hogwild.{stage}"), **options):  # noqa: B008
        shutil.rmtree(folder)
        return original(*arguments, **options)

    monkeypatch.setattr(f"hogwild.{stage.replace(':', '.')}", after_deleting)
    result = hogwild.train(task=CALM, run_dir=folder, eval_episodes=2, **BRIEF)
    safe = Path(result["run_dir"])
    assert not folder.exists() and json.loads((safe / "summary.json").read_text()) == result
    assert read_checkpoint(safe / "checkpoints/latest.pt").env_steps == result["env_steps"] > 0
