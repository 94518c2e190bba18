import gzip
import json
import math
import pickle
import shutil
from contextlib import suppress

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.scenes.sample_files import DATA, json_values, load, walkable
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.import_options import ImportOptions
from hogwild_envs.scenes.importers import import_scenes
from hogwild_envs.scenes.importers.procthor.assets import AssetDatabase
from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.scenes.pack import write_pack

SAMPLE = DATA / "procthor" / "house.json"
DATABASE = SAMPLE.with_name("asset-database.json")


@pytest.fixture(scope="module")
def scene():
    return load(SAMPLE)


@pytest.fixture
def house():
    return json.loads(SAMPLE.read_text())


def imported(folder, house):
    (folder / "house.json").write_text(json.dumps(house))
    return import_scenes(folder / "house.json", ImportOptions(assets=DATABASE))[0]


def heights_at(scene, x, y):
    lines = shapely.linestrings(scene.walls.segments.reshape(-1, 2, 2))
    return sorted(scene.walls.heights_m[shapely.dwithin(lines, shapely.Point(x, y), 0.01)].tolist())


def first(scene, category):
    return next(item for item in scene.objects if item.category == category)


def unreached_rooms(scene, radius_m, height_m):
    largest = walkable(scene, radius_m, height_m)[0]
    return [room.kind for room in scene.rooms if (largest & shapely.Polygon(room.outline)).area < 0.5]


def test_holes_are_cut_from_both_twins_of_a_wall(scene):
    assert heights_at(scene, 4, 2) == [[2.1, 2.6]] * 2  # 0.5 to 1.5 m from the wall's start at z = 3
    assert heights_at(scene, 4, 1) == [[0, 2.6]] * 2
    assert heights_at(scene, 6, 3) == []  # open plan
    assert heights_at(scene, 9, 1.5) == [[0, 2.1], [2.1, 2.6]]  # the front door stays shut
    assert heights_at(scene, 2, 6) == [[0, 1], [1, 2.1], [2.1, 2.6]]  # a window has a pane
    assert [{scene.rooms[k].kind for k in door.rooms} for door in scene.doors] == [
        {"bedroom", "living_room"},
        {"living_room", "kitchen"},
    ]
    assert scene.floor_shape().area == pytest.approx(54)


def test_unitys_left_handed_frame_is_not_mirrored(scene):
    bed, chair = first(scene, "bed"), first(scene, "chair")
    assert bed.footprint().min(axis=0) == pytest.approx((0.05, 3.3))
    assert bed.footprint().max(axis=0) == pytest.approx((2.05, 4.7))
    front = chair.footprint()[3] - chair.footprint()[0]  # Unity's yaw takes +z towards +x
    assert front / 0.5 == pytest.approx((math.sin(math.radians(30)), math.cos(math.radians(30))))
    assert (scene.to_source @ (1, 2, 3, 1)).tolist() == [1, 3, 2, 1]


def test_children_rest_on_their_parent_or_its_arm(scene):
    pillow, mug = first(scene, "pillow"), first(scene, "mug")
    assert (pillow.bottom_m, pillow.top_m) == pytest.approx((0.525, 0.675))
    assert scene.objects[pillow.support].category == "bed"
    assert shapely.Polygon(scene.objects[mug.support].footprint()).contains(shapely.Point(mug.centre))
    assert scene.rooms[mug.room].kind == "kitchen"


def test_an_l_shaped_counter_leaves_its_corner_free(scene):
    arms = [shapely.Polygon(item.footprint()) for item in scene.objects if item.category == "counter"]
    assert shapely.union_all(arms).bounds == pytest.approx((6.45, 4.05, 8.95, 5.95))
    assert not shapely.contains_xy(arms, 8, 5.4).any()


def test_a_tipped_object_gets_the_box_around_it(tmp_path, house):
    house["objects"][2]["rotation"] = {"x": 90, "y": 0, "z": 0}
    chair = first(imported(tmp_path, house), "chair")
    assert (*chair.size_m, chair.top_m - chair.bottom_m) == pytest.approx((0.45, 0.9, 0.5))


def test_only_known_colours_are_named(tmp_path, house):
    house["objects"][1]["material"] = {"color": {"r": 0.8, "g": 0.1, "b": 0.1}}
    scene = imported(tmp_path, house)
    assert (first(scene, "sofa").colour, first(scene, "sofa").colour_name) == ((204, 26, 26), "red")
    assert first(scene, "bed").colour_name == ""
    assert scene.surfaces[scene.rooms[0].floor_surface].texture == "wood"


def test_older_and_holodeck_spellings_give_the_same_walls(tmp_path, house, scene):
    for wall in house["walls"]:
        wall["material"] = wall["material"]["name"]
        wall["polygon"] = [wall["polygon"][k] for k in (0, 2, 3, 1)]
    for hole in house["doors"] + house["windows"]:
        hole["boundingBox"] = dict(zip(("min", "max"), hole.pop("holePolygon"), strict=True))
    older = imported(tmp_path, house)
    assert np.array_equal(older.walls.segments, scene.walls.segments)
    assert older.surfaces == scene.surfaces


def test_holodecks_own_assets_take_their_outlines(tmp_path, house):
    def item(name, x, height_m, z, yaw_deg=0, **more):
        position, rotation = {"x": x, "y": height_m, "z": z}, {"x": 0, "y": yaw_deg, "z": 0}
        return {"id": name, "assetId": "0bed" * 8, "position": position, "rotation": rotation, **more}

    outline_cm = [[145, 120], [145, 280], [55, 280], [55, 120]]  # with 10 cm to spare
    piano = item("piano-0 (study)", 1, 0.6, 2, 90, vertices=outline_cm)
    table = item("coffee_table-0 (study)", 3, 0.2, 2)
    book = item("book-0|coffee_table-0 (study)", 3, 0.42, 2)
    house |= {"objects": [piano, table, book], "floor_objects": [piano, table]}
    house["walls"] = [wall for wall in house["walls"] if not wall.get("empty")]
    house["open_walls"] = {"segments": [[[4, 3], [9, 3]]]}
    scene = imported(tmp_path, house)
    piano, table, book = scene.objects
    assert [one.category for one in scene.objects] == ["other", "coffee_table", "book"]
    assert (*piano.size_m, piano.bottom_m, piano.top_m) == pytest.approx((1.5, 0.8, 0, 1.2))
    assert (book.support, book.bottom_m) == (1, pytest.approx(table.top_m))
    assert scene.doors[-1].segment == (4, 3, 9, 3)


def test_holodecks_names_go_by_their_last_noun_and_asset_ids_by_their_last_known_one(tmp_path, house):
    names = {
        "table books-0|coffee table-0 (lounge)": "book",
        "tv console-0 (lounge)": "tv_stand",
        "plant stand-0 (lounge)": "side_table",
        "toilet brush-0 (bath)": "other",
        "green wall-0 (lounge)": "other",
    }
    place = {"position": {"x": 2, "y": 0.3, "z": 2}}
    house["objects"] = [{"id": name, "assetId": "0bed" * 8, **place} for name in names]
    house["objects"].append({"id": "2|0", "assetId": "RoboTHOR_side_table_oak_v", **place})
    assert [one.category for one in imported(tmp_path, house).objects] == [*names.values(), "side_table"]


def test_without_a_database_sizes_are_typical_and_it_says_so_once(tmp_path, caplog, scene):
    path = tmp_path / "a" / "b" / "house.json"
    path.parent.mkdir(parents=True)
    shutil.copy(SAMPLE, path)
    guessed, _ = load(path), load(path)
    assert caplog.text.count("typical sizes") == 1
    assert [item.category for item in guessed.objects] == [item.category for item in scene.objects]
    assert (first(guessed, "sofa").size_m, first(guessed, "sofa").top_m) == ((1.9, 0.88), 0.8)
    (tmp_path / "databases").mkdir()
    shutil.copy(DATABASE, tmp_path / "databases")
    assert first(load(path), "sofa").size_m == (2.0, 0.9)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("val.jsonl.gz", lambda texts: gzip.compress("\n".join(texts).encode())),
        ("val.JSONL", lambda texts: "\r\n\r\n".join(["# three houses", *texts]).encode("utf-16")),
        ("val.json", lambda texts: "\n".join(texts).encode("utf-8-sig")),
        ("val.json.gz", lambda texts: gzip.compress(f"[\n{','.join(texts)}]".encode())),
    ],
)
def test_a_file_of_many_houses_gives_a_scene_each(tmp_path, house, name, encode):
    texts = [json.dumps(house), '{"rooms": [], "walls": []}', json.dumps(house | {"objects": []})]
    (tmp_path / name).write_bytes(encode(texts))
    shutil.copy(DATABASE, tmp_path)
    library = pickle.loads(pickle.dumps(open_scenes(tmp_path)))
    assert {scene.name: len(scene.objects) for scene in usable_scenes(library)} == {"val-0": 7, "val-2": 0}
    with pytest.raises(InputError, match="house 1: the house has no rooms"):
        library.load(1)


def test_a_cut_off_file_of_houses_is_refused(tmp_path):
    (tmp_path / "val.jsonl.gz").write_bytes(gzip.compress(SAMPLE.read_bytes() * 50)[:-40])
    with pytest.raises(InputError, match="cut short"):
        open_scenes(tmp_path / "val.jsonl.gz")


@pytest.mark.parametrize(
    ("part", "changes", "cause"),
    [
        ("doors", {"wall0": "gone"}, "no wall has that id"),
        ("rooms", {"floorPolygon": []}, "from 3 to"),
        ("objects", {"position": {"x": 1, "y": math.nan, "z": 1}}, "y of position is nan"),
    ],
)
def test_a_fault_is_located(tmp_path, house, part, changes, cause):
    house[part][1] |= changes
    with pytest.raises(InputError, match=rf"house.json: {part}\[1\]: .*{cause}"):
        imported(tmp_path, house)


@given(st.data(), json_values)
def test_any_value_anywhere_gives_a_storable_scene_or_input_error(tmp_path_factory, data, value):
    node = house = json.loads(SAMPLE.read_text())
    for _ in range(data.draw(st.integers(1, 5))):
        if node and isinstance(node, dict | list):
            parent = node
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            node = node[key]
    parent[key] = value
    folder, scene = tmp_path_factory.getbasetemp(), None
    with suppress(InputError):
        scene = imported(folder, house)
    assert scene is None or write_pack(folder / "any.h5", [scene]) == 1


def test_every_room_of_the_public_houses_is_reachable(public_data):
    scenes = list(usable_scenes(open_scenes(public_data / "procthor")))
    assert (len(scenes), sum(len(scene.rooms) for scene in scenes)) == (19, 72)
    for scene in scenes:
        assert unreached_rooms(scene, 0.1, 1.5) == unreached_rooms(scene, 0.18, 0.88) == [], scene.name


def test_asset_ids_alone_give_the_databases_categories(public_data, tmp_path):
    path = public_data / "procthor/databases/asset-database.json"
    known, guessed = AssetDatabase(path, tmp_path), AssetDatabase(None, tmp_path)
    kinds = json.loads(path.read_text())
    records = [record for kind in kinds.keys() - {"Doorway", "Doorframe", "Window"} for record in kinds[kind]]
    ids = [{"assetId": record["assetId"]} for record in records]
    assert np.mean([known.find(one).category == guessed.find(one).category for one in ids]) > 0.98
