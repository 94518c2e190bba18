import numpy as np
import pytest
import shapely

from envs.plans import room
from hogwild_envs.scenes.cluttered import with_clutter
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.library import open_scenes


def test_a_field_of_posts_is_valid_and_depends_on_its_name_alone():
    fields = [generate_house("posts-val", index) for index in range(20)]
    assert all(field.floor_shape().is_valid and not field.rooms for field in fields)
    assert np.median([len(field.floor) for field in fields]) > 15
    assert np.array_equal(generate_house("posts-val", 3).walls.segments, fields[3].walls.segments)
    assert len({field.floor_area_m2() for field in [*fields, generate_house("posts-test", 3)]}) == 21


def test_a_robots_split_mixes_buildings_and_fields():
    are_fields = [not generate_house("robot-val", index).rooms for index in range(60)]
    assert 0.2 < np.mean(are_fields) < 0.65


def test_clutter_is_spread_over_the_floor_at_the_density_asked_for():
    scene = with_clutter(open_scenes(room(30, 10, corner=(5, -20))), 10).load(0)
    centres = np.array([piece.centre for piece in scene.objects])
    assert len(centres) == 300 and shapely.contains_xy(scene.floor_shape(), centres).all()
    assert centres.mean(0) == pytest.approx((20, -15), abs=1.2)
    assert {piece.category for piece in scene.objects} == {"box", "post"}


def test_training_has_many_layouts_and_never_the_one_that_is_scored():
    library = open_scenes([room(name="a"), room(name="b")])
    scored, trained = with_clutter(library, 2), with_clutter(library, 2, layouts=5)
    assert scored.load(scored.index("b")).objects == scored.load(1).objects
    layouts = {one.load(index).objects for one in (scored, trained) for index in range(len(one))}
    assert len(layouts) == 2 + 10
    assert with_clutter(library, 0, layouts=5) is library
