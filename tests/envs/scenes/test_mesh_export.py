import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hogwild.cli.scenes import main
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack

pytest.importorskip("trimesh")
from envs.plans import box, room
from envs.sim.camera.reference import exported


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    main(command.split())


def test_a_glb_is_in_habitats_frame_with_a_node_for_each_instance():
    upstairs = np.eye(4)
    upstairs[:3, 3] = 10, 20, 3
    red = replace(box(2, 1, top=0.5), colour=(200, 0, 0))
    model = exported(replace(room(objects=[red]), to_source=upstairs))
    assert set(model.graph.nodes_geometry) == {"wall", "floor", "ceiling", "box_4"}
    np.testing.assert_allclose(model.bounds, [[10, 3, -26], [18, 5.5, -20]], atol=1e-3)
    cube = model.geometry["box_4"]
    np.testing.assert_allclose(cube.bounds, [[11.5, 3, -21.5], [12.5, 3.5, -20.5]], atol=1e-5)
    assert cube.volume == pytest.approx(0.5, abs=1e-4)  # negative if it were inside out
    assert cube.visual.vertex_attributes["color"].max(axis=0).tolist() == [200, 0, 0, 255]


def test_floors_face_up_and_cover_the_floor_once_and_walls_face_both_ways():
    house = generate_house("val", 1)
    meshes = exported(house).geometry
    assert meshes["floor"].area == pytest.approx(house.floor_shape().area, rel=1e-5)
    assert meshes["floor"].face_normals[:, 1].min() >= 0 >= meshes["ceiling"].face_normals[:, 1].max()
    normals = meshes["wall"].face_normals
    lengths = np.hypot(*(house.walls.segments[:, 2:] - house.walls.segments[:, :2]).T)
    one_side = lengths @ np.ptp(house.walls.heights_m, axis=1)
    assert meshes["wall"].area_faces[abs(normals[:, 1]) < 0.5].sum() == pytest.approx(2 * one_side, rel=1e-3)


def test_export_writes_one_file_or_a_folder():
    run("export --name val-000002 --out one.glb")
    run("export generated:val --count 3 --out all")
    assert sorted(path.name for path in Path("all").glob("*.glb")) == [f"val-00000{k}.glb" for k in range(3)]
    stage = json.loads(Path("one.stage_config.json").read_text())
    assert (stage["render_asset"], stage["up"]) == ("one.glb", [0, 1, 0])
    assert Path("one.glb").read_bytes() == Path("all/val-000002.glb").read_bytes()


def test_a_scenes_name_cannot_lead_out_of_the_folder():
    write_pack(Path("odd.h5"), [room(name="../up"), room(name="/top/flat")])
    run("export odd.h5 --out out")
    assert sorted(map(str, Path().rglob("*.glb"))) == ["out/_/top/flat.glb", "out/_/up.glb"]


def test_view_draws_three_images_from_a_pose_that_it_names(capsys):
    run("view --name val-000001 --width 40 --height 30 --out a.png")
    pose = capsys.readouterr().out.split("--pose")[1]
    run(f"view --name val-000001 --width 40 --height 30 --out b.png --pose {pose}")
    chosen, given = (np.asarray(Image.open(name), float) for name in ("a.png", "b.png"))
    assert chosen.shape == (30, 120, 3) and chosen.std() > 20
    assert abs(chosen - given).mean() < 4


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export --out a.glb", "choose one with --name"),
        ("export --count 1 --out a.obj", r"ends in \.glb"),
        ("export --name attic --out a.glb", "no scene called 'attic'"),
        ("view --out a.png --width 0", "width is 0"),
        ("view --out a.png --pose 1 nan 0", "--pose"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(command, message):
    with pytest.raises(InputError, match=message):
        run(command)
    assert not list(Path().iterdir())


def test_without_trimesh_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(InputError, match=r"pip install .*trimesh"):
        run("export --count 1 --out a.glb")
