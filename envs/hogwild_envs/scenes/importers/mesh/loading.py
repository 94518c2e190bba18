"""A mesh file's triangles, whatever its format."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, naming, read_bytes, read_text
from hogwild_envs.scenes.import_options import Axis
from hogwild_envs.scenes.importers.mesh.gltf import Gltf
from hogwild_envs.scenes.importers.mesh.obj import obj_triangles
from hogwild_envs.scenes.importers.mesh.ply import ply_triangles
from hogwild_envs.scenes.scene import Floats

MAX_MESH_BYTES = 2048 * MEGABYTE


class Mesh(NamedTuple):
    triangles: Floats  # [T, 3, 3], finite
    stated_up: Axis | None  # only our own exports say


def read_mesh(path: Path) -> Mesh:
    kind = path.suffix.lower()[1:]
    content, is_ours = _content(path, kind), False
    with naming(path), _explaining_failure(kind):
        if kind in ("glb", "gltf"):
            model = Gltf(content, path.resolve().parent)
            extras = model.scene.get("extras")
            triangles, is_ours = model.triangles(), isinstance(extras, dict) and "hogwild_version" in extras
        else:
            triangles = ply_triangles(content) if kind == "ply" else obj_triangles(content.decode())
        triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
        if not len(triangles):
            raise InputError("it has no triangles. If it is a point cloud, make a surface from it first.")
    return Mesh(triangles, "y" if is_ours else None)


def _content(path: Path, kind: str) -> bytes:
    """In UTF-8, if it is text."""
    if kind != "obj":
        content = read_bytes(path, what="mesh", max_bytes=MAX_MESH_BYTES)
        if kind == "glb" or content.startswith(b"glTF") or re.search(rb"format\s+binary", content[:1000]):
            return content
    return read_text(path, what="mesh", max_bytes=MAX_MESH_BYTES).encode()


@contextmanager
def _explaining_failure(kind: str) -> Iterator[None]:
    """A bad file stops a parser with whatever exception it runs into."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the mesh is damaged, cut short or not {kind.upper()} ({type(error).__name__}: "
            f"{str(error)[:200]}). Copy it again, or export it again as GLB."
        ) from None
