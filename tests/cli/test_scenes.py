import logging
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from envs.scenes.sample_files import save_map
from envs.scenes.test_left_out import CUPBOARDS, TOLD, room_and
from hogwild.cli.scenes import COMMANDS, main
from hogwild.metrics.console import logging_to_terminal
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import read_episodes
from hogwild_envs.scenes.generator import SPLIT_SIZES, generate_house
from hogwild_envs.scenes.library import open_scenes, usable_scenes

DATA = Path(__file__).resolve().parents[2] / "data"


@pytest.fixture(autouse=True)
def beside_the_samples(tmp_path, monkeypatch):
    shutil.copytree(DATA / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)


def run(command):
    main(command.split())


def scenes_in(path):
    return list(usable_scenes(open_scenes(path)))


def test_generate_writes_the_houses_of_a_split(capsys):
    run("generate --out new/folder/val.h5 --count 3 --split val")
    assert "Wrote 3 houses" in capsys.readouterr().out
    assert np.array_equal(scenes_in("new/folder/val.h5")[2].floor[0], generate_house("val", 2).floor[0])


@pytest.mark.parametrize("split", SPLIT_SIZES)
def test_generate_and_show_know_every_split(split, capsys):
    run(f"generate --out a.h5 --count 2 --split {split}")
    assert np.array_equal(scenes_in("a.h5")[1].walls.segments, generate_house(split, 1).walls.segments)
    run(f"show generated:{split}:2")
    assert f"{split}-000001" in capsys.readouterr().out


def test_generate_follows_its_seed_and_room_limits():
    run("generate --out a.h5 --count 20 --seed 4 --min-rooms 2 --max-rooms 3")
    houses = scenes_in("a.h5")
    assert {len(house.rooms) for house in houses} == {2, 3}
    assert houses[0].name == "train-000000-seed4-rooms2to3"


def test_import_names_bad_files_and_keeps_the_rest(capsys, caplog):
    Path("samples/broken.json").write_text("{")
    run("import samples missing.json --out all.h5")
    assert Counter(scene.source for scene in scenes_in("all.h5")) == {
        "generated": 8,
        "houseexpo": 1,
        "ros": 1,
    }
    assert "broken.json" in caplog.text and "missing.json" in caplog.text
    assert "Wrote 10 scenes to all.h5; skipped 2" in capsys.readouterr().out


def test_import_of_nothing_usable_writes_nothing():
    Path("broken.json").write_text("{")
    with pytest.raises(InputError, match=r"broken\.json"):
        run("import --scenes broken.json --out all.h5")
    assert sorted(path.name for path in Path().iterdir()) == ["broken.json", "samples"]


def test_show_lists_the_floor_area(capsys):
    Path("room.json").write_text('{"verts": [[0, 0], [0, 3], [4, 3], [4, 0]]}')
    run("show room.json")
    row = capsys.readouterr().out.splitlines()[1]
    assert " ".join(row.split()) == "room houseexpo 4.0 x 3.0 12.0 0 0 0 4"


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ("samples/map.yaml", (1024, 1024)),
        ("--scenes samples --name plan", (1024, 1024)),
        ("--count 6", (960, 640)),
    ],
)
def test_show_draws_one_scene_or_a_sheet(arguments, size):
    run(f"show {arguments} --out picture.PNG")
    with Image.open("picture.PNG") as picture:
        assert (picture.format, picture.size) == ("PNG", size)


def test_episodes_are_spread_over_the_scenes_and_follow_the_seed():
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run(f"episodes samples --out {name}.json.gz --count 20 --seed {seed}")
    first, same, other = (read_episodes(f"{name}.json.gz") for name in "abc")
    assert list(Counter(episode.scene for episode in first).values()) == [2] * 10
    assert first == same != other


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate --out a.h5 --count 0", "--count is 0"),
        ("generate --out a.h5 --min-rooms 5 --max-rooms 4", "--max-rooms is 4"),
        ("generate --count 1", "required: --out"),
        ("generte --out a.h5", "Did you mean 'generate'"),
        ("show --up w", "--up is 'w'"),
        ("show --scale 0", "--scale is 0"),
        ("view --out a.png --pose 1 2", "--pose"),
        ("generate --out a.txt", "ends in .h5"),
        ("generate --out samples", "name of a file"),
        ("generate --out samples/plan.json/a.h5", "Cannot write"),
        ("import --out a.h5", "nothing to import"),
        ("import samples --out samples/houses.h5", "one of the inputs"),
        ("episodes samples/plan.json --out samples/../samples/plan.json", "one of the inputs"),
        ("show samples/map.yaml --out samples/map.png", "one of the inputs"),
        ("show samples --scenes samples/plan.json", "given twice"),
        ("show samples --name attic", "no scene called 'attic'"),
    ],
)
def test_bad_input_is_explained_and_changes_no_file(command, message):
    with pytest.raises(InputError, match=message):
        run(command)
    for original in (DATA / "samples").iterdir():
        assert Path("samples", original.name).read_bytes() == original.read_bytes()


@pytest.mark.parametrize("flag", ["--up -z", "--up=-z"])
def test_an_axis_may_be_negative(flag):
    Path("floor.obj").write_text("v 0 0 0\nv 4 0 0\nv 4 3 0\nv 0 3 0\nf 4 3 2 1\n")
    run(f"import floor.obj {flag} --out floor.h5")
    assert scenes_in("floor.h5")[0].to_source[2, 2] == -1


def test_the_scenes_may_follow_a_pose(capsys):
    run("view --width 16 --height 16 --out a.png --pose 1 -2.5 -90 samples/plan.json")
    assert "plan from --pose 1.00 -2.50 -90" in capsys.readouterr().out


def test_help_lists_each_command_and_its_flags(capsys):
    run("--help")
    listing = capsys.readouterr().out
    for name in COMMANDS:
        with pytest.raises(SystemExit, match="0"):
            run(f"{name} --help")
        assert name in listing and "--out" in capsys.readouterr().out


@pytest.mark.slow
def test_the_commands_do_not_import_torch():
    code = (
        "import sys, hogwild.cli.scenes as s; s.main(['show', 'samples']); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_each_command_tells_once_whoever_repeats_it(tmp_path, caplog):
    path = save_map(tmp_path, room_and(*CUPBOARDS))
    for command in (1, 2):
        with logging_to_terminal():
            open_scenes(path).load(0)
            open_scenes(path).load(0)
            logging.getLogger("hogwild").warning("%s", caplog.messages[0])  # as a worker's arrives
        assert caplog.text.count(TOLD) == command


def test_show_lists_the_share(tmp_path, capsys):
    main(["show", str(save_map(tmp_path, room_and(*CUPBOARDS)))])
    heading, row, _ = capsys.readouterr().out.splitlines()
    assert heading.endswith("left out")
    assert row.endswith("17%")
