"""`hogwild scenes view` and `export`: scenes in three dimensions."""

import math
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

import tyro

from hogwild.cli.scene_flags import (
    ReadsScenes,
    counted,
    named_scene,
    with_progress,
)
from hogwild_envs.errors import InputError, check_range


@dataclass(frozen=True, kw_only=True)
class View(ReadsScenes):
    """Draw what an agent's cameras see in a scene: colour, depth and categories, side by side."""

    out: Path
    """The picture to write (.png or .jpg)."""
    name: str | None = None
    """The scene; without it, the first."""
    pose: Annotated[tuple[float, float, float] | None, tyro.conf.arg(metavar="X Y DEGREES")] = None
    """Metres on the plan, and the heading, anticlockwise from +x. Without it, a pose that shows a lot."""
    width: int = 480
    """Pixels across each image."""
    height: int = 360
    """Pixels down each image."""
    hfov_deg: float = 90.0
    """Horizontal field of view."""
    camera_height_m: float = 1.25
    """Height of the camera above the floor."""
    pitch_deg: float = 0.0
    """Positive looks up."""

    def run(self) -> None:
        from PIL import Image

        from hogwild_envs.scenes.importers.named_files import with_named_files
        from hogwild_envs.scenes.library import usable_scenes
        from hogwild_envs.scenes.pictures import PICTURE, write_picture
        from hogwild_envs.sim.camera import CameraSettings, render_view
        from hogwild_envs.sim.camera.preview import informative_pose, side_by_side

        settings = CameraSettings(
            width=self.width,
            height=self.height,
            hfov_deg=self.hfov_deg,
            height_m=self.camera_height_m,
            pitch_deg=self.pitch_deg,
        )
        for number in self.pose or ():
            check_range("A number of --pose", number, -1e7, 1e7)
        library = self.open()
        scene = next(usable_scenes(library)) if self.name is None else named_scene(library, self.name)
        out = PICTURE.prepare(self.out, with_named_files(library.paths()))
        x, y, heading_rad = (
            (*self.pose[:2], math.radians(self.pose[2])) if self.pose else informative_pose(scene, settings)
        )
        write_picture(out, Image.fromarray(side_by_side(render_view(scene, settings, x, y, heading_rad))))
        print(f"Wrote {out}: {scene.name} from --pose {x:.2f} {y:.2f} {math.degrees(heading_rad):.0f}")


@dataclass(frozen=True, kw_only=True)
class Export(ReadsScenes):
    """Write scenes as GLB meshes, in Habitat's frame, for other simulators."""

    out: Path
    """A .glb file for one scene, or a folder for a file each, named as episode files name them."""
    name: str | None = None
    """Export only the scene with this name."""
    count: int | None = None
    """Export only the first this many scenes."""

    def run(self) -> None:
        from hogwild_envs.scenes.glb import MESH, STAGE_CONFIG, write_glb, write_stage_config
        from hogwild_envs.scenes.import_options import stage_config_of
        from hogwild_envs.scenes.library import usable_scenes

        check_range("--count", self.count, 1, 10**9)
        library = self.open()
        if self.name is None:
            count = min(len(library), self.count or len(library))
            scenes = with_progress(islice(usable_scenes(library), count), count)
        else:
            count, scenes = 1, [named_scene(library, self.name)]
        is_folder = self.out.expanduser().is_dir() or not self.out.suffix
        if count > 1 and not is_folder:
            raise InputError(f"There are {count} scenes; choose one with --name, or give a folder as --out.")
        written, inputs = 0, library.paths()
        for scene in scenes:
            path = self.out / _file_name(scene.name) if is_folder else self.out
            out = MESH.prepare(path, inputs)
            STAGE_CONFIG.check(stage_config_of(out))
            write_glb(scene, out)
            write_stage_config(out)
            written += 1
        print(f"Wrote {counted(written, 'scene')} to {self.out}")


def _file_name(scene_name: str) -> Path:
    """A name may hold folders, but cannot lead out of the one chosen."""
    parts = re.split(r"[/\\]", scene_name.replace("\0", "_") + ".glb")
    return Path(*(part if part.strip(".") else "_" for part in parts))
