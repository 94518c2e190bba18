"""The user is told when a tenth or more of a file's free space is not in its scene."""

import logging
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hogwild_envs
from envs.scenes.sample_files import CELL_M, FREE, UNKNOWN, WALL, load, save_map, two_rooms
from hogwild_envs.scenes import conversions
from hogwild_envs.scenes.left_out import MAX_NAMED, LeftOutWarnings, share_left_out
from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.scenes.scene import LeftOut
from hogwild_envs.sim import level


def room_and(*patches, around=WALL):
    """A walled room of 25 m², and free rectangles (top, left, height, width) to the right of it."""
    pixels = np.full((110, 300), around, dtype=np.uint8)
    pixels[4:106, 4:106] = WALL
    pixels[5:105, 5:105] = FREE
    for top, left, height, width in patches:
        pixels[top : top + height, left : left + width] = FREE
    return pixels


CUPBOARDS = [(10, 120 + 30 * k, 20, 20) for k in range(5)]  # of 1 m² each
TOLD = "17% of its 30.0 m² of free space is left out: 5.0 m² is in small pieces"


@pytest.mark.parametrize(
    ("pixels", "settings", "area_m2", "cause"),
    [
        (room_and(*CUPBOARDS), {}, 5, "small pieces"),
        (room_and((10, 150, 60, 60), around=UNKNOWN), {}, 9, "few walls"),
        (room_and(*[(10 + 5 * k, 105, 2, 100) for k in range(10)]), {}, 5, "gaps under 0.15 m"),
        (room_and(*[(10 + 20 * k, 105, 4, 100) for k in range(5)], around=UNKNOWN), {}, 5, "laser rays"),
        (two_rooms(outside=255), {}, 19.2, "outside the building"),
        (two_rooms(), {"free_thresh": 0.25}, 19.2, "grey 205"),
    ],
)
def test_each_cause_is_measured_and_told(tmp_path, caplog, pixels, settings, area_m2, cause):
    scene = load(save_map(tmp_path, pixels, **settings))
    largest = max(scene.left_out, key=lambda part: part.area_m2)
    assert cause in largest.cause
    assert largest.area_m2 == pytest.approx(area_m2, rel=0.1)
    free_m2 = (pixels >= (UNKNOWN if settings else FREE)).sum() * CELL_M**2
    assert share_left_out(scene) == pytest.approx(1 - scene.floor_shape().area / free_m2, abs=0.005)
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert f"map.yaml: {share_left_out(scene):.0%} of its" in record.message
    assert cause in record.message


@pytest.mark.parametrize(("cupboards", "warnings"), [(0, 0), (2, 0), (3, 1)])
def test_less_than_a_tenth_goes_unsaid(tmp_path, caplog, cupboards, warnings):
    load(save_map(tmp_path, room_and(*CUPBOARDS[:cupboards])))
    assert len(caplog.records) == warnings


def test_a_library_and_its_copies_tell_once(tmp_path, caplog):
    library = open_scenes(save_map(tmp_path, room_and(*CUPBOARDS)))
    library.load(0)
    library.load(0)
    pickle.loads(pickle.dumps(library)).load(0)
    assert caplog.text.count(TOLD) == 1


def test_a_pack_remembers_and_names_only_a_few(tmp_path, caplog):
    scene = load(save_map(tmp_path, room_and(*CUPBOARDS)))
    scenes = [replace(scene, name=f"m{k}", left_out=scene.left_out * (k % 2)) for k in range(40)]
    write_pack(tmp_path / "maps.h5", scenes)
    caplog.clear()
    assert [s.left_out for s in usable_scenes(open_scenes(tmp_path / "maps.h5"))] == [
        s.left_out for s in scenes
    ]
    *named, more = caplog.messages
    assert [text.split()[0] for text in named] == [f"m{2 * k + 1}" for k in range(MAX_NAMED)]
    assert all(TOLD in text for text in named)
    assert "more scenes" in more


def test_the_cache_of_conversions_remembers(tmp_path, caplog, monkeypatch):
    scene = replace(load(save_map(tmp_path, room_and())), left_out=(LeftOut(area_m2=25, cause="is a roof"),))
    (tmp_path / "scan.obj").touch()
    imports = [[scene]]
    monkeypatch.setattr("hogwild_envs.scenes.conversions.private_cache_folder", lambda: tmp_path)
    monkeypatch.setattr(conversions, "read_scenes", lambda *_: imports.pop())
    for _ in range(2):
        open_scenes(tmp_path / "scan.obj").load(0)
    assert caplog.text.count("50% of its 50.0 m² of free space is left out: 25.0 m² is a roof.") == 2


@pytest.mark.slow
def test_a_conversion_is_tied_to_code_outside_the_importers_too(tmp_path):
    copy = shutil.copytree(Path(hogwild_envs.__file__).parent, tmp_path / "hogwild_envs")
    with (copy / "categories.py").open("a") as file:
        file.write("\n")
    program = "from hogwild_envs.scenes.conversions import _CODE; print(_CODE.hex())"
    changed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert changed.strip() != conversions._CODE.hex()


def test_the_warnings_of_many_workers_are_thinned_as_one(caplog):
    for worker in range(30):
        for label in ("shared", f"own{worker}"):
            LeftOutWarnings().check_parts(label, [LeftOut(area_m2=1, cause="is wet")], 1)
    logging.getLogger("hogwild_envs").warning("Something else")
    passed = [record.getMessage() for record in filter(LeftOutWarnings().filter, caplog.records)]
    assert [text.split(":")[0] for text in passed[:-2]] == [
        "shared",
        *(f"own{k}" for k in range(MAX_NAMED - 1)),
    ]
    assert "more scenes" in passed[-2]
    assert passed[-1] == "Something else"


@pytest.mark.parametrize(("radius_m", "told"), [(0.1, ""), (0.25, "17% of its 30.0 m²")])
def test_floor_that_is_too_narrow_for_the_agent_is_told_once(tmp_path, caplog, monkeypatch, radius_m, told):
    monkeypatch.setattr(level, "_warnings", LeftOutWarnings())
    scene = load(save_map(tmp_path, room_and((20, 105, 8, 125), (60, 105, 8, 125))))
    for _ in range(2):
        level.build_level(scene, radius_m=radius_m, height_m=1.5)
    assert len(caplog.records) == bool(told)
    assert all(
        told in text and "too narrow for an agent of radius 0.25 m" in text for text in caplog.messages
    )


def test_what_the_reader_and_the_agent_leave_out_adds_up(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(level, "_warnings", LeftOutWarnings())
    scene = load(save_map(tmp_path, room_and(*CUPBOARDS[:2], (60, 150, 30, 30))))
    assert not caplog.records
    level.build_level(scene, radius_m=0.1, height_m=1.5)
    assert "15% of its 29.2 m² of free space is left out: 2.3 m² is too narrow" in caplog.text
    assert "2.0 m² is in small pieces" in caplog.text
