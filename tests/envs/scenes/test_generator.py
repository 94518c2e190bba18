import hashlib
import itertools
import math
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import read_episodes
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.generator.boxes import Box, trace_rings
from hogwild_envs.scenes.generator.furniture import COLOURS
from hogwild_envs.scenes.generator.wall_features import WallFeatures
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.scene import NO_INDEX
from hogwild_envs.tasks.pointnav import PointNavEpisodes

DATA = Path(__file__).resolve().parents[3] / "data"
RADIUS_M = 0.18
HOUSE_COUNT = int(os.environ.get("HOGWILD_TEST_HOUSES", 300))


@pytest.fixture(scope="module")
def houses():
    return [generate_house("train", index) for index in range(HOUSE_COUNT)]


def floor_of(house):
    return shapely.Polygon(house.floor[0], house.floor[1:])


def footprints(objects):
    return np.array([shapely.Polygon(item.footprint()) for item in objects], dtype=object)


def standing(house):
    return [item for item in house.objects if item.support == NO_INDEX]


def test_two_boxes_and_the_gap_between_them_trace_to_one_ring():
    tiles = [(Box(0, 0, 2, 2), 0), (Box(2, 0, 3, 1), 0), (Box(3, 0, 5, 2), 0)]
    (ring,) = trace_rings(tiles)
    points = [point for point, _ in ring]
    start = points.index((0, 0))
    assert points[start:] + points[:start] == [(0, 0), (5, 0), (5, 2), (3, 2), (3, 1), (2, 1), (2, 2), (0, 2)]


@pytest.mark.parametrize("order", [1, -1])
def test_two_piers_on_one_wall_come_in_the_order_of_the_wall(order):
    piers = [[(x, 0), (x, 1), (x + 1, 1), (x + 1, 0)] for x in (1, 3)]
    ring = WallFeatures(piers=piers[::order]).reshape([(corner, 0) for corner in Box(0, 0, 5, 2).corners()])
    assert [point for point, _ in ring] == [(0, 0), *piers[0], *piers[1], (5, 0), (5, 2), (0, 2)]


@pytest.mark.slow
def test_a_house_is_the_same_in_another_process():
    code = "from hogwild_envs.scenes.generator import *; print(generate_house('val', 17))"
    other = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "5"})
    house = generate_house("val", 17)
    assert house.name == "val-000017"
    assert other.decode() == f"{house}\n"


def test_a_name_keeps_its_house():
    digest = hashlib.sha256()
    for house in (generate_house(split, index) for split in ("train", "val", "test") for index in range(8)):
        for points in house.walls.segments, [item.footprint() for item in house.objects]:
            # In micrometres, since the last digit of a sine depends on the platform.
            digest.update(np.rint(np.multiply(points, 1e6)).astype("<i8").tobytes())
        digest.update(repr(([room.kind for room in house.rooms], house.surfaces)).encode())
    assert digest.hexdigest()[:16] == "16c0a6e3ef7819e5"


def test_splits_and_seeds_share_no_house_and_no_name():
    settings = itertools.product(("train", "val", "test"), range(15), (0, 1))
    houses = [generate_house(split, index, seed=seed) for split, index, seed in settings]
    assert len({house.walls.segments.tobytes() for house in houses}) == 90
    assert len({house.name for house in houses}) == 90


@pytest.mark.parametrize("count", range(1, 13))
def test_the_number_of_rooms_can_be_fixed(count):
    for index in range(5):
        assert len(generate_house("val", index, min_rooms=count, max_rooms=count).rooms) == count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "valid"}, "Did you mean 'val'"),
        ({"index": -1}, "index is -1"),
        ({"max_rooms": 13}, "max_rooms is 13"),
        ({"min_rooms": 5, "max_rooms": 4}, "max_rooms is 4"),
    ],
)
def test_impossible_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        generate_house(**{"split": "val", "index": 0} | arguments)


def test_full_height_walls_are_exactly_the_edge_of_the_floor(houses):
    for house in houses:
        floor = floor_of(house)
        assert floor.is_valid, house.name
        solid = house.walls.segments[house.walls.heights_m[:, 0] == 0].reshape(-1, 2, 2)
        assert shapely.equals(shapely.multilinestrings(solid), floor.boundary), house.name
        assert np.linalg.norm(solid[:, 0] - solid[:, 1], axis=1).min() > 0.005, house.name
        assert (house.walls.heights_m[:, 1] == house.ceiling_m).all()
        assert set(house.walls.surfaces) <= set(range(len(house.surfaces)))


def test_rooms_lie_on_the_floor_with_walls_between_them(houses):
    for house in houses:
        rooms = np.array([shapely.Polygon(room.outline) for room in house.rooms])
        assert shapely.is_valid(rooms).all(), house.name
        assert shapely.covers(shapely.Polygon(house.floor[0]).buffer(1e-6), rooms).all(), house.name
        for first, second in itertools.combinations(rooms, 2):
            assert first.distance(second) > 0.09, house.name


def test_each_door_is_an_open_gap_between_its_rooms_under_two_lintel_faces(houses):
    for house in houses:
        floor = floor_of(house).buffer(1e-6)
        furniture = footprints(house.objects)
        lintels = shapely.linestrings(house.walls.segments.reshape(-1, 2, 2))[house.walls.heights_m[:, 0] > 0]
        for door in house.doors:
            gap = shapely.LineString(np.reshape(door.segment, (2, 2)))
            approach = gap.buffer(0.6, cap_style="flat").buffer(-1e-6)
            assert gap.length >= 0.6
            assert floor.covers(approach), house.name
            assert not shapely.intersects(approach, furniture).any(), house.name
            for room in door.rooms:
                assert shapely.Polygon(house.rooms[room].outline).distance(gap.centroid) < 0.13
            faces = shapely.dwithin(gap.centroid, lintels, 0.13).sum()
            assert faces == (2 if door.height_m < house.ceiling_m else 0), house.name


def test_an_agent_can_reach_every_room_and_door_past_the_furniture(houses):
    for house in houses:
        free = floor_of(house).difference(shapely.union_all(footprints(standing(house))))
        parts = shapely.get_parts(free.buffer(-RADIUS_M, join_style="mitre"))
        reachable = max(parts, key=lambda part: part.area)
        assert reachable.area > 0.95 * shapely.area(parts).sum(), house.name
        for room in house.rooms:
            assert reachable.intersection(shapely.Polygon(room.outline)).area > 0.2, house.name
        for door in house.doors:
            assert reachable.contains(shapely.Point(np.reshape(door.segment, (2, 2)).mean(axis=0))), (
                house.name
            )


def test_furniture_stands_apart_in_its_room_and_small_things_stand_on_it(houses):
    for house in houses:
        shapes = footprints(house.objects)
        floor = floor_of(house)
        for item, shape in zip(house.objects, shapes, strict=True):
            assert floor.covers(shape) and shapely.Polygon(house.rooms[item.room].outline).covers(shape)
            assert COLOURS[item.colour_name] == item.colour
            assert item.bottom_m < item.top_m < house.ceiling_m
            if item.support == NO_INDEX:
                assert item.bottom_m == 0
            else:
                assert item.bottom_m == house.objects[item.support].top_m
                assert shapes[item.support].buffer(1e-6).covers(shape)
        on_floor = footprints(standing(house))
        assert shapely.STRtree(on_floor).query(on_floor, "intersects").shape[1] == len(on_floor), house.name


def test_furniture_faces_into_the_room(houses):
    for house in houses:
        floor = floor_of(house)
        for item in house.objects:
            if item.category in ("sofa", "toilet", "bed", "fridge", "wardrobe"):
                forward = np.array([-math.sin(item.yaw_rad), math.cos(item.yaw_rad)])
                assert floor.contains(shapely.Point(item.centre + forward * (item.size_m[1] / 2 + 0.3)))


def test_rooms_have_the_furniture_of_their_kind(houses):
    furnished = [house for house in houses if house.objects]
    pairs = Counter(
        pair
        for house in furnished
        for pair in {(house.rooms[o.room].kind, o.category, o.room) for o in house.objects}
    )
    rooms = Counter(room.kind for house in furnished for room in house.rooms)
    for kind, category in [("bedroom", "bed"), ("bathroom", "toilet"), ("living_room", "sofa")]:
        assert (
            sum(count for pair, count in pairs.items() if pair[:2] == (kind, category)) > 0.85 * rooms[kind]
        )
    assert {kind for kind, category, _ in pairs if category == "toilet"} == {"bathroom"}
    assert {"chair", "bed", "plant", "toilet", "tv", "sofa"} <= {category for _, category, _ in pairs}


def test_houses_vary_widely(houses):
    def share(condition):
        return np.mean([bool(condition(house)) for house in houses])

    def slanted(house):
        runs = house.walls.segments[:, 2:] - house.walls.segments[:, :2]
        return np.mean(np.abs(runs).min(axis=1) > 1e-9)

    areas_m2 = [floor_of(house).area for house in houses]
    assert 7 < min(areas_m2) < 20 and max(areas_m2) > 500
    assert {len(house.rooms) for house in houses} == set(range(1, 13))
    assert 0.3 < share(lambda house: not house.objects) < 0.5
    assert 0.1 < share(lambda house: slanted(house) > 0.9) < 0.3
    assert share(lambda house: 0 < slanted(house) < 0.9) > 0.15
    assert share(lambda house: len(house.doors) == len(house.rooms) - 1) > 0.3
    assert share(lambda house: len(house.doors) >= len(house.rooms)) > 0.25
    assert share(lambda house: any(room.kind == "corridor" for room in house.rooms)) > 0.4
    assert share(lambda house: floor_of(house).area < 0.8 * floor_of(house).oriented_envelope.area) > 0.3


@pytest.mark.parametrize("split", ["val", "test"])
def test_the_fixed_episodes_still_have_their_lengths_in_the_generated_houses(split):
    library = open_scenes(None, split=split)
    stored = read_episodes(DATA / "episodes" / f"pointnav_{split}.json.gz")
    assert Counter(episode.scene for episode in stored) == {library.name(index): 5 for index in range(200)}

    chosen = [episode for episode in stored if library.index(episode.scene) % 3 == 0]
    played = PointNavEpisodes(library, chosen)
    paths = [played.shortest_path(row) for row in range(len(chosen))]
    np.testing.assert_allclose(
        [np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths],
        [episode.geodesic_m for episode in chosen],
        rtol=0.02,
        err_msg="the houses have changed; run scripts/make_samples.py",
    )
