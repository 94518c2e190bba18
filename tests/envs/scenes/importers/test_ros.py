"""What becomes floor in a ROS map."""

import logging
import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import nothing
from PIL import Image
from scipy import ndimage

from envs.scenes.sample_files import CELL_M, FREE, UNKNOWN, WALL, floor_of, islands, load, save_map, two_rooms
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.outline import polygons_in, simplified, trace
from hogwild_envs.scenes.importers.ros.map_yaml import read_map_yaml

BOUNDS = (1, 0.5, 6, 3.5)


def floor_in(folder, pixels, **settings):
    return floor_of(load(save_map(folder, pixels, **settings)))


def test_rows_run_down_and_the_wall_and_door_are_in_place(tmp_path):
    scene = load(save_map(tmp_path, two_rooms()))
    floor = floor_of(scene)
    assert floor.bounds == pytest.approx(BOUNDS)
    assert floor.contains(shapely.box(2.5, 2.55, 3.5, 3.05))
    assert not floor.contains(shapely.LineString([(2.5, 1), (3.5, 1)]))
    assert len(scene.walls.segments) <= 12
    assert shapely.multilinestrings(scene.walls.segments.reshape(-1, 2, 2)).equals(floor.boundary)


def test_the_origin_turns_then_moves_the_image(tmp_path):
    scene = load(save_map(tmp_path, two_rooms(), origin=[10, 20, math.pi / 2]))
    assert floor_of(scene).bounds == pytest.approx((6.5, 21, 9.5, 26))
    assert np.array_equal(scene.to_source, np.eye(4))


@pytest.mark.parametrize(("grey", "free_thresh"), [(205, 0.25), (216, 0.196), (235, 0.196), (128, 0.6)])
def test_unknown_grey_is_not_floor_whatever_the_thresholds_say(tmp_path, caplog, grey, free_thresh):
    pixels = two_rooms(outside=grey)
    pixels[29, 30:110] = grey  # a wall that the laser missed
    with caplog.at_level(logging.INFO, "hogwild_envs"):
        assert floor_in(tmp_path, pixels, free_thresh=free_thresh).bounds == pytest.approx(BOUNDS)
    assert f"grey {grey} free" in caplog.text


@pytest.mark.parametrize(
    ("floor", "wall", "settings"),
    [
        (255, 0, {"free_thresh": 0}),
        (0, 255, {"free_thresh": 0, "negate": 1}),
        (255, 0, {"free_thresh": 0, "occupied_thresh": 0}),
        (255, 0, {"free_thresh": 0, "mode": "scale"}),
        (153, 51, {"free_thresh": 0.4, "occupied_thresh": 0.8}),
    ],
)
def test_a_cell_exactly_at_the_threshold_is_free(tmp_path, floor, wall, settings):
    pixels = np.where(two_rooms() == FREE, floor, wall).astype(np.uint8)
    assert floor_in(tmp_path, pixels, **settings).equals(floor_in(tmp_path, two_rooms()))


def test_a_tinted_room_is_still_floor(tmp_path):
    pixels = two_rooms()
    pixels[30:90, 20:60] = 230
    assert floor_in(tmp_path, pixels).bounds == pytest.approx(BOUNDS)


@pytest.mark.parametrize(("entrance_cells", "buildings"), [(0, 1), (18, 1), (38, 1), (0, 3), (18, 3)])
def test_a_white_outside_is_not_floor(tmp_path, entrance_cells, buildings):
    pixels = two_rooms(outside=255)
    pixels[29, 80 : 80 + entrance_cells] = FREE
    floor = floor_in(tmp_path, np.tile(pixels, buildings))
    assert floor.area == pytest.approx(15 * buildings, rel=0.02)


def test_an_arena_without_an_outer_wall_is_floor_up_to_the_edge(tmp_path):
    pixels = np.full((200, 200), FREE, dtype=np.uint8)
    pixels[40:160:20, 40:160] = WALL  # shelves
    assert floor_in(tmp_path, pixels).area == pytest.approx(100 - 6 * 0.3, rel=0.02)


def test_a_building_cropped_through_a_room_keeps_that_room(tmp_path):
    assert floor_in(tmp_path, two_rooms()[29:91, 19:110]).area == pytest.approx(13.5, rel=0.02)


def test_rays_speckle_and_crumbs_go_but_a_chair_leg_stays(tmp_path):
    pixels = two_rooms()
    pixels[0:30, 90:98] = FREE  # rays through a window
    pixels[5:15, 5:15] = FREE
    pixels[60, 30] = pixels[70:72, 40:42] = UNKNOWN
    pixels[60, 90] = WALL
    floor = floor_in(tmp_path, pixels)
    assert floor.bounds == pytest.approx(BOUNDS, abs=0.25)
    (leg,) = floor.interiors
    assert leg.distance(shapely.Point(4.525, 1.975)) < CELL_M


@pytest.mark.parametrize("slope", [1, 0.5, 0.13])
@pytest.mark.parametrize("shade", [WALL, 128])
def test_a_slanted_wall_of_single_cells_is_tight_and_straight(tmp_path, slope, shade):
    pixels = np.pad(np.full((100, 100), FREE, dtype=np.uint8), 1, constant_values=WALL)
    columns = np.arange(1, 101)
    pixels[np.rint(50.2 + slope * (columns - 50)).astype(int), columns] = shade
    scene = load(save_map(tmp_path, pixels))
    assert len(shapely.get_parts(floor_of(scene).buffer(1e-3))) == 2
    assert len(scene.walls.segments) <= 14


@pytest.mark.parametrize(
    ("shades", "settings"),
    [
        ((1, 50, 255), {"negate": 1}),
        ((1, 50, 255), {"negate": "true", "free_thresh": 0.25}),
        ((0, 255, 100), {"mode": "raw"}),
        ((255, 128, 0), {"mode": "Scale", "free_thresh": 0.25}),
    ],
)
def test_modes_and_negation(tmp_path, shades, settings):
    plain = two_rooms()
    pixels = np.select([plain == FREE, plain == UNKNOWN, plain == WALL], shades).astype(np.uint8)
    assert floor_in(tmp_path, pixels, **settings).equals(floor_in(tmp_path, plain))


@pytest.mark.parametrize("mode", ["trinary", "scale"])
def test_transparent_cells_are_unknown(tmp_path, mode):
    alpha = np.full((100, 140), 255, dtype=np.uint8)
    alpha[:, :61] = 0
    floor = floor_in(tmp_path, np.dstack([two_rooms(), alpha]), image="map.png", mode=mode)
    assert floor.bounds == pytest.approx((3.05, 0.5, 6, 3.5))


@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (3, 900)])
@pytest.mark.parametrize("shade", [FREE, UNKNOWN, WALL])
def test_a_map_without_room_says_so(tmp_path, shape, shade):
    with pytest.raises(InputError, match=r"map\.yaml: there is no room to walk"):
        load(save_map(tmp_path, np.full(shape, shade, dtype=np.uint8)))


def test_a_map_of_noise_is_refused(tmp_path):
    pixels = np.full((600, 600), FREE, dtype=np.uint8)
    pixels[::4, ::4] = WALL
    with pytest.raises(InputError, match="more than 20,000 separate obstacles"):
        load(save_map(tmp_path, pixels))


@given(arrays(bool, (9, 11), fill=nothing()))
def test_tracing_keeps_every_cell_on_its_side_and_every_island_apart(mask):
    outline = trace(mask)
    y, x = np.indices(mask.shape) + 0.5
    assert outline.is_valid
    assert np.array_equal(shapely.contains_xy(outline, x, y), mask)
    smooth = simplified(outline, 1.01)
    assert smooth.is_valid
    assert len(polygons_in(smooth.buffer(1e-4))) == ndimage.label(mask)[1]


@pytest.mark.slow
def test_real_maps_have_floor_on_their_light_cells_and_nowhere_else(public_data):
    paths = [path for path in sorted(public_data.glob("ros/*/*.yaml")) if path.stem != "testmap"]
    assert len(paths) >= 19
    for path in paths:
        scene, settings = load(path), read_map_yaml(path)
        floor = floor_of(scene)
        shades = np.asarray(Image.open(settings.image).convert("L"))[::-1]
        light = (255 - shades if settings.negate else shades) > 235
        if settings.mode == "scale":
            light |= np.isin(shades, (127, 191))  # speed zones

        rows, columns = np.indices(shades.shape)[:, ::3, ::3]
        turn = np.exp(1j * settings.yaw_rad) * settings.resolution_m
        centres = (columns + 0.5 + 1j * (rows + 0.5)) * turn + complex(*settings.origin)
        on_floor = shapely.contains_xy(floor, centres.real, centres.imag)
        assert light[::3, ::3][on_floor].mean() > 0.97, path
        assert on_floor[light[::3, ::3]].mean() > 0.9, path
        assert max(part.area for part in islands(floor, 0.18)) > 0.5 * floor.area, path
        assert len(scene.walls.segments) < 4000, path


def test_the_real_test_map_is_too_small(public_data):
    with pytest.raises(InputError, match=r"no room to walk: the largest free area is 0\.71 m²"):
        load(public_data / "ros/nav2_testmap/testmap.yaml")
