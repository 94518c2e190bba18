import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from envs.plans import box, room
from hogwild_envs.categories import CEILING, FIRST_OBJECT, FLOOR, NOTHING, OTHER, WALL, category_id
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.generator.furniture import COLOURS, FURNITURE
from hogwild_envs.scenes.scene import Door, Room, Scene, Surface, Walls
from hogwild_envs.sim.camera import Camera, CameraSettings, build_stage, render_view
from hogwild_envs.sim.camera.preview import random_poses
from hogwild_envs.sim.level import build_level
from hogwild_envs.sim.rays import cast, scan_fan

NO_WALLS = Walls(segments=np.zeros((0, 4)), heights_m=np.zeros((0, 2)), surfaces=np.zeros(0, np.int32))


def look(scene, x, y, heading=0.0, pitch=0.0, **settings):
    view = render_view(scene, CameraSettings(**{"metric_depth": True} | settings), x, y, heading, pitch)
    return view | {"depth": view["depth"][..., 0], "category": view["semantic"][..., 0]}


def thing(category, *place, **settings):
    return replace(box(*place, **settings), category=category)


def test_depth_is_along_the_axis_and_through_pixel_centres():
    # The rows' slopes are ±1/4 and ±3/4. The floor is 1 m below, the ceiling 1.5 m above, the wall 3 m ahead.
    view = look(room(), 5, 3, width=4, height=4, height_m=1)
    np.testing.assert_allclose(view["depth"], np.tile([[2], [3], [3], [4 / 3]], 4), atol=1e-3)
    assert view["category"][:, 0].tolist() == [CEILING, WALL, WALL, FLOOR]
    assert (view["semantic"][..., 1] == view["category"]).all()


def test_depth_is_clipped_and_rescaled_as_in_habitat():
    settings = {"width": 4, "height": 4, "height_m": 1, "min_depth_m": 1.5, "max_depth_m": 2.5}
    scaled = look(room(), 5, 3, metric_depth=False, **settings)["depth"][:, 0]
    assert scaled.tolist() == [pytest.approx(0.5), 1, 1, 0]
    assert look(room(), 5, 3, **settings)["depth"][:, 0].tolist() == [pytest.approx(2), 2.5, 2.5, 1.5]


@pytest.mark.parametrize(("pitch_deg", "depth"), [(-30, 2), (-90, 1), (30, 3), (90, 1.5)])
def test_positive_pitch_looks_up(pitch_deg, depth):
    settings = {"width": 1, "height": 1, "height_m": 1}
    assert look(room(), 1, 3, pitch=math.radians(pitch_deg), **settings)["depth"] == pytest.approx(depth)
    assert look(room(), 1, 3, pitch_deg=pitch_deg, **settings)["depth"] == pytest.approx(depth)


def test_the_middle_row_is_the_scan():
    scene = room(walls=[(4, 1, 5, 3)], objects=[box(5, 4.5, yaw=0.4, top=2)])
    scan, obstacles = np.zeros(32, np.float32), build_level(scene, radius_m=0.1, height_m=1.5).obstacles
    cast(obstacles, scan_fan(32, 90, 10), 1.0, 3.0, math.cos(0.2), math.sin(0.2), scan)
    np.testing.assert_allclose(look(scene, 1, 3, 0.2, width=32, height=1)["depth"][0], scan, atol=2e-3)


def test_what_is_to_the_left_is_on_the_left_with_its_own_ids():
    scene = room(objects=[thing("fridge", 4, 4.5, top=2), thing("hovercraft", 4, 1.5, top=2)])
    middle = look(scene, 1, 3)["semantic"][32]
    assert middle[14].tolist() == [category_id("fridge"), FIRST_OBJECT]
    assert middle[49].tolist() == [OTHER, FIRST_OBJECT + 1]


@pytest.mark.parametrize(("height_m", "depth"), [(0.4, 7), (0.73, 2.5), (1.0, 7), (1.5, 4.5)])
def test_one_sees_under_and_over_a_table_and_under_a_shelf(height_m, depth):
    scene = room(objects=[thing("dining_table", 4, 3, top=0.75), box(6, 3, bottom=1.4, top=1.6)])
    assert look(scene, 1, 3, width=1, height=1, height_m=height_m)["depth"] == pytest.approx(depth, abs=1e-3)


@pytest.mark.parametrize(("y", "height_m", "depth"), [(3, 1.9, 7), (3, 2.1, 3), (2, 1.9, 3)])
def test_one_sees_through_a_door_but_not_its_lintel(y, height_m, depth):
    scene = room(walls=[(4, 0, 4, 2.5), (4, 3.5, 4, 6), (4, 2.5, 4, 3.5, 2.0, 2.5)])
    assert look(scene, 1, y, width=1, height=1, height_m=height_m)["depth"] == pytest.approx(depth, abs=1e-3)


def test_a_thick_wall_is_closed_above_its_door():
    lintel = [(3.9, 2, 3.9, 4, 2.0, 2.5), (4.1, 4, 4.1, 2, 2.0, 2.5)]
    scene = replace(room(walls=lintel), doors=(Door(segment=(4, 2, 4, 4), rooms=(0, 1), height_m=2.0),))
    above = [
        look(scene, x, 3, pitch=math.pi / 2, width=1, height=1, height_m=1) for x in (3.85, 3.95, 4.05, 4.15)
    ]
    assert [view["depth"].item() for view in above] == pytest.approx([1.5, 1, 1, 1.5])


def test_no_ray_slips_through_a_corner():
    for heading in np.radians([45, 135, 225, 315]):
        assert look(room(4, 4), 2, 2, heading, width=1, height=1)["depth"] == pytest.approx(8**0.5, abs=1e-3)


def test_an_empty_scene_has_a_floor_a_ceiling_and_a_horizon():
    view = look(Scene(name="void", floor=(), walls=NO_WALLS), 0, 0, width=3, height=3)
    assert view["category"][:, 1].tolist() == [CEILING, NOTHING, FLOOR]
    assert view["depth"][1].tolist() == [10, 10, 10]


def test_rooms_have_their_floors_and_twin_walls_their_sides():
    scene = room(walls=[(4, 0, 4, 6), (4, 6, 4, 0)])
    west = np.array([[0, 0], [4, 0], [4, 6], [2, 6], [2, 2], [0, 2]], float)
    scene = replace(
        scene,
        walls=replace(scene.walls, surfaces=np.array([-1] * 4 + [0, 1], np.int32)),
        rooms=(Room(kind="hall", outline=west, floor_surface=2),),
        surfaces=tuple(Surface(colour=colour) for colour in [(200, 0, 0), (0, 200, 0), (0, 0, 200)]),
    )

    def channels(*pose):
        return np.flatnonzero(look(scene, *pose, width=1, height=1)["rgb"]).tolist()

    assert (channels(3, 3, 0), channels(5, 3, math.pi)) == ([0], [1])
    assert [channels(x, y, 0, -math.pi / 2) for x, y in [(1, 1), (3, 5), (1, 5)]] == [[2], [2], [0, 1, 2]]


@pytest.mark.parametrize("name", COLOURS)
def test_an_object_shows_its_colour(name):
    sofa = replace(thing("sofa", 3, 3, yaw=1.2), colour=COLOURS[name])
    view = look(room(objects=[sofa]), 1, 3)
    ratios = view["rgb"][view["category"] == category_id("sofa")].mean(axis=0) / COLOURS[name]
    assert 0.7 < ratios.min() < ratios.max() + 1e-9 < min(1.05 * ratios.min(), 1)


def test_the_generators_categories_all_look_different_even_at_one_size_and_colour():
    pictures = {look(room(objects=[thing(name, 3, 3, yaw=1.2)]), 1, 3)["rgb"].tobytes() for name in FURNITURE}
    assert len(pictures) == len(FURNITURE)


def test_a_texture_shows_nearby_and_blurs_to_its_colour_far_off():
    scene = room(400, 400)
    walls = replace(scene.walls, surfaces=np.zeros(4, np.int32))
    scene = replace(scene, walls=walls, surfaces=(Surface(colour=(160, 160, 160), texture="brick"),))
    near, far = (look(scene, x, 200, height=1, height_m=1.3)["rgb"][0, :, 0] for x in (399, 250))
    assert np.ptp(near) > 25 and np.ptp(far) <= 1


@pytest.fixture(scope="module")
def batch():
    """A camera whose width leaves part of a strip, with two houses, and poses in them."""
    camera, houses = (
        Camera(CameraSettings(width=21, height=13), slots=3),
        [generate_house("val", k) for k in (1, 2)],
    )
    for slot, house in enumerate(houses):
        camera.stages[slot] = build_stage(house)
    poses = np.hstack([random_poses(house, 20, np.random.default_rng(0)) for house in houses])
    arguments = (np.repeat([0, 1], 20), *poses, np.tile([0, -0.5], 20))
    images = camera.new_images(40)
    camera.render(*arguments, **images)
    return camera, arguments, images


@pytest.mark.parametrize("kind", ["depth", "rgb", "semantic"])
def test_an_image_is_the_same_alone_and_other_rows_are_untouched(batch, kind):
    camera, arguments, together = batch
    alone, rows = np.full_like(together[kind], 77), np.arange(38, 0, -3)
    camera.render(*arguments, rows, **{kind: alone})
    np.testing.assert_array_equal(alone[rows], together[kind][rows])
    assert (np.delete(alone, rows, axis=0) == 77).all()


def test_a_camera_can_be_pickled(batch):
    camera, arguments, images = batch
    copy, rgb = pickle.loads(pickle.dumps(camera)), np.zeros_like(images["rgb"])
    copy.stages[2], copy.stages[0] = copy.stages[0], None
    copy.render(np.where(arguments[0], 1, 2), *arguments[1:], rgb=rgb)
    np.testing.assert_array_equal(rgb, images["rgb"])


def test_wild_poses_give_depths_in_range(batch):
    camera, wild = batch[0], [np.nan, np.inf, -1e30, 1e9, 3.0]
    poses = np.array(np.meshgrid(wild, wild, wild, wild)).reshape(4, -1)
    images = camera.new_images(poses.shape[1])
    camera.render(np.zeros(poses.shape[1]), *poses, **images)
    assert ((images["depth"] >= 0) & (images["depth"] <= 1)).all()


def test_misuse_is_refused_before_any_memory_is_touched(batch):
    camera = batch[0]
    depth = camera.new_images(1)["depth"]
    for slots, rows in ([2], None), ([3], None), ([-2], None), ([0], [1]):
        with pytest.raises(IndexError):
            camera.render(slots, 0, 0, 0, rows=rows, depth=depth)
    for wrong in depth[:, :5], depth.astype(float), depth[:, ::-1]:
        with pytest.raises(ValueError, match="contiguous"):
            camera.render([0], 0, 0, 0, depth=wrong)


@pytest.mark.parametrize(
    "changes", [{"width": 0}, {"height": 2.5}, {"hfov_deg": 180}, {"height_m": 0}, {"min_depth_m": 10}]
)
def test_bad_settings_are_explained(changes):
    with pytest.raises(InputError, match="set it to"):
        CameraSettings(**changes)
