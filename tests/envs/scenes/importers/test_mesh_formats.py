"""The triangles that are read from OBJ, PLY and glTF files."""

import base64
import json
import os
import struct

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from envs.scenes.sample_files import DATA
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.mesh.faces import triangulated
from hogwild_envs.scenes.importers.mesh.formats import read_mesh
from hogwild_envs.scenes.importers.mesh.voxels import TriangleSoup
from hogwild_envs.scenes.library import open_scenes

trimesh = pytest.importorskip("trimesh")

SAMPLE = DATA / "meshes" / "two_storeys.ply"
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
DART = [(0, 0), (4, 0), (1, 1), (0, 4)]  # of area 4
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # about z


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_mesh(path).triangles


def upward_area(triangles):
    soup = TriangleSoup.of(triangles)
    assert soup.normals == pytest.approx(np.tile((0, 0, 1), (len(soup.normals), 1)))
    return soup.areas_m2.sum()


def ply(encoding, corners, faces, element="face"):
    rows = [("3f", (*corner, 0)) for corner in corners]
    rows += [(f"B{len(face)}iH", (len(face), *face, 9)) for face in faces]
    order = ">" if "big" in encoding else "<"
    body = b"".join(
        f"{' '.join(map(str, row))}\n".encode() if encoding == "ascii" else struct.pack(order + layout, *row)
        for layout, row in rows
    )
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(corners)}\nproperty float x\nproperty float y\n"
        f"property float z\nelement {element} {len(faces)}\nproperty list uchar int vertex_indices\n"
        "property uint16 object_id\nend_header\n"
    )
    return header.encode() + body + b"\n"


def gltf(*arrays, primitive=(), node=(), **changes):
    """A node with one primitive. Each array has its own buffer, view and accessor; positions come first."""
    arrays = [one if isinstance(one, np.ndarray) else np.float32(one) for one in arrays]
    kinds = {"int8": 5120, "uint8": 5121, "uint16": 5123, "float32": 5126}
    types = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
    return {
        "asset": {"version": "2.0"},
        "buffers": [
            {
                "uri": "data:application/gltf-buffer;base64," + base64.b64encode(one).decode(),
                "byteLength": one.nbytes,
            }
            for one in arrays
        ],
        "bufferViews": [{"buffer": k, "byteLength": one.nbytes} for k, one in enumerate(arrays)],
        "accessors": [
            {
                "bufferView": k,
                "componentType": kinds[one.dtype.name],
                "count": len(one),
                "type": types[one.shape[1:]],
            }
            for k, one in enumerate(arrays)
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, **dict(primitive)}]}],
        "nodes": [{"mesh": 0, **dict(node)}],
        "scenes": [{"nodes": [0]}],
    } | changes


@pytest.fixture
def shown(tmp_path):
    return lambda document: read(tmp_path / "scene.gltf", json.dumps(document))


@pytest.mark.parametrize("name", ["tabs.OBJ", "text.ply", "embedded.gltf"])
def test_text_formats_however_they_are_saved(tmp_path, name):
    mesh = trimesh.load_mesh(SAMPLE)
    text = {
        ".OBJ": "mtllib gone.mtl\n"
        + mesh.export(file_type="obj").replace(" ", "\t").replace("\n", " # é\n "),
        ".ply": mesh.export(file_type="ply", encoding="ascii").decode().replace("\n", "\n\n"),
        ".gltf": mesh.export(file_type="gltf", embed_buffers=True)["model.gltf"].decode(),
    }[(tmp_path / name).suffix]
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_mesh(tmp_path / name).triangles == pytest.approx(mesh.triangles, abs=1e-6)


def test_a_negative_index_counts_back_from_its_own_line(tmp_path):
    lines = [
        f"o part{z}\nv 0 0 {z}\nv 1 0 {z}\nv 0 1 {z}\nvt 0 0\nf -3/-1 -2/-1\\\n-1/-1\n" for z in range(3)
    ]
    triangles = read(tmp_path / "parts.obj", "".join(lines) + "f 1//1 -5//1 9//1\nv 7 7 7\n")
    assert triangles[:, :, 2].tolist() == [[0, 0, 0], [1, 1, 1], [2, 2, 2], [0, 1, 2]]


@pytest.mark.parametrize("face", ["f 1 2 4", "f 0 1 2", "f -1 -2 -4"])
def test_an_index_without_a_vertex_is_refused(tmp_path, face):
    with pytest.raises(InputError, match="vertex that is not there"):
        read(tmp_path / "bad.obj", f"v 0 0 0\nv 1 0 0\nv 0 1 0\n{face}\n")


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("encoding", ["obj", *ENCODINGS])
def test_a_concave_quad_is_not_filled_in(tmp_path, encoding, first):
    face = np.roll(range(4), first)
    if encoding == "obj":
        text = "".join(f"v {x} {y} 0\n" for x, y in DART) + "f " + " ".join(map(str, face + 1))
        assert upward_area(read(tmp_path / "dart.obj", text)) == 4
    else:
        assert upward_area(read(tmp_path / "dart.ply", ply(encoding, DART, [face]))) == 4


@given(st.integers(0, 10**6), st.integers(4, 12))
def test_the_triangles_of_a_face_in_any_plane_cover_it_once(seed, size):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0.1, 5, size) * np.exp(2j * np.pi * (np.arange(size) + rng.random(size)) / size)
    flat = np.column_stack([points.real, points.imag, np.zeros(size)])
    turn = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3]
    triangles = triangulated(flat @ turn, np.arange(size), np.array([size])) @ turn.T
    assert upward_area(triangles) == pytest.approx(shapely.Polygon(flat).area)


def test_a_seam_leaves_a_hole_in_a_face(tmp_path):
    corners = [(0, 0), (6, 0), (6, 6), (0, 6), (2, 2), (2, 4), (4, 4), (4, 2)]
    content = ply("ascii", corners, [(0, 1, 2, 3, 0, 4, 5, 6, 7, 4)])
    assert upward_area(read(tmp_path / "window.ply", content)) == pytest.approx(32)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_a_ply_may_mix_faces_of_any_shape(tmp_path, encoding, order):
    corners = [(0, 0), (6, 0), (6, 3), (3, 3), (3, 6), (0, 6), (7, 0), (7, 3), (8, 0)]
    faces = [(6, 8, 7), (1, 6, 7, 2), (2, 3, 4, 5, 0, 1)]  # the last is an L
    content = ply(encoding, corners, [faces[k] for k in order])
    assert upward_area(read(tmp_path / "mixed.ply", content)) == pytest.approx(1.5 + 3 + 27)


@pytest.mark.parametrize(("extra", "tail"), [("", "\n# end\n"), (" 255 0 0", ""), (" 1", "\x1a")])
def test_a_text_ply_may_hold_more_than_it_declares(tmp_path, extra, tail):
    header = "ply\nformat ascii 1.0\nelement vertex 5\n" + "".join(f"property float {a}\n" for a in "xyz")
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    rows = ["0 0 0", "2 0 0", "2 2 0", "0 2 0", "3 0 0", "4 0 1 2 3", "3 1 4 2"]
    content = header + "".join(f"{row}{extra}\n" for row in rows) + tail
    assert upward_area(read(tmp_path / "more.ply", content.encode())) == 5


def test_a_ply_may_hold_strips(tmp_path):
    corners = [(x, y) for x in range(5) for y in (1, 0)]
    content = ply("binary_little_endian", corners, [(0, 1, 2, 3, -1, 4, 5, 6, 7), (6, 7, 8)], "tristrips")
    assert upward_area(read(tmp_path / "strips.ply", content)) == 2.5


@pytest.mark.parametrize(("mode", "order"), [(4, [0, 1, 2, 0, 2, 3]), (5, [3, 0, 2, 1]), (6, [0, 1, 2, 3])])
def test_triangles_strips_and_fans(shown, mode, order):
    square = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    assert upward_area(shown(gltf(square[order], primitive={"mode": mode}))) == 1
    assert upward_area(shown(gltf(square, np.uint8(order), primitive={"mode": mode, "indices": 1}))) == 1


def test_instances_are_placed_within_their_node(shown):
    instancing = {"attributes": {"TRANSLATION": 1, "ROTATION": 2, "SCALE": 3}}
    document = gltf(
        TRIANGLE,
        [[0, 0, 0], [5, 0, 0], [10, 0, 0]],
        [[0, 0, 0, 1], QUARTER_TURN, [0, 0, 0, 1]],
        [[1, 1, 1], [2, 1, 1], [-1, 1, 1]],
        node={"scale": [2, 2, 2], "extensions": {"EXT_mesh_gpu_instancing": instancing}},
        extensionsRequired=["EXT_mesh_gpu_instancing"],
    )
    expected = [[[0, 0], [2, 0], [0, 2]], [[10, 0], [10, 4], [8, 0]], [[20, 2], [18, 0], [20, 0]]]
    assert shown(document)[..., :2] == pytest.approx(np.array(expected), abs=1e-6)


def test_a_sparse_accessor_replaces_values_or_zeros(shown):
    document = gltf(TRIANGLE, np.uint16([1, 2]), [[4, 0, 0], [0, 3, 0]])
    positions = document["accessors"][0]
    indices = {"bufferView": 1, "componentType": 5123}
    positions["sparse"] = {"count": 1, "indices": indices, "values": {"bufferView": 2}}
    assert upward_area(shown(document)) == 2
    del positions["bufferView"]
    positions["sparse"]["count"] = 2
    assert upward_area(shown(document)) == 6


def test_quantised_and_interleaved_positions(shown):
    document = gltf(np.uint16([[0, 0, 0, 9], [65535, 0, 0, 9], [0, 13107, 0, 9]]), node={"scale": [5, 5, 5]})
    document["accessors"][0] |= {"type": "VEC3", "normalized": True}
    document["bufferViews"][0]["byteStride"] = 8
    assert shown(document).max(axis=1)[0] == pytest.approx((5, 1, 0))


def test_morph_targets_have_their_default_weights(shown):
    document = gltf(TRIANGLE, [[0, 0, 0], [6, 0, 0], [0, 0, 0]], primitive={"targets": [{"POSITION": 1}]})
    document["meshes"][0]["weights"] = [0.5]
    assert upward_area(shown(document)) == 2
    document["nodes"][0]["weights"] = [1]
    assert upward_area(shown(document)) == 3.5


def test_joints_place_a_skinned_mesh(shown):
    unbind = np.float32([np.eye(4), np.eye(4)])
    unbind[1, 3, 2] = -1
    document = gltf(
        TRIANGLE,
        np.uint8([[0, 1, 0, 0]] * 3),
        [[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0]],
        unbind,
        primitive={"attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2}},
        nodes=[{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, {"children": [2]}, {"translation": [0, 0, 5]}],
        scenes=[{"nodes": [0, 1]}],
        skins=[{"joints": [1, 2], "inverseBindMatrices": 3}],
    )
    assert shown(document).tolist() == [[[0, 0, 0], [1, 0, 2], [0, 1, 4]]]


def test_the_nodes_that_are_shown(shown):
    nodes = [
        {"mesh": 0, "camera": 0, "rotation": QUARTER_TURN, "children": [1, 2]},
        {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 3, 0, 0, 1]},
        {"mesh": 0, "children": [3], "extensions": {"KHR_node_visibility": {"visible": False}}},
        {"mesh": 0},
        {"mesh": 0},
    ]
    document = gltf(TRIANGLE, nodes=nodes, scene=1, scenes=[{"nodes": [4]}, {"nodes": [0]}])
    assert shown(document)[:, 1] == pytest.approx(np.array([[0, 1, 0], [0, 4, 0]]))
    nodes[1]["children"] = [0]
    with pytest.raises(InputError, match="holds itself"):
        shown(document)


def test_an_unknown_extension_is_refused_if_it_may_change_the_shape(shown):
    looks = ["GOOGLE_texture_basis", "KHR_materials_unlit", "KHR_lights_punctual"]
    assert len(shown(gltf(TRIANGLE, extensionsRequired=looks, extensionsUsed=[*looks, "ACME_bend"]))) == 1
    with pytest.raises(InputError, match="needs the extension ACME_bend"):
        shown(gltf(TRIANGLE, extensionsRequired=["ACME_bend"]))


def test_buffers_are_read_only_from_the_scenes_folder(tmp_path):
    (tmp_path / "house").mkdir()
    for name in ("house/my points.bin", "other.bin"):
        (tmp_path / name).write_bytes(np.float32(TRIANGLE).tobytes())

    def with_buffer(uri):
        document = gltf(TRIANGLE, buffers=[{"uri": uri, "byteLength": 36}])
        return read(tmp_path / "house" / "scene.gltf", json.dumps(document))

    assert with_buffer("my%20points.bin").tolist() == [TRIANGLE]
    with pytest.raises(InputError, match="not in its folder"):
        with_buffer("../other.bin")


@pytest.mark.slow
def test_a_change_to_a_buffer_alone_is_seen(tmp_path):
    document = gltf(TRIANGLE, buffers=[{"uri": "my%20points.bin", "byteLength": 36}])
    (tmp_path / "scene.gltf").write_text(json.dumps(document))
    for number, side_m in enumerate((4, 6)):
        (tmp_path / "my points.bin").write_bytes(
            np.float32([[0, 0, 0], [0, 0, side_m], [side_m, 0, 0]]).tobytes()
        )
        os.utime(tmp_path / "my points.bin", (number, number))
        area_m2 = open_scenes(tmp_path / "scene.gltf").load(0).floor_shape().area
        assert area_m2 == pytest.approx(side_m**2 / 2, rel=0.1)


def test_draco_is_decoded(tmp_path):
    pytest.importorskip("DracoPy")
    mesh = trimesh.load_mesh(SAMPLE)
    content = trimesh.exchange.gltf.export_glb(trimesh.Scene(mesh), extension_draco=True)
    assert b"KHR_draco" in content
    (tmp_path / "small.glb").write_bytes(content)
    assert read_mesh(tmp_path / "small.glb").triangles == pytest.approx(mesh.triangles, abs=0.001)
    (tmp_path / "small.glb").write_bytes(content.replace(b"DRACO", b"WRONG", 1))
    with pytest.raises(InputError, match="cannot be decoded"):
        read_mesh(tmp_path / "small.glb")


@pytest.mark.parametrize(
    "name", ["level.glb", "level.obj", "simple_room.glb", "gazebo_room_3d_with_ceiling.ply"]
)
def test_public_meshes_are_read_as_trimesh_reads_them(public_data, name):
    ours = read_mesh(public_data / "meshes" / name).triangles
    theirs = trimesh.load_scene(public_data / "meshes" / name, process=False).to_mesh().triangles
    assert np.sort(ours.sum(axis=1), axis=0) == pytest.approx(np.sort(theirs.sum(axis=1), axis=0), abs=1e-5)
