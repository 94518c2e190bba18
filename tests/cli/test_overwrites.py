"""No command destroys what it did not write."""

import os
import shutil
from pathlib import Path

import pytest

from hogwild.cli.main import main
from runs.user_files import contents, plant

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).resolve().parents[2] / "data" / "samples"
STORED = Path(__file__).resolve().parents[1] / "release" / "stored" / "0.1.0"
EVAL = "eval --policy oracle --episodes 1 --num-processes 0"
HOUSE = "generated:val:1"


def run(command):
    try:
        main(command.split())
    except SystemExit as stop:
        return stop.code
    return 0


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
