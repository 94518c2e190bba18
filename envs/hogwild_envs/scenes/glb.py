"""Scenes as binary glTF, for other simulators."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.extras import import_extra
from hogwild_envs.outputs import Output, starts_with
from hogwild_envs.scenes.import_options import stage_config_of
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.triangles import triangulate_scene

VERSION = 1
_UNLIT = "KHR_materials_unlit"
_STAGE_SETTINGS = {"up": [0, 1, 0], "front": [0, 0, -1], "shader_type": "flat"}

MESH = Output("a mesh", starts_with(rb'glTF.*"hogwild_version"'), (".glb",))
STAGE_CONFIG = Output(
    "a stage config",
    starts_with(rb'\{"render_asset": "[^"]*", ' + re.escape(json.dumps(_STAGE_SETTINGS)[1:].encode()) + b"$"),
)


def write_glb(scene: Scene, path: str | Path) -> None:
    """Write a node for each instance, in Habitat's frame, with the shading baked into vertex colours."""
    trimesh = import_extra("trimesh", extra="meshes", needed_for="Writing a GLB")
    model = trimesh.Scene(metadata={"hogwild_version": VERSION, "name": scene.name})
    for piece in triangulate_scene(scene):
        x, y, z = (piece.vertices + scene.origin).T
        mesh = trimesh.Trimesh(
            np.column_stack([x, z, -y]),
            piece.faces,
            vertex_colors=piece.colours,
            metadata={"category": piece.category, "instance": piece.instance},
            process=False,
        )
        model.add_geometry(mesh, node_name=piece.name, geom_name=piece.name)
    if model.is_empty:
        raise InputError(
            f"Scene {scene.name!r} has no floor, walls or objects, so there is nothing to export."
        )
    content = trimesh.exchange.gltf.export_glb(model, include_normals=True, tree_postprocessor=_make_unlit)
    MESH.write(Path(path), content)


def write_stage_config(glb: Path) -> None:
    """Without this beside it, habitat-sim takes a GLB to have z up, and lays ours on its side."""
    STAGE_CONFIG.write(
        stage_config_of(glb), json.dumps({"render_asset": glb.name, **_STAGE_SETTINGS}).encode()
    )


def _make_unlit(tree: dict[str, Any]) -> None:
    tree["extensionsUsed"] = [_UNLIT]
    tree["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0.0}, "extensions": {_UNLIT: {}}}]
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive["material"] = 0
