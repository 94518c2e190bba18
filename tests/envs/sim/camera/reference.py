"""A plain ray caster over the triangles of an exported GLB. It works in Habitat's frame, in float64."""

import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from hogwild_envs.scenes.mesh_export import write_glb


def exported(scene):
    with tempfile.TemporaryDirectory() as folder:
        write_glb(scene, Path(folder, "scene.glb"))
        return trimesh.load_scene(Path(folder, "scene.glb"), process=False)


class TriangleCaster:
    def __init__(self, scene):
        meshes = list(exported(scene).geometry.values())
        labels = [(mesh.metadata["category"], mesh.metadata["instance"]) for mesh in meshes]
        self.labels = np.repeat(labels, [len(mesh.faces) for mesh in meshes], axis=0)
        self.triangles = np.concatenate([mesh.triangles for mesh in meshes])
        self.origin = scene.origin

    def view(self, settings, x, y, heading, pitch=0.0):
        """Depths [H, W] in metres, infinite where nothing is met, and labels [H, W, 2]."""
        width, height = settings.width, settings.height
        rows, columns = np.indices((height, width)) + 0.5
        focal = width / 2 / np.tan(np.radians(settings.hfov_deg) / 2)
        rays = np.dstack([(columns - width / 2) / focal, (height / 2 - rows) / focal, -np.ones_like(rows)])
        turn = Rotation.from_euler("YX", [heading - np.pi / 2, pitch + np.radians(settings.pitch_deg)])
        rays = turn.apply(rays.reshape(-1, 3))
        x, y, z = np.add((x, y, settings.height_m), self.origin)

        # Möller and Trumbore's test. With one origin, each of its terms is linear in the ray.
        a, b, c = (self.triangles - (x, z, -y)).transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        offsets = np.sum(normals * a, axis=1)
        fronts = np.flatnonzero(offsets < 0)  # as in habitat-sim, back faces are not seen
        a, b, c = a[fronts], b[fronts], c[fronts]
        is_hit = np.ones((len(rays), len(fronts)), bool)
        for start, end in (a, b), (b, c), (c, a):
            is_hit &= rays @ np.cross(start, end).T <= 1e-12
        depths, labels = np.full(len(rays), np.inf), np.zeros((len(rays), 2), int)
        ray, face = np.nonzero(is_hit)
        face = fronts[face]
        hits = offsets[face] / np.sum(rays[ray] * normals[face], axis=1)
        np.minimum.at(depths, ray, hits)
        nearest = hits == depths[ray]
        labels[ray[nearest]] = self.labels[face[nearest]]
        return depths.reshape(height, width), labels.reshape(height, width, 2)


def agreement(scene, camera, poses):
    """For each pixel from each pose (x, y, heading, pitch): the error of depth, and if the labels match."""
    caster, count = TriangleCaster(scene), poses.shape[1]
    images = camera.new_images(count, ("depth", "semantic"))
    camera.render(np.zeros(count), *poses, **images)
    depths, labels = zip(*(caster.view(camera.settings, *pose) for pose in poses.T), strict=True)
    errors = abs(images["depth"][..., 0] - np.minimum(depths, camera.settings.max_depth_m))
    return errors, np.all(images["semantic"] == labels, axis=-1)
