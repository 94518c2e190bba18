import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from envs.plans import box, room
from hogwild_envs.categories import CATEGORIES, OTHER, category_id, category_name
from hogwild_envs.scenes.generator.catalogue import MODELS
from hogwild_envs.scenes.shapes import BLOCK, MAX_PARTS, SHAPES
from hogwild_envs.scenes.triangles import triangulate_scene
from hogwild_envs.sim.camera.vectors import WIDTH


def test_ids_stay_what_trained_policies_learned():
    pinned = {"nothing": 0, "other": 4, "armchair": 5, "sofa": 27, "vase": 44, "wine_bottle": 125}
    assert {name: CATEGORIES.index(name) for name in pinned} == pinned
    assert [category_id(name) for name in CATEGORIES] == list(range(len(CATEGORIES)))


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("HousePlant", "plant"), ("TVStand", "tv_stand"), ("tv monitor", "tv"), ("GrandPiano", "grand_piano")],
)
def test_other_spellings(spelling, name):
    assert category_name(spelling) == name


def test_every_generated_category_has_an_id():
    assert OTHER not in map(category_id, MODELS)


def test_every_procthor_type_has_an_id(public_data):
    types = json.loads((public_data / "procthor/databases/asset-database.json").read_text())
    assert OTHER not in map(category_id, types)


def test_a_shape_fits_one_packet_and_only_the_block_is_one_part():
    assert max(map(len, SHAPES)) <= MAX_PARTS <= WIDTH
    assert [shape for shape in SHAPES if len(shape) < 2] == [BLOCK]


@pytest.mark.parametrize("top", [0.7, 1.6])
def test_parts_stay_inside_their_objects_box_and_span_its_height(top):
    model = replace(box(4, 3, yaw=0.7, bottom=0.2, top=top), size_m=(1.5, 0.4))
    pieces = triangulate_scene(room(objects=[replace(model, category=name) for name in CATEGORIES[OTHER:]]))
    footprint = shapely.Polygon(model.footprint()).buffer(1e-9)
    for piece in pieces[3:]:
        x, y, z = piece.vertices.T
        assert shapely.contains_xy(footprint, x, y).all(), piece.name
        np.testing.assert_allclose([z.min(), z.max()], [0.2, top], err_msg=piece.name)


def test_a_chair_faces_its_own_y():
    (*_, chair) = triangulate_scene(room(objects=[replace(box(4, 3, yaw=np.pi / 2), category="chair")]))
    x, _, z = chair.vertices.T
    assert x[z > 0.9].min() > 4.3  # it faces -x, so its back is towards +x
