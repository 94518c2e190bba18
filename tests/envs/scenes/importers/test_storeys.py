"""Which surfaces of a mesh are storeys, and what the user hears of the rest."""

import numpy as np
import pytest

from envs.scenes.buildings import (
    ONE_STOREY,
    ROOM,
    SEVERAL_STOREYS,
    WITHOUT_FLOOR,
    box,
    join,
    quads,
    slab,
    walls,
)
from hogwild_envs.scenes.import_options import ImportOptions
from hogwild_envs.scenes.importers import import_scenes
from hogwild_envs.scenes.importers.mesh.formats import read_mesh
from hogwild_envs.scenes.importers.mesh.orientation import TURNS, detect_up
from hogwild_envs.scenes.importers.mesh.storeys import find_storeys
from hogwild_envs.scenes.importers.mesh.voxels import TriangleSoup
from hogwild_envs.scenes.library import open_scenes

BUILDINGS = ONE_STOREY | SEVERAL_STOREYS
Z_UP = ImportOptions(up="z")


def saved(folder, triangles):
    lines = ("v {} {} {}\nv {} {} {}\nv {} {} {}\nf -3 -2 -1\n".format(*one.ravel()) for one in triangles)
    (folder / "building.obj").write_text("".join(lines))
    return folder / "building.obj"


def check(scenes, expected):
    heights_m, areas_m2 = zip(*expected, strict=True)
    assert [scene.origin[2] for scene in scenes] == pytest.approx(heights_m, abs=0.01)
    assert [scene.floor_area_m2() for scene in scenes] == pytest.approx(areas_m2, rel=0.05)


@pytest.mark.parametrize("name", WITHOUT_FLOOR)
def test_walls_without_a_floor_stand_on_one(tmp_path, name):
    triangles, expected = WITHOUT_FLOOR[name]
    scenes = import_scenes(saved(tmp_path, triangles @ TURNS["y"]))
    assert scenes[0].to_source[:3, 2].tolist() == [0, 1, 0]
    check(scenes, expected)


@pytest.mark.parametrize("up", ["x", "z"])
def test_the_up_axis_of_walls_without_a_floor(up):
    assert detect_up(TriangleSoup.of(WITHOUT_FLOOR["thick walls"][0] @ TURNS[up])) == up


@pytest.mark.parametrize("name", BUILDINGS)
def test_storeys_are_those_that_an_owner_counts(tmp_path, name):
    triangles, expected = BUILDINGS[name]
    cos, sin = np.cos(0.4), np.sin(0.4)
    turned = triangles @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    check(import_scenes(saved(tmp_path, turned), Z_UP), expected)


def test_open_ground_on_a_thick_base_is_no_roof():
    yard, pit = box(0, 0, -1, 9, 9, 0), box(10, 0, -3.1, 13, 3, -3)
    assert [storey.level_m for storey in find_storeys(TriangleSoup.of(join(yard, pit)))] == [0, -3]


@pytest.mark.parametrize(
    ("triangles", "cause", "area_m2"),
    [
        (ONE_STOREY["attic"][0], "no steps lead to", 7.9 * 2.8),  # with room to stand
        (
            join(box(0, 0, -0.2, 8, 6, 0), quads([(8, 0, 0), (18, 0, 2), (18, 6, 2), (8, 6, 0)])),
            "ramps",
            6.5 * 6,  # the floor goes on to a step above its reach
        ),
        (
            join(ROOM, box(0, 1.7, 0, 8, 1.8, 2.7), *(box(x, 0, 0, x + 0.1, 1.7, 2.7) for x in (2, 4, 6))),
            "separate pieces",
            7.4 * 1.55,
        ),
    ],
    ids=["attic", "hillside", "cubicles"],
)
def test_floor_that_is_left_out_is_reported_even_from_the_cache(tmp_path, caplog, triangles, cause, area_m2):
    path = saved(tmp_path, triangles)
    for _ in range(2):
        caplog.clear()
        (lost,) = open_scenes(path, options=Z_UP).load(0).left_out
        assert lost.area_m2 == pytest.approx(area_m2, rel=0.08)
        assert "left out" in caplog.text and cause in caplog.text


@pytest.mark.parametrize("name", ["counter and sofa", "racks", "parapet", "mansard"])
def test_roofs_and_furniture_are_not_free_space(name):
    (storey,) = find_storeys(TriangleSoup.of(ONE_STOREY[name][0]))
    assert sum(storey.left_out.values()) < 0.5


def test_the_top_of_a_long_closed_rack_is_no_loft():
    hall = join(slab(0, 24, 8), walls(24, 8, top=6), slab(6.2, 24, 8))
    (storey,) = find_storeys(TriangleSoup.of(join(hall, box(2, 3, 0, 22, 5.2, 3))))
    assert sum(storey.left_out.values()) < 0.5


def test_a_public_plan_is_the_same_without_its_floor_and_ceiling(tmp_path, public_data):
    path = public_data / "meshes" / "house_expo_room_1451.ply"
    triangles = read_mesh(path).triangles
    (whole,), (bare,) = map(
        import_scenes, (path, saved(tmp_path, triangles[np.ptp(triangles[..., 2], 1) > 0]))
    )
    assert bare.floor_shape().symmetric_difference(whole.floor_shape()).area < 0.1
