"""The mapper, against plain geometry."""

import numpy as np
import pytest
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.sim.mapping import FREE, OCCUPIED, Mapper, nearest_obstacles
from hogwild_envs.tasks.explore.config import ExploreConfig

RAYS = 64
SLOPES = 1 - (2 * np.arange(RAYS) + 1) / RAYS
ONE = np.ones(1, bool)


def new_mapper(rows=1, config=None):
    config = config or ExploreConfig()
    return Mapper(rows, pixels=config.pixels, fine_m=config.fine_m, coarse_m=config.coarse_m, hfov_deg=90)


def mapped(*views, config=None):
    mapper = new_mapper(1, config)
    for depths_m, pose in views:
        mapper.update(np.broadcast_to(depths_m, (1, RAYS)), [pose], ONE)
    return mapper


def centres(mapper, state, row=0):
    cells, first = mapper.occupancy(row)
    js, columns = np.nonzero(cells == state)
    return (columns + first[0] + 0.5 + 1j * (js + first[1] + 0.5)) * 0.1


@pytest.mark.parametrize("seed", range(12))
def test_a_view_marks_the_cells_in_its_polygon_and_along_its_wall(seed):
    rng = np.random.default_rng(seed)
    x, y, heading = rng.uniform(-150, 150, 3)
    depths_m = rng.uniform(0.5, 1.8) / (1 - rng.uniform(-0.35, 0.35) * SLOPES)  # of a slanting wall
    ends = x + 1j * y + (depths_m + 0.001) * (1 + 1j * SLOPES) * np.exp(1j * heading)
    polygon = shapely.Polygon([(x, y), *zip(ends.real, ends.imag, strict=True)])
    wall = shapely.LineString(np.column_stack([ends.real, ends.imag]))
    mapper = mapped((depths_m, (x, y, heading)))
    free, occupied = centres(mapper, FREE), centres(mapper, OCCUPIED)

    steps = np.arange(-45, 45)
    grid = ((steps + np.floor(x / 0.1) + 0.5)[:, None] + 1j * (steps + np.floor(y / 0.1) + 0.5)).ravel() * 0.1
    inside = grid[shapely.contains_xy(polygon, grid.real, grid.imag)]
    assert set(free.round(3)) == set(inside.round(3)) - set(occupied.round(3))
    assert shapely.distance(wall, shapely.points(occupied.real, occupied.imag)).max() < 0.071
    assert abs(np.linspace(ends[0], ends[-1], 300)[:, None] - occupied).min(axis=1).max() < 0.11


def test_nothing_behind_a_near_edge_is_taken_for_free():
    depths_m = np.where(SLOPES > 0, 0.5, 10.0)
    free = centres(mapped((depths_m, (0, 0, 0))), FREE)
    assert free.real.max() == pytest.approx(2.95)
    assert (free.imag < -free.real / RAYS)[free.real > 0.6].all()


def test_a_stray_reading_is_cleared_sooner_than_a_wall():
    stray, wall, clear = [(1.05, (0, 0, 0))], [(1.05, (0, 0, 0))] * 8, [(10.0, (0, 0, 0))] * 4
    assert abs(centres(mapped(*stray, *clear), OCCUPIED).imag).min(initial=np.inf) > 0.9
    assert abs(centres(mapped(*wall, *clear), OCCUPIED).imag).min() < 0.1


def test_missing_readings_show_nothing_and_bad_poses_are_refused():
    assert not mapped((np.nan, (0, 0, 0)), (0.0, (0, 0, 1)), (-1.0, (0, 0, 2))).occupancy(0).cells.any()
    with pytest.raises(InputError, match="not a finite number"):
        mapped((1.0, (np.nan, 0, 0)))
    with pytest.raises(InputError, match=r"give \[1, rays\]"):
        mapped().update(np.ones((2, RAYS)), np.zeros((2, 3)), ONE)


@pytest.mark.parametrize("config", [ExploreConfig(), ExploreConfig(pixels=9, fine_m=1, coarse_m=31)])
def test_crops_average_the_map_around_the_agent_who_faces_up(config):
    rng = np.random.default_rng(0)
    views = [(rng.uniform(0.5, 4), rng.uniform(-3, 3, 3)) for _ in range(30)]
    mapper, (x, y, heading) = mapped(*views, config=config), views[-1][1]
    for crop, width_m in ((mapper.fine[0], config.fine_m), (mapper.coarse[0], config.coarse_m)):
        pixel_m = width_m / config.pixels
        block = max(1, round(pixel_m / 0.1))
        offsets = ((config.pixels - 1) / 2 - np.arange(config.pixels)) * pixel_m
        points = (x + 1j * y + (offsets[:, None] + 1j * offsets) * np.exp(1j * heading)) / (0.1 * block)
        for channel, (state, full) in enumerate(((FREE, block**2), (OCCUPIED, block))):
            cells = centres(mapper, state) / (0.1 * block)
            gaps = points[..., None] - (np.floor(cells.real) + 0.5 + 1j * (np.floor(cells.imag) + 0.5))
            counts = ((1 - abs(gaps.real)).clip(0) * (1 - abs(gaps.imag)).clip(0)).sum(axis=-1)
            np.testing.assert_allclose(crop[..., channel], np.minimum(255 * counts / full, 255), atol=8)


def test_rows_keep_their_own_maps_as_memory_grows_and_is_reused():
    mapper, rows = new_mapper(3), np.array([True, False, True])
    views = [(2.0, (-2.0 * step, 0.3 * step, step)) for step in range(60)]
    for _ in range(2):
        mapper.clear([True, False, False])
        for depth_m, pose in views:
            mapper.update(np.full((3, RAYS), depth_m), [pose] * 3, rows)
    for row, twin in ((0, mapped(*views)), (1, mapped()), (2, mapped(*views, *views))):
        np.testing.assert_array_equal(mapper.occupancy(row).cells, twin.occupancy(0).cells)
        np.testing.assert_array_equal(mapper.coarse[row], twin.coarse[0])


def test_a_depth_image_gives_the_nearest_point_at_an_obstacles_height():
    rises = (15 - 2 * np.arange(16)) / 16
    image = np.repeat(np.minimum(1.25 / abs(rises), 4.0)[:, None], 16, axis=1)  # floor, wall and ceiling
    image[11, 1] = 2.0  # 0.375 m high
    image[12, 2] = 2.0  # a rug
    image[5, 3] = 2.0  # a lamp overhead
    image[:, 4] = 0.0
    (row,) = nearest_obstacles(image[None], hfov_deg=90, camera_height_m=1.25)
    assert row[:5].tolist() == [4, 2, 4, 4, 0]
