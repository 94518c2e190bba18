"""Large levels are prepared another way, with the same results, and with work that grows like the outline."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.plans import box, room
from envs.sim.test_geodesic import assert_exact_on_its_own_polygons
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes import polygons
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim import geodesic, navmesh
from hogwild_envs.sim.delaunay import TriangulationError, delaunay_triangles
from hogwild_envs.sim.geodesic import fill_field
from hogwild_envs.sim.level import build_level, free_space
from hogwild_envs.sim.visibility import workspace_for
from hogwild_envs.tasks.pointnav import sample_episodes


def clutter(side, seed=0, density=0.5):
    x, y, width, depth = np.random.default_rng(seed).random((4, int(density * side**2)))
    boxes = shapely.box(side * x, side * y, side * x + 0.1 + width, side * y + 0.1 + depth)
    return shapely.box(0, 0, side, side).difference(shapely.union_all(boxes))


def pillars(side):
    x, y = np.mgrid[1:side:2, 1:side:2].reshape(2, -1)
    holes = shapely.get_exterior_ring(shapely.box(x, y, x + 0.25, y + 0.25))
    return shapely.Polygon(shapely.box(0, 0, side, side).exterior, holes)


def round_hall(side):
    return shapely.Point(0, 0).buffer(side, quad_segs=side**2)


def shelves(side):
    """Each is one long side at the back, and ragged at the front."""
    x, rng = np.arange(1, side - 1, 0.5), np.random.default_rng(0)
    fronts = [np.column_stack([x, y + 0.1 + 0.2 * rng.random(len(x))]) for y in range(1, side - 1)]
    holes = [[*front, (x[-1], y), (x[0], y)] for y, front in enumerate(fronts, 1)]
    return shapely.Polygon(shapely.box(0, 0, side, side).exterior, holes)


def pillared_room(side):
    return room(side, side, objects=[box(x, y) for x in range(2, side - 2, 3) for y in range(2, side - 2, 3)])


def triangles_of(space):
    corners, islands, _ = delaunay_triangles(shapely.get_parts(space))
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1)), islands


@given(st.integers(0, 10**6), st.sampled_from([0.3, 1.5]))
@pytest.mark.slow
def test_the_triangles_are_those_of_geos(seed, density):
    space = clutter(6, seed, density)
    # The four corners of a rectangle tie, so the corners are moved a little.
    space = shapely.transform(space, lambda points: points + 1e-5 * np.sin(9 * points[:, ::-1] ** 2 * points))
    ours, islands = triangles_of(space)
    theirs = shapely.get_parts(shapely.constrained_delaunay_triangles(space))
    assert len(ours) == len(theirs)
    assert shapely.length(ours).sum() == pytest.approx(shapely.length(theirs).sum(), rel=1e-3)
    assert shapely.is_ccw(shapely.get_exterior_ring(ours)).all()
    assert np.bincount(islands, shapely.area(ours)) == pytest.approx(shapely.area(shapely.get_parts(space)))


@pytest.mark.parametrize("shape", [clutter, pillars, round_hall, shelves])
def test_triangulating_takes_as_many_steps_for_each_vertex_at_any_size(shape):
    def steps_each(space):
        corners, _, steps = delaunay_triangles(shapely.get_parts(space))
        areas = ((corners[:, 1] - corners[:, 0]).conj() * (corners[:, 2] - corners[:, 0])).imag / 2
        assert areas.min() > 0
        assert areas.sum() == pytest.approx(space.area)
        return steps / shapely.get_num_coordinates(space)

    assert steps_each(shape(64)) < 1.5 * steps_each(shape(16))


@pytest.mark.parametrize("touch", [(0, 0), (2, 0)])
def test_an_outline_that_touches_itself_is_refused(touch):
    with pytest.raises(TriangulationError):
        triangles_of(shapely.Polygon(shapely.box(0, 0, 4, 4).exterior, [[touch, (2, 1), (1, 2)]]))


@pytest.mark.parametrize("seed", range(4))
def test_rings_in_batches_give_the_same_space(monkeypatch, seed):
    def shapes():
        space = free_space(rings, np.zeros((0, 4)), np.zeros((0, 4, 2)), 0.1)
        found = space, polygons.simplify(floor, 0.05), polygons.enclosed_by(rings)
        return [sorted(map(tuple, shapely.get_coordinates(shape.normalize()))) for shape in found], space.area

    island = clutter(5, seed).intersection(shapely.box(1, 1, 4, 4))
    floor = clutter(16, seed, density=1).difference(shapely.box(0.8, 0.8, 4.2, 4.2)).union(island)
    rings = tuple(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(floor)))
    points, area = shapes()
    monkeypatch.setattr(polygons, "MANY_RINGS", 5)
    monkeypatch.setattr(polygons, "BATCH_RINGS", 3)
    assert shapes() == (points, pytest.approx(area))


def test_geos_is_given_a_bounded_number_of_rings_at_once(monkeypatch):
    def counting(operation):
        def counted(geometry, *arguments, **options):
            sizes.append(np.max(shapely.get_num_coordinates(geometry)))
            return operation(geometry, *arguments, **options)

        return counted

    floor, sizes = pillars(130), []
    for name in ("buffer", "simplify"):
        monkeypatch.setattr(shapely, name, counting(getattr(shapely, name)))
    rings = tuple(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(floor))
    space = free_space(rings, np.zeros((0, 4)), np.zeros((0, 4, 2)), 0.1)
    assert max(sizes) < shapely.get_num_coordinates(space) / 10


@pytest.mark.parametrize("lines_kept", [0, 512])
def test_distances_are_exact_in_a_level_that_counts_as_large(monkeypatch, lines_kept):
    monkeypatch.setattr(navmesh, "MAX_GEOS_POINTS", 0)
    monkeypatch.setattr(geodesic, "MAX_LINKED_AT_ONCE", 0)
    monkeypatch.setattr(geodesic, "MAX_LINES_KEPT", lines_kept)
    assert_exact_on_its_own_polygons(open_scenes(None, split="val").load(2))
    assert_exact_on_its_own_polygons(room(70, 5, objects=[box(x, x % 4) for x in range(2, 68, 3)]))


@pytest.mark.parametrize("max_episode_m", [5, 30])
def test_linking_on_demand_changes_no_episode(monkeypatch, max_episode_m):
    library, config = open_scenes(pillared_room(24)), SimConfig(max_episode_m=max_episode_m)
    at_once = sample_episodes(library, 30, config=config)
    monkeypatch.setattr(geodesic, "MAX_LINKED_AT_ONCE", 0)
    assert sample_episodes(library, 30, config=config) == at_once


@pytest.mark.slow
def test_a_field_links_as_many_lines_in_a_hall_of_any_size():
    def lines_found(side):
        level = build_level(pillared_room(side), radius_m=0.1, height_m=1.5)
        vertices = len(level.mesh.points)
        goal, field_m = navmesh.nearest_point(level.mesh, 30.5, 30.5), np.zeros(vertices, np.float32)
        fill_field(level.mesh, level.roadmap, workspace_for(vertices), field_m, *goal, 8.0)
        return level.roadmap.used[0]

    assert 0 < lines_found(120) < 1.05 * lines_found(66)
