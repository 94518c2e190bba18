import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from envs.plans import box, room
from hogwild_envs.categories import CATEGORIES, OTHER, category_id, category_name
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator.furniture import FURNITURE
from hogwild_envs.scenes.mesh_export import triangulate_scene
from hogwild_envs.scenes.solids import BLOCK, SHAPES
from hogwild_envs.sim.camera.stage import WIDTH
from hogwild_envs.tasks.objectnav.config import ObjectNavConfig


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


NAMES = {
    "chair": "office chair; stack of chairs; FoldingChair_02; chair /w clutter; recliner; chair B",
    "bed": "bunk bed; bed frame; bed with pillows; sofa bed (guest room); Mattress.001",
    "plant": "table plant; plants; plant in a pot; unknown/ probably decorative plant; potted cactus",
    "toilet": "toilet seat; wall-hung toilet; toilet /otherroom",
    "tv": "wall tv; LEDTelevision; computer monitor; TVs; tv set; tv on stand",
    "sofa": "l-shaped sofa; sofa set; couches; 3-seater sofa, grey; loveseat",
    "book": "table books; pile of books",
    "shelf": "shelves; built-in shelf; shelf with plants; over the toilet shelf",
    "painting": "picture of a plant; picture frames",
    "dresser": "tall chest of drawers",
    "tv_stand": "tv console; OakTVStand; stand for tv",
    "side_table": "plant stand; end tables",
    "dog_bed": "large dog bed; bed for pets",
    "toilet_paper": "rolls of toilet paper",
    "remote_control": "TVRemote",
    "lamp": "bed lamp; table lamp",
    "wall": "kitchen wall",
    "other": "toilet brush; tv decoder; bed curtain; chair mat; flower bed; cat tree; toy car; "
    "basket of plants; wall clock; ceiling fan; floor vent; vegetable; set; of; 12; ",
}


@pytest.mark.parametrize("category", NAMES)
def test_names_go_by_their_head_noun(category):
    names = NAMES[category].split("; ")
    assert {name: CATEGORIES[category_id(name)] for name in names} == dict.fromkeys(names, category)


def test_compounds_and_idioms_do_not_mislead():
    names = {"microwave oven": "microwave", "toaster oven": "toaster", "laptop computer": "laptop"}
    names |= {"toy shelf": "shelf", "side-by-side fridge": "fridge", "step on trash can": "bin"}
    names |= {"drop in sink": "sink", "end of bed bench": "bench", "all-in-one desktop": "desktop"}
    names |= {"heart rate monitor": "other", "clock on table": "other"}
    assert {name: CATEGORIES[category_id(name)] for name in names} == names


def test_a_goal_is_not_widened_to_its_head_noun():
    with pytest.raises(InputError, match="no object category 'office chair'"):
        ObjectNavConfig(categories=("office chair",))


def test_every_generated_category_has_an_id():
    assert OTHER not in map(category_id, FURNITURE)


def test_every_procthor_type_has_an_id(public_data):
    types = json.loads((public_data / "procthor/databases/asset-database.json").read_text())
    assert OTHER not in map(category_id, types)


def test_a_shape_fits_one_packet_and_only_the_block_is_one_part():
    assert max(map(len, SHAPES)) <= WIDTH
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
