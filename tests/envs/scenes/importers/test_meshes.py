import json
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.scenes.sample_files import DATA, damaged, load, walkable
from hogwild_envs.errors import InputError
from hogwild_envs.scenes import conversions
from hogwild_envs.scenes.import_options import ImportOptions
from hogwild_envs.scenes.importers import import_scenes
from hogwild_envs.scenes.importers.mesh.formats import read_mesh
from hogwild_envs.scenes.importers.mesh.orientation import TURNS, detect_up
from hogwild_envs.scenes.importers.mesh.storeys import find_storeys
from hogwild_envs.scenes.importers.mesh.voxels import (
    LEVEL,
    SLICE_M,
    TriangleSoup,
    VoxelGrid,
    highest,
    lowest,
    voxelise,
)
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.mesh_export import write_glb
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.tasks.pointnav import PointNavEpisodes, sample_episodes

trimesh = pytest.importorskip("trimesh")

SAMPLE = DATA / "meshes" / "two_storeys.ply"
Z_UP = ImportOptions(up="z")


@pytest.fixture(scope="module")
def storeys():
    return import_scenes(SAMPLE)


def save(path, triangles):
    trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles), process=False).export(path)
    return path


def names(library):
    return [library.name(index) for index in range(len(library))]


def distance_ratios(plan, mesh, count):
    """Geodesic distances in `mesh` over those in `plan`, between the same points."""
    episodes = sample_episodes(open_scenes(plan), count)
    library = open_scenes(replace(mesh, name=plan.name))
    run = PointNavEpisodes(library, episodes)
    run.step(np.zeros(count, int))
    return np.array(
        [row["geodesic_m"] / e.geodesic_m for row, e in zip(run.results(), episodes, strict=True)]
    )


@given(st.integers(0, 10**6))
def test_voxels_hold_every_point_of_a_triangle_and_little_else(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform((0, 0, -0.5), (1, 1, 1), (1, 3, 3))
    columns = voxelise(TriangleSoup.of(corners), VoxelGrid(0, 0, 0.1, (10, 10)), 0.0)[0]
    shares = np.mgrid[:81, :81].reshape(2, -1).T / 80
    shares = shares[shares.sum(axis=1) <= 1]
    points = corners[0, 0] + shares @ (corners[0, 1:] - corners[0, 0])
    points = points / (0.1, 0.1, SLICE_M) + (0, 0, LEVEL + 0.5)
    x, y, z = points.astype(int).T
    assert (columns[y, x] >> z.astype(np.uint64) & 1).all()
    for y, x in np.argwhere(columns):
        for z in (lowest(columns)[y, x], highest(columns)[y, x]):
            assert np.abs(points - np.add((x, y, z), 0.5)).max(axis=1).min() < 0.8


def test_each_storey_is_a_scene_in_the_meshs_coordinates(storeys):
    below, above = storeys  # and none for the bed, the stairs or the roof
    assert [(scene.name, scene.storey) for scene in storeys] == [("two_storeys@0", 0), ("two_storeys@1", 1)]
    assert [scene.origin for scene in storeys] == [(0, 0, -1), (0, 0, 2)]
    assert above.mesh == str(SAMPLE) and above.ceiling_m == pytest.approx(2.6, abs=0.05)
    assert below.floor_shape().bounds == pytest.approx((0, 0, 8, 6), abs=0.02)
    door, wall, bed, stairs = shapely.contains_xy(below.floor_shape(), [5.05, 5.05, 7, 2], [4.5, 3, 1, 0.5])
    assert door and not (wall or bed or stairs)
    assert not shapely.contains_xy(above.floor_shape(), 2, 0.5)  # the stairwell


def test_obstacles_keep_their_heights(storeys):
    def heights_m(scene, x, y):
        lines = shapely.linestrings(scene.walls.segments.reshape(-1, 2, 2))
        near = scene.walls.heights_m[shapely.dwithin(lines, shapely.Point(x, y), 0.05)]
        return near.min(), near.max()

    below, above = storeys
    assert heights_m(below, 5, 4.5) == pytest.approx((2.1, 2.8), abs=0.07)  # the lintel
    assert heights_m(below, 7, 2.2) == pytest.approx((0, 0.5), abs=0.07)  # the bed
    assert heights_m(above, 4, 3) == pytest.approx((0.7, 0.75), abs=0.07)  # the table's edge
    (table,) = above.objects
    assert (*table.centre, table.top_m) == pytest.approx((4, 3.5, 0.75), abs=0.07)


@pytest.mark.parametrize("up", ["x", "y", "z"])
def test_the_up_axis_is_detected(up):
    assert detect_up(TriangleSoup.of(read_mesh(SAMPLE).triangles @ TURNS[up])) == up


def test_up_and_scale_can_be_given(tmp_path, storeys):
    path = save(tmp_path / "odd.glb", read_mesh(SAMPLE).triangles @ TURNS["-y"] * 100)
    with pytest.raises(InputError, match="--scale"):
        import_scenes(path)
    path.with_suffix(".stage_config.json").write_text('{"up": [0, -1, 0], "front": [0, 0, 1]}')
    _, above = import_scenes(path, ImportOptions(scale=0.01))
    assert above.floor_shape().symmetric_difference(storeys[1].floor_shape()).area < 0.1
    assert above.to_source @ (1, 3, 0, 1) == pytest.approx((100, -200, 300, 1))


@pytest.mark.parametrize(
    ("config", "right", "up", "back"),  # the mesh's directions that are x, y and z in Habitat
    [
        ({"up": [0, 0, 1], "front": [0, 1, 0]}, (1, 0, 0), (0, 0, 1), (0, -1, 0)),
        ({"up": [0, 0, 1], "front": [1, 0, 0]}, (0, -1, 0), (0, 0, 1), (-1, 0, 0)),
        ({"up": [0, 0, 2], "front": [-3, 4, 0]}, (0.8, 0.6, 0), (0, 0, 1), (0.6, -0.8, 0)),
        ({"up": [0, 0.6, 0.8], "front": [0, 0.8, -0.6]}, (1, 0, 0), (0, 0.6, 0.8), (0, -0.8, 0.6)),
        ({"front": [0, 0, 1]}, (-1, 0, 0), (0, 1, 0), (0, 0, -1)),
        ({"up": [1, 0, 0]}, (0, -1, 0), (1, 0, 0), (0, 0, 1)),
        ({"up": [0, 0, 1]}, (1, 0, 0), (0, 0, 1), (0, -1, 0)),
    ],
)
def test_a_stage_config_puts_a_mesh_in_habitats_frame(tmp_path, storeys, config, right, up, back):
    path = save(tmp_path / "flat.glb", read_mesh(SAMPLE).triangles @ TURNS["y"] @ np.array([right, up, back]))
    path.with_suffix(".stage_config.json").write_text(json.dumps(config))
    below, _ = import_scenes(path)
    assert below.origin == pytest.approx((0, 0, -1), abs=1e-4)
    assert below.floor_shape().symmetric_difference(storeys[0].floor_shape()).area < 0.3
    assert (below.to_source @ (1, 3, 0, 1))[:3] == pytest.approx(
        np.dot((1, -1, -3), [right, up, back]), abs=1e-4
    )


def test_a_stage_config_needs_real_directions(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path / "flat.ply")
    path.with_suffix(".stage_config.json").write_text('{"up": [0, 0, 1], "front": [0, 0, 0]}')
    with pytest.raises(InputError, match=r'stage_config.json: "front" is .* no direction'):
        import_scenes(path)


def test_a_noisy_turned_scan_with_holes_and_mixed_winding(tmp_path, storeys):
    rng = np.random.default_rng(0)
    mesh = trimesh.load_mesh(SAMPLE)
    mesh = trimesh.Trimesh(*trimesh.remesh.subdivide_to_size(mesh.vertices, mesh.faces, 0.5))
    triangles = (mesh.vertices + rng.normal(0, 0.008, mesh.vertices.shape))[mesh.faces]
    triangles = triangles[rng.random(len(triangles)) > 0.01]
    triangles[::2] = triangles[::2, ::-1]
    turn = trimesh.transformations.rotation_matrix(0.5, (0, 0, 1))[:3, :3]
    scans = import_scenes(save(tmp_path / "scan.ply", triangles @ turn.T))
    for scan, storey in zip(scans, storeys, strict=True):
        assert scan.origin == pytest.approx(storey.origin, abs=0.03)
        found = shapely.transform(walkable(scan, 0.1, 1.5)[0], lambda points: points @ turn[:2, :2])
        assert found.symmetric_difference(walkable(storey, 0.1, 1.5)[0]).area < 0.06 * found.area


def test_an_export_imports_back(tmp_path):
    house = load(DATA / "procthor" / "house.json")
    write_glb(house, tmp_path / "house.glb")
    assert distance_ratios(house, load(tmp_path / "house.glb"), 30) == pytest.approx(1, abs=0.03)


def test_unusable_meshes_are_explained(tmp_path):
    mesh = trimesh.load_mesh(SAMPLE)
    contents = {
        "cut.glb": (mesh.export(file_type="glb")[:-99], "cut short"),
        "cut.ply": (SAMPLE.read_bytes()[:-99], "cut short"),
        "cut.text.ply": (mesh.export(file_type="ply", encoding="ascii")[:-900], "cut short"),
        "points.obj": (b"v 0 0 0\nv 1 0 0\nv 0 1 0\n", "point cloud"),
        "cup.obj": (trimesh.creation.box([0.1] * 3).export(file_type="obj").encode(), "no floor"),
        "room_cm.obj": (trimesh.creation.box([400, 300, 250]).export(file_type="obj").encode(), "--scale"),
        "small.gltf": (json.dumps({"extensionsRequired": ["EXT_meshopt_compression"]}).encode(), "gltfpack"),
    }
    for name, (content, cause) in contents.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            import_scenes(tmp_path / name)


@given(damaged(SAMPLE.read_bytes()))
def test_damage_gives_finite_triangles_or_input_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.ply"
    path.write_bytes(content)
    with suppress(InputError):
        assert np.isfinite(read_mesh(path).triangles).all()


def test_a_mesh_is_imported_once_until_it_changes(tmp_path, monkeypatch, storeys):
    imports = []
    monkeypatch.setattr(conversions, "read_scenes", lambda path, _: imports.append(path) or storeys)
    path = tmp_path / "two_storeys.ply"
    shutil.copy(SAMPLE, path)
    for _ in range(2):
        assert open_scenes(path).load(1).origin == (0, 0, 2)
    assert len(imports) == 1
    open_scenes(path, options=Z_UP)
    path.write_bytes(b"changed")
    open_scenes(path)
    assert len(imports) == 3


def test_data_sets_give_one_building_for_each_folder(tmp_path, monkeypatch, storeys):
    monkeypatch.setattr(conversions, "read_scenes", lambda path, _: storeys)
    hm3d = ["008-Tee/Tee.basis.glb", "008-Tee/Tee.semantic.glb", "all.scene_dataset_config.json"]
    replica = ["mesh.ply", "semantic.json", "textures/parameters.json", "habitat/mesh_preseg_semantic.ply"]
    for name in [*hm3d, *(f"room_0/{name}" for name in replica), "room_1/mesh.ply"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = [f"{building}@{k}" for building in ("Tee", "room_0/mesh", "room_1/mesh") for k in (0, 1)]
    write_pack(tmp_path / ".all.h5", map(open_scenes(tmp_path).load, range(6)))
    for library in map(open_scenes, (tmp_path, tmp_path / ".all.h5")):
        assert names(library) == expected
        assert library.buildings("Tee", "hm3d/val/008-Tee/Tee.basis.glb") == [[0, 1]]
        assert library.buildings("mesh", "replica/room_1/mesh.ply") == [[4, 5]]
        assert library.buildings("mesh", "replica/room_2/mesh.ply") == []
    assert names(open_scenes(tmp_path, mesh_stems=["tee"])) == expected[:2]


def test_an_extruded_plan_keeps_its_distances(public_data):
    plan = load(next(public_data.glob("houseexpo/0a1b29db*.json")))
    mesh = load(public_data / "meshes/house_expo_room_1451.ply")
    assert distance_ratios(plan, mesh, 200) == pytest.approx(1, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "up", "height_m", "area_m2"),
    [
        ("gazebo_room_3d_with_ceiling.ply", (0, 0, 1), 0, 281),
        ("simple_room.glb", (0, 0, 1), 0.15, 110),
        ("level.obj", (0, 1, 0), 0.27, 155),
    ],
)
def test_public_meshes(public_data, name, up, height_m, area_m2):
    ground = import_scenes(public_data / "meshes" / name)[0]
    assert ground.to_source[:3, 2].tolist() == list(up)
    assert ground.origin[2] == pytest.approx(height_m, abs=0.02)
    assert ground.floor_shape().area == pytest.approx(area_m2, rel=0.02)


@pytest.mark.slow
def test_the_public_garage_has_ten_levels_and_no_ramp_among_them(public_data):
    storeys = find_storeys(TriangleSoup.of(read_mesh(public_data / "meshes/parking_garage.ply").triangles))
    assert sorted(storey.level_m for storey in storeys) == pytest.approx(range(0, 20, 2), abs=0.02)
