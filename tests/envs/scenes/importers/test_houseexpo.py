import gzip
import json
import math
from contextlib import suppress

import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st

from envs.scenes.sample_files import floor_of, islands, json_values, load
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers import is_scene_file
from hogwild_envs.scenes.importers.houseexpo import MAX_VERTICES

# 6 x 4 m, clockwise, with a wall 0.1 m thick that leaves a door of 1 m.
TWO_ROOMS = [[0, 0], [0, 4], [6, 4], [6, 0], [3.1, 0], [3.1, 3], [3, 3], [3, 0]]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("plans") / "plan.json"


def plan(path, verts, **more):
    path.write_text(json.dumps({"verts": verts, **more}))
    return load(path)


def wall_lines(scene):
    return shapely.multilinestrings(scene.walls.segments.reshape(-1, 2, 2))


def test_the_walls_are_the_edge_of_the_floor(path):
    scene = plan(path, TWO_ROOMS)
    assert (scene.name, scene.source) == ("plan", "houseexpo")
    assert floor_of(scene).equals(shapely.Polygon(TWO_ROOMS))
    assert wall_lines(scene).equals(shapely.LinearRing(TWO_ROOMS))
    assert scene.walls.heights_m.tolist() == [[0, scene.ceiling_m]] * 8
    assert np.array_equal(scene.to_source, np.eye(4))


@pytest.mark.parametrize(
    "verts",
    [
        TWO_ROOMS[::-1],
        [*TWO_ROOMS, TWO_ROOMS[0]],
        [vert for vert in TWO_ROOMS for _ in range(2)],
        [[str(x), str(y)] for x, y in TWO_ROOMS],
        [[0, 0], [-1, 0], *TWO_ROOMS],  # a spike
    ],
)
def test_other_spellings_of_a_ring_give_the_same_plan(path, verts):
    assert wall_lines(plan(path, verts)).equals(shapely.LinearRing(TWO_ROOMS))


def test_a_staircase_is_straightened(path):
    stairs = [[step / 100, (step + rise) / 100] for step in range(400) for rise in (0, 1)]
    scene = plan(path, [*stairs, [4, 4], [4, 0]])
    assert len(scene.walls.segments) <= 4
    assert floor_of(scene).area == pytest.approx(8, abs=0.05)


def test_a_wall_without_thickness_survives_repair(path):
    scene = plan(path, [[0, 0], [0, 4], [6, 4], [6, 0], [3, 0], [3, 3], [3, 0]])
    assert floor_of(scene).area == 24
    assert wall_lines(scene).intersects(shapely.LineString([(2, 1), (4, 1)]))
    assert not wall_lines(scene).intersects(shapely.LineString([(2, 3.5), (4, 3.5)]))


def test_both_halves_of_a_crossed_ring_are_floor(path):
    assert floor_of(plan(path, [[0, 0], [6, 4], [6, 0], [0, 4]])).area == pytest.approx(12)


def test_rooms_are_distinct_boxes_clipped_to_the_floor(path):
    left, right = [-0.1, -0.1, 3, 4.1], [3.1, -1, 7, 5]
    boxes = {"Living_Room": [left, left], "Office": [left], "Child Room": [right], "Garage": [[8, 8, 9, 9]]}
    rooms = plan(path, TWO_ROOMS, room_category=boxes).rooms
    areas = {room.kind: shapely.Polygon(room.outline).area for room in rooms}
    assert len(rooms) == 2
    assert areas == pytest.approx({"living_room": 12, "child_room": 11.6})


def test_a_far_plan_is_moved_and_to_source_moves_it_back(path):
    verts = np.add(TWO_ROOMS, [431_000.5, 5_790_000])
    scene = plan(path, verts.tolist())
    assert floor_of(scene).bounds == pytest.approx((0.5, 0, 6.5, 4))
    assert (scene.to_source @ [0.5, 0, 0, 1]).tolist() == [*verts[0], 0, 1]


@pytest.mark.parametrize("name", ["Cafe\u0301 v1.2.JSON", "Caf\u00e9 v1.2.json.gz"])
def test_the_name_is_the_stem(tmp_path, name):
    content = json.dumps({"verts": TWO_ROOMS}).encode("utf-8-sig")
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert is_scene_file(tmp_path / name)
    assert load(tmp_path / name).name == "Caf\u00e9 v1.2"


@pytest.mark.parametrize(("name", "cause"), [("map.PGM", "YAML file that names it"), ("a.txt", "expected")])
def test_other_extensions_are_not_scenes(tmp_path, name, cause):
    assert not is_scene_file(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"episodes": []}, "an episode file"),
        ({"rooms": [], "walls": []}, "empty template"),
        ([1, 2], "expected a HouseExpo plan"),
        ({"verts": []}, "at least three"),
        ({"verts": [[0, 0], [1, math.nan], [1, 0]]}, r"y of verts\[1\] is nan"),
        ({"verts": [[0, 0], [1, 1], [2, 2]]}, "no room to walk"),
        ({"verts": [[0, 0], [0, 0.2], [50, 0.2], [50, 0]]}, "no room to walk"),
        ({"verts": np.multiply(TWO_ROOMS, 1000).tolist()}, "6,000 m across.*metres"),
        ({"verts": [[0, 0]] * (MAX_VERTICES + 1)}, "the limit is 100,000"),
        ({"verts": np.random.default_rng(0).uniform(0, 9, (5000, 2)).tolist()}, "crosses itself"),
        ({"verts": TWO_ROOMS, "room_category": {"Hall": [[1, 2]]}}, "box of 'Hall'"),
    ],
)
def test_an_unusable_plan_is_explained(path, document, cause):
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"plan.json: .*{cause}"):
        load(path)


@example([(0, 2), (9, 8), (0, 4), (0, 2), (6, 6), (0, 0)])
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=3, max_size=12))
def test_any_ring_gives_a_valid_floor_or_input_error(path, verts):
    with suppress(InputError):
        scene = plan(path, verts, room_category={"Hall": [[1, 1, 5, 5]]})
        assert floor_of(scene).area >= 2
        assert shapely.MultiPoint(verts).convex_hull.buffer(1e-6).contains(wall_lines(scene))


@pytest.mark.slow
@given(json_values, json_values)
def test_garbage_raises_only_input_error(path, first, second):
    for verts, boxes in ((first, None), ([*TWO_ROOMS, first], None), (TWO_ROOMS, {"Hall": second})):
        with suppress(InputError):
            plan(path, verts, room_category=boxes)


def test_real_plans_keep_their_shape_and_their_doors(public_data):
    paths = sorted((public_data / "houseexpo").glob("*.json"))
    assert len(paths) >= 46
    for path in paths:
        scene = load(path)
        floor = floor_of(scene)
        exact = shapely.Polygon(json.loads(path.read_text())["verts"]).buffer(0)
        assert len(scene.walls.segments) < 200
        assert floor.symmetric_difference(exact).area < 0.01 * exact.length
        assert len(islands(floor, 0.18)) == len(islands(exact, 0.18)), path.name
        assert all(floor.buffer(1e-6).contains(shapely.LinearRing(room.outline)) for room in scene.rooms)
        assert bool(scene.rooms) != path.name.startswith("65043d7a")
