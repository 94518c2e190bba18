import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.library import check_scenes, open_scenes, usable_scenes
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.scenes.scene_names import unique_names

HOUSES = [generate_house("test", index) for index in range(3)]


def write_plan(path, width_m=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"verts": [[0, 0], [0, 3], [width_m, 3], [width_m, 0]]}))
    return path


def names(library):
    return [library.name(index) for index in range(len(library))]


@pytest.mark.parametrize(
    ("source", "split", "count", "last"),
    [
        (None, "train", 1_000_000, "train-999999"),
        (None, "val", 200, "val-000199"),
        ("generated:test", "train", 200, "test-000199"),
        ("generated:train:1000", "val", 1000, "train-000999"),
    ],
)
def test_generated_houses(source, split, count, last):
    library = pickle.loads(pickle.dumps(open_scenes(source, split=split)))
    assert len(library) == count
    assert library.name(count - 1) == library.load(count - 1).name == last
    assert library.index(last) == count - 1
    with pytest.raises(IndexError):
        library.load(count)


@pytest.mark.parametrize(
    "name", ["val-000200", "train-000003", "val-3", "val-²", "val-", "val-" + "9" * 5000]
)
def test_other_names_are_not_in_a_generated_split(name):
    assert open_scenes("generated:val").index(name) is None


@pytest.mark.parametrize("source", ["generated:", "generated:valid", "generated:val:0", "generated:val:ten"])
def test_misspelt_generated_sources_are_refused(source):
    with pytest.raises(InputError, match=r"split|count"):
        open_scenes(source)


def test_scenes_in_memory_get_unique_names():
    library = open_scenes([HOUSES[0], HOUSES[1], HOUSES[0]])
    assert names(library) == ["test-000000", "test-000001", "test-000000-2"]
    assert library.load(2).name == "test-000000-2"
    assert open_scenes(library) is library
    assert open_scenes(HOUSES[1]).load(0) is HOUSES[1]
    for source in ([], [HOUSES[0], "a.json"], 3):
        with pytest.raises(InputError):
            open_scenes(source)


def test_a_folder_is_searched_in_order_without_its_litter(tmp_path):
    for name in ("b.JSON", "a/map.json", "c/d/map.json", "e/d/map.json", "cafe\u0301 1.json"):
        write_plan(tmp_path / name)
    for litter in ("._b.json", ".git/x.json", "__MACOSX/b.json", "notes.txt", "a/map.pgm"):
        write_plan(tmp_path / litter)
    write_pack(tmp_path / "houses.h5", [HOUSES[0], replace(HOUSES[1], name="b")])
    (tmp_path / "a/loop").symlink_to(tmp_path)

    library = open_scenes(tmp_path)

    expected = ["a/map", f"{tmp_path.name}/b", "c/d/map", "caf\xe9 1", "e/d/map", "test-000000", "houses/b"]
    assert names(library) == [scene.name for scene in usable_scenes(library)] == expected
    assert [library.index(name) for name in [*expected, "map"]] == [*range(7), None]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "a/b", "a-2"]), min_size=1, max_size=3), max_size=8))
def test_names_never_collide(paths):
    assert len(set(unique_names(paths))) == len(paths)


def test_a_pickled_library_works_from_another_directory(tmp_path, monkeypatch):
    write_pack(tmp_path / "houses.h5", HOUSES)
    monkeypatch.chdir(tmp_path)
    library = open_scenes("houses.h5")
    library.load(0)
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(library))
    assert np.array_equal(copy.load(2).walls.segments, HOUSES[2].walls.segments)


def test_home_expands(tmp_path, monkeypatch):
    write_plan(tmp_path / "plans/flat.json")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert names(open_scenes("~/plans")) == ["flat"]


def test_files_are_parsed_only_when_loaded(tmp_path):
    library = open_scenes(write_plan(tmp_path / "flat.json").parent)
    write_plan(tmp_path / "flat.json", width_m=7)
    assert np.ptp(library.load(0).floor[0][:, 0]) == pytest.approx(7)


def test_a_replaced_pack_is_not_taken_for_the_old_one(tmp_path):
    write_pack(tmp_path / "houses.h5", HOUSES)
    library = open_scenes(tmp_path / "houses.h5")
    write_pack(tmp_path / "houses.h5", HOUSES[1:])
    for index in (0, 2):
        with pytest.raises(InputError, match="replaced"):
            library.load(index)


def test_bad_files_are_named_and_lose_no_other(tmp_path, caplog):
    write_plan(tmp_path / "c.json")
    write_plan(tmp_path / "e.json")
    (tmp_path / "a.json").write_text("{")
    (tmp_path / "b.h5").write_text("not a pack")
    (tmp_path / "d.json").symlink_to(tmp_path / "gone.json")
    library = open_scenes([tmp_path, tmp_path / "f.json"])

    check_scenes(library)
    assert [record.args[0] for record in caplog.records] == ["a", "b"]
    caplog.clear()
    assert [scene.name for scene in usable_scenes(library)] == ["c", "e"]
    assert [record.args[0] for record in caplog.records] == ["a", "b", "d", "f"]


def test_nothing_usable_is_one_error_with_the_causes(tmp_path, caplog):
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text("{")
    with pytest.raises(InputError, match=r"(?s)None of the 2 .*a\.json.*b\.json"):
        check_scenes(open_scenes(tmp_path))
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.json", "does not exist"),
        ("empty", "no scene files"),
        ("plan.dwg", "not a known kind"),
        ("map.PGM", "give the map's YAML"),
        ("houses.h5", "not a scene pack"),
        ("x" * 300, "Cannot read"),
    ],
)
def test_unusable_paths_are_explained(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    for file in ("plan.dwg", "map.PGM", "houses.h5"):
        (tmp_path / file).write_text("P2")
    with pytest.raises(InputError, match=message):
        open_scenes(tmp_path / name)


def test_public_maps_are_named_by_folder_where_stems_collide(public_data):
    library = open_scenes(public_data / "ros")
    assert len(library) == 20
    assert {"pal_office/map", "mir_maze/maze", "depot"} <= set(names(library))
    assert library.load(library.index("turtlebot3_world/map")).name == "turtlebot3_world/map"
