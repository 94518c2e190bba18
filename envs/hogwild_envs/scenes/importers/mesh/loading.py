"""A mesh file's triangles, through trimesh."""

import io
import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.extras import import_extra
from hogwild_envs.reading import MEGABYTE, as_numbers, naming, read_bytes, read_json, read_text
from hogwild_envs.scenes.import_options import AXES, Axis, stage_config_of
from hogwild_envs.scenes.importers.mesh.obj_text import tidied_obj
from hogwild_envs.scenes.importers.mesh.ply_text import has_large_faces, ply_as_obj
from hogwild_envs.scenes.scene import Floats

MAX_MESH_BYTES = 2048 * MEGABYTE
MAX_TRIANGLES = 20_000_000

_DRACO = "KHR_draco_mesh_compression"
_MESHOPT = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
_FULL_SCALES = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # of glTF's integer types
_CURE = "Copy it again, or export it again as GLB."


class Mesh(NamedTuple):
    triangles: Floats  # [T, 3, 3], finite
    stated_up: Axis | None


def read_mesh(path: Path) -> Mesh:
    trimesh = import_extra("trimesh", extra="meshes", needed_for=f"Reading {path.name}")
    kind = path.suffix.lower()[1:]
    content = _content(path, kind)
    with naming(path), _explaining_failure(kind):
        if kind in ("glb", "gltf"):
            model = _load_gltf(trimesh, content, path)
        else:
            model = _load_ply(trimesh, content) if kind == "ply" else _load(trimesh, content, kind)
        nodes = (model.graph[node] for node in model.graph.nodes_geometry)
        placed = [(m, part) for m, name in nodes if len(getattr(part := model.geometry[name], "faces", ()))]
        if sum(len(part.faces) for _, part in placed) > MAX_TRIANGLES:
            raise InputError(f"it has more than {MAX_TRIANGLES:,} triangles. Simplify it.")
        triangles = np.concatenate([np.empty((0, 3, 3)), *(_triangles(*entry) for entry in placed)])
        triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
        if not len(triangles):
            raise InputError("it has no triangles. If it is a point cloud, make a surface from it first.")
    return Mesh(triangles, "y" if "hogwild_version" in model.metadata else _configured_up(path))


def _content(path: Path, kind: str) -> bytes:
    if kind == "obj":
        text = read_text(path, what="mesh", max_bytes=MAX_MESH_BYTES)
        with naming(path), _explaining_failure(kind):
            return tidied_obj(text).encode()
    content = read_bytes(path, what="mesh", max_bytes=MAX_MESH_BYTES)
    is_binary = content.startswith(b"glTF") or (kind == "ply" and b"format binary" in content[:1000])
    if kind == "glb" or is_binary:
        return content
    text = read_text(path, what="mesh", max_bytes=MAX_MESH_BYTES)
    return re.sub(r"\n\s*\n", "\n", text).lstrip().encode()


def _load(trimesh: Any, content: bytes, kind: str, resolver: Any = None) -> Any:
    return trimesh.load_scene(io.BytesIO(content), kind, resolver, process=False, skip_materials=True)


def _load_gltf(trimesh: Any, content: bytes, path: Path) -> Any:
    kind = "glb" if content.startswith(b"glTF") else "gltf"
    if kind == "glb" and int.from_bytes(content[8:12], "little") > len(content):
        raise InputError(f"the mesh is cut short. {_CURE}")
    header = json.loads(
        content[20 : 20 + int.from_bytes(content[12:16], "little")] if kind == "glb" else content
    )
    required = set(header.get("extensionsRequired", ()))
    if required & _MESHOPT:
        raise InputError("its geometry is compressed with meshopt. Unpack it: gltfpack -noq -i IN -o OUT.glb")
    if _DRACO in required:
        import_extra("DracoPy", extra="meshes", needed_for="Draco compression")
    model = _load(trimesh, content, kind, trimesh.resolvers.FilePathResolver(str(path)))
    # trimesh leaves zeros where it cannot decode, and does not scale normalised integers.
    if _DRACO in required and not all(part.vertices.any() for part in model.geometry.values()):
        raise InputError(
            "its Draco compression cannot be decoded. Upgrade trimesh, or export it without compression."
        )
    if (full_scale := _full_scale(header)) != 1:
        for part in model.geometry.values():
            part.vertices = part.vertices / full_scale
    return model


def _full_scale(header: dict[str, Any]) -> int:
    """The number that stands for 1 in the positions."""
    attributes = (part["attributes"] for mesh in header.get("meshes", ()) for part in mesh["primitives"])
    positions = (header["accessors"][names["POSITION"]] for names in attributes if "POSITION" in names)
    scales = {_FULL_SCALES.get(one["componentType"], 1) if one.get("normalized") else 1 for one in positions}
    if len(scales) > 1:
        raise InputError("its parts are quantised in different ways. Export it without quantisation.")
    return max(scales, default=1)


def _load_ply(trimesh: Any, content: bytes) -> Any:
    # trimesh takes what there is of an ASCII file that stops early.
    header, _, body = content.partition(b"end_header")
    promised = sum(map(int, re.findall(rb"(?m)^element\s+\S+\s+(\d+)", header)))
    if b"format ascii" in header and body.strip().count(b"\n") + 1 < promised:
        raise InputError(f"the mesh is cut short. {_CURE}")
    if not has_large_faces(content):
        with suppress(Exception):
            return _load(trimesh, content, "ply")
    return _load(trimesh, tidied_obj(ply_as_obj(content)).encode(), "obj")


def _triangles(matrix: Floats, part: Any) -> Floats:
    triangles = (np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])[part.faces]
    return triangles[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else triangles  # a mirror turns them over


def _configured_up(path: Path) -> Axis | None:
    config = stage_config_of(path)
    with suppress(OSError):
        if config.is_file():
            document = read_json(config, what="stage configuration", max_bytes=MEGABYTE)
            if isinstance(document, dict) and "up" in document:
                with naming(config):
                    up = np.array(as_numbers(document["up"], '"up"', ("x", "y", "z")))
                return AXES[int(np.concatenate([up, -up]).argmax())]
    return None


@contextmanager
def _explaining_failure(kind: str) -> Iterator[None]:
    """trimesh reports a bad file with whatever exception its parser runs into, and logs tracebacks."""
    logger = logging.getLogger("trimesh")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"the mesh is damaged, cut short or not {kind.upper()} ({cause}). {_CURE}") from None
    finally:
        logger.disabled = was_disabled
