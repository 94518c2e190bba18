"""The triangles of a glTF 2 file, text or binary, as a viewer shows it before any animation."""

import base64
import functools
import json
import os
import re
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from hogwild_envs.errors import InputError, import_extra
from hogwild_envs.reading import decode_text
from hogwild_envs.scenes.importers.mesh.faces import Indices, check_triangle_count, fan, strip
from hogwild_envs.scenes.scene import Floats

Json = dict[str, Any]

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_KINDS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MAX_USES = 1000  # of one node: the format allows one, but viewers draw each

_DRACO = "KHR_draco_mesh_compression"
_INSTANCING = "EXT_mesh_gpu_instancing"
_VISIBILITY = "KHR_node_visibility"
_APPLIED = {_DRACO, _INSTANCING, _VISIBILITY, "KHR_mesh_quantization"}
_NOT_ABOUT_SHAPE = re.compile("material|texture|image|light|technique|shader|animation|audio|xmp", re.I)


class Gltf:
    def __init__(self, content: bytes, folder: Path) -> None:
        """`folder` holds the buffers that are files of their own."""
        text, self._chunk = _glb_chunks(content) if content.startswith(b"glTF") else (content, b"")
        self._document: Json = json.loads(decode_text(text, what="mesh"))
        self._folder = folder
        self._buffer = functools.cache(self._read_buffer)
        _check_features(self._document)
        self.scene: Json = (self._document.get("scenes") or [{}])[self._document.get("scene", 0)]
        self._placements = list(self._shown_nodes())

    def triangles(self) -> Floats:
        """[T, 3, 3]"""
        triangles, count = [np.empty((0, 3, 3))], 0
        for index, placement in self._placements:
            node = self._document["nodes"][index]
            for primitive in self._document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
                if (
                    primitive.get("mode", _TRIANGLES) < _TRIANGLES
                    or "POSITION" not in primitive["attributes"]
                ):
                    continue
                points, faces = self._shape(node, primitive)
                # The joints alone place a skinned mesh.
                matrices = np.eye(4)[None] if "skin" in node else placement @ self._instances(node)
                check_triangle_count(count := count + len(matrices) * len(faces))
                placed = points[faces].reshape(-1, 3) @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
                placed = placed.reshape(len(matrices), len(faces), 3, 3)
                is_mirrored = np.linalg.det(matrices) < 0  # which turns the triangles over
                placed[is_mirrored] = placed[is_mirrored, :, ::-1]
                triangles.append(placed.reshape(-1, 3, 3))
        return np.concatenate(triangles)

    def _shown_nodes(self) -> Iterator[tuple[int, Floats]]:
        """Each node of the scene, with the matrix from its frame to the scene's."""
        waiting = [(index, np.eye(4)) for index in reversed(self.scene.get("nodes", ()))]
        visits: Counter[int] = Counter()
        while waiting:
            index, parent = waiting.pop()
            visits[index] += 1
            if visits[index] > _MAX_USES:
                raise ValueError(f"node {index} holds itself, or is used over {_MAX_USES} times")
            node = self._document["nodes"][index]
            if _extension(node, _VISIBILITY).get("visible", True):
                own = np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _matrices(node)[0]
                yield index, parent @ own
                waiting += [(child, parent @ own) for child in reversed(node.get("children", ()))]

    def _instances(self, node: Json) -> Floats:
        attributes = _extension(node, _INSTANCING).get("attributes", {})
        names = attributes.keys() & {"TRANSLATION", "ROTATION", "SCALE"}
        return _matrices({name.lower(): self._values(attributes[name]) for name in names})

    def _shape(self, node: Json, primitive: Json) -> tuple[Floats, Indices]:
        """[V, 3] points, morphed and skinned, and [T, 3] triangles."""
        decoded, faces = self._decompressed(primitive)

        def attribute(name: str) -> NDArray[Any]:
            return self._values(primitive["attributes"][name], decoded.get(name))

        points = attribute("POSITION").astype(np.float64)
        weights = node.get("weights", self._document["meshes"][node["mesh"]].get("weights", ()))
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and "POSITION" in target:
                points += weight * self._values(target["POSITION"])
        if "skin" in node:
            joints = self._joint_matrices(self._document["skins"][node["skin"]])
            sets = [name.removeprefix("JOINTS") for name in primitive["attributes"] if name[:6] == "JOINTS"]
            blend = sum(
                np.einsum("vj,vjab->vab", attribute(f"WEIGHTS{n}"), joints[attribute(f"JOINTS{n}")])
                for n in sets
            )
            points = np.einsum("vab,vb->va", blend, np.insert(points, 3, 1, axis=1))[:, :3]
        if faces is None:
            order = self._values(primitive["indices"]) if "indices" in primitive else np.arange(len(points))
            order, mode = order.ravel(), primitive.get("mode", _TRIANGLES)
            faces = order if mode == _TRIANGLES else order[{_STRIP: strip, _FAN: fan}[mode](len(order))]
        return points, faces.reshape(-1, 3)

    def _joint_matrices(self, skin: Json) -> Floats:
        placements = dict(self._placements)
        joints = np.array([placements.get(joint, np.eye(4)) for joint in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return joints
        return joints @ self._values(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT[: len(joints)]

    def _decompressed(self, primitive: Json) -> tuple[Json, Indices | None]:
        """The attributes by name and the triangles, if they are stored only in Draco's form."""
        draco = _extension(primitive, _DRACO)
        if not draco or "bufferView" in self._document["accessors"][primitive["attributes"]["POSITION"]]:
            return {}, None
        decode = import_extra("DracoPy", extra="meshes", needed_for="Draco compression").decode
        try:
            mesh = decode(bytes(self._view(draco["bufferView"])))
        except Exception:
            raise InputError("its Draco compression cannot be decoded. Export it without that.") from None
        by_id = {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
        return {name: by_id[number] for name, number in draco["attributes"].items()}, np.asarray(mesh.faces)

    def _values(self, index: int, decoded: NDArray[Any] | None = None) -> NDArray[Any]:
        """[count, width]: the content of an accessor."""
        accessor = self._document["accessors"][index]
        kind, count, width = (
            np.dtype(_KINDS[accessor["componentType"]]),
            accessor["count"],
            _WIDTHS[accessor["type"]],
        )
        check_triangle_count(count // 3)
        if decoded is not None:
            values = decoded
        elif "bufferView" in accessor:
            values = self._rows(accessor, kind, count, width)
        else:
            values = np.zeros((count, width), kind)
        if sparse := accessor.get("sparse"):
            places = self._rows(
                sparse["indices"], np.dtype(_KINDS[sparse["indices"]["componentType"]]), sparse["count"], 1
            )
            values = values.copy()
            values[places.ravel()] = self._rows(sparse["values"], kind, sparse["count"], width)
        is_fraction = accessor.get("normalized") and values.dtype.kind != "f"
        return np.maximum(values / np.iinfo(kind).max, -1) if is_fraction else values

    def _rows(self, source: Json, kind: np.dtype[Any], count: int, width: int) -> NDArray[Any]:
        stride = (
            self._document["bufferViews"][source["bufferView"]].get("byteStride") or width * kind.itemsize
        )
        view = self._view(source["bufferView"])[source.get("byteOffset", 0) :]
        if stride < 0 or (count - 1) * stride + width * kind.itemsize > len(view):
            raise ValueError("an accessor runs past its buffer")
        return np.ndarray((count, width), kind, view, strides=(stride, kind.itemsize))

    def _view(self, index: int) -> memoryview:
        view = self._document["bufferViews"][index]
        return memoryview(self._buffer(view["buffer"]))[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _read_buffer(self, index: int) -> bytes:
        buffer = self._document["buffers"][index]
        if "uri" not in buffer:
            return self._chunk
        if buffer["uri"].startswith("data:"):
            return base64.b64decode(buffer["uri"].partition(",")[2])
        name = unquote(buffer["uri"]).replace("\\", "/")
        # A scene from elsewhere may not read files outside its own folder.
        for path in (self._folder / name, self._folder / Path(name).name):
            if Path(os.path.normpath(path)).is_relative_to(self._folder) and path.is_file():
                with path.open("rb") as file:
                    return file.read(buffer["byteLength"])
        raise InputError(f"its buffer {name!r} is not in its folder. Copy that there too, or export a GLB.")


def _glb_chunks(content: bytes) -> tuple[bytes, bytes]:
    """The JSON and the binary chunk."""
    version, length, json_length = struct.unpack_from("<III", content, 4)
    if version != 2:
        raise InputError(f"it is glTF {version}. Export it as glTF 2.")
    if length > len(content):
        raise ValueError(f"it has {len(content):,} of its {length:,} bytes")
    return content[20 : 20 + json_length], content[28 + json_length :]


def _check_features(document: Json) -> None:
    if str(document.get("asset", {}).get("version", 2)).startswith("1"):
        raise InputError("it is glTF 1. Export it as glTF 2.")
    for name in document.get("extensionsRequired", ()):
        if name.endswith("_meshopt_compression"):
            raise InputError(
                "its geometry is compressed with meshopt. Unpack it: gltfpack -noq -i IN -o OUT.glb"
            )
        if name not in _APPLIED and not _NOT_ABOUT_SHAPE.search(name):
            raise InputError(f"it needs the extension {name}, which may change its shape. Export it without.")


def _extension(owner: Json, name: str) -> Json:
    extension: Json = owner.get("extensions", {}).get(name, {})
    return extension


def _matrices(parts: Json) -> Floats:
    """[N, 4, 4], from one or N each of `scale`, `rotation` and `translation`, applied in that order."""
    quaternions = np.array(parts.get("rotation", (0, 0, 0, 1)), np.float64, ndmin=2)
    quaternions[~quaternions.any(axis=1), 3] = 1  # some exporters write zeros for no rotation
    linear = Rotation.from_quat(quaternions).as_matrix() * np.reshape(
        parts.get("scale", (1, 1, 1)), (-1, 1, 3)
    )
    offsets = np.reshape(parts.get("translation", (0, 0, 0)), (-1, 3))
    matrices = np.tile(np.eye(4), (max(len(linear), len(offsets)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, offsets
    return matrices
