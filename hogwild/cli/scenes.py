"""`hogwild scenes`: make, convert and look at scenes, and sample episodes in them.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hogwild.cli.flags import parse
from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.files import explaining_failure
from hogwild_envs.scenes.import_options import ImportOptions, stage_config_of
from hogwild_envs.scenes.left_out import share_left_out
from hogwild_envs.settings import REQUIRED, Section, setting

if TYPE_CHECKING:
    from hogwild_envs.scenes.library import SceneLibrary
    from hogwild_envs.scenes.scene import Scene


@dataclass(frozen=True, kw_only=True)
class SceneInput(ImportOptions):
    """The flags that say which scenes a command reads."""

    source: str | None = setting(
        None,
        "A pack, a scene file, a folder, or generated:SPLIT. Without it, generated:val.",
        positional=True,
    )
    scenes: str | None = setting(None, "The same as the positional argument.")

    def open(self) -> "SceneLibrary":
        from hogwild_envs.scenes.library import open_scenes

        if self.source is not None and self.scenes is not None:
            raise InputError(f"The scenes are given twice, as {self.source} and {self.scenes}; keep one.")
        return open_scenes(self.scenes if self.source is None else self.source, split="val", options=self)


@dataclass(frozen=True, kw_only=True)
class GenerateCommand(Section):
    """Write generated houses to a pack."""

    out: Path = setting(REQUIRED, "The pack to write (.h5).")
    count: int = setting(100, "How many houses.")
    split: Literal[
        "train",
        "val",
        "test",
        "untidy-train",
        "untidy-val",
        "untidy-test",
        "mixed-train",
        "mixed-val",
        "mixed-test",
        "posts-train",
        "posts-val",
        "posts-test",
        "robot-train",
        "robot-val",
        "robot-test",
    ] = setting(
        "train",
        "No two share a scene. Untidy adds clutter and large buildings, mixed has both kinds, posts has "
        "fields of posts, and robot has all three.",
    )
    seed: int = setting(
        0, "0 gives the houses that training and evaluation use; any other gives new ones.", ge=0
    )
    min_rooms: int = setting(1, "Fewest rooms in a home; a corridor counts as one.")
    max_rooms: int = setting(12, "Most rooms in a home, up to 12.")

    def run(self) -> None:
        from hogwild_envs.scenes.generator import MAX_ROOMS, generate_house
        from hogwild_envs.scenes.pack import MAX_SCENES, PACK, write_pack

        check_range("--count", self.count, 1, MAX_SCENES)
        check_range("--min-rooms", self.min_rooms, 1, MAX_ROOMS)
        check_range("--max-rooms", self.max_rooms, self.min_rooms, MAX_ROOMS)
        houses = (
            generate_house(self.split, k, seed=self.seed, min_rooms=self.min_rooms, max_rooms=self.max_rooms)
            for k in range(self.count)
        )
        out = PACK.prepare(self.out)
        with explaining_failure(out):
            write_pack(out, _with_progress(houses, self.count))
        print(f"Wrote {_counted(self.count, 'house')} to {out}")


@dataclass(frozen=True, kw_only=True)
class ImportCommand(ImportOptions):
    """Convert floor plans, ProcTHOR houses, ROS maps, Gazebo worlds, meshes and packs into one pack."""

    paths: tuple[str, ...] = setting((), "Files and folders to read.", positional=True)
    scenes: tuple[str, ...] = setting((), "The same as the positional argument.")
    out: Path = setting(REQUIRED, "The pack to write (.h5).")

    def run(self) -> None:
        from hogwild_envs.scenes.library import open_scenes, usable_scenes
        from hogwild_envs.scenes.pack import PACK, write_pack

        sources = self.paths + self.scenes
        if not sources:
            raise InputError("There is nothing to import; name files or folders: import PATH... --out PACK.")
        library = open_scenes(sources[0] if len(sources) == 1 else sources, options=self)
        out = PACK.prepare(self.out, library.paths())
        with explaining_failure(out):
            written = write_pack(out, _with_progress(usable_scenes(library), len(library)))
        skipped = f"; skipped {len(library) - written}" if written < len(library) else ""
        print(f"Wrote {_counted(written, 'scene')} to {out}{skipped}")


@dataclass(frozen=True, kw_only=True)
class ShowCommand(SceneInput):
    """List scenes in a table, and draw one of them or a contact sheet."""

    out: Path | None = setting(None, "A picture to write (.png or .jpg).")
    name: str | None = setting(None, "Show only the scene with this name.")
    count: int = setting(100, "List at most this many scenes. A picture holds the first 100.", ge=1, le=10**9)

    def run(self) -> None:
        from hogwild_envs.scenes.drawing import PICTURE
        from hogwild_envs.scenes.importers import with_referenced_files
        from hogwild_envs.scenes.library import usable_scenes

        library = self.open()
        if self.name is None:
            scenes = list(islice(usable_scenes(library), self.count))
        else:
            scenes = [_named_scene(library, self.name)]
        if self.out is not None:
            _save_picture(scenes[:100], PICTURE.prepare(self.out, with_referenced_files(library.paths())))
        _print_table(scenes)
        print(f"{len(scenes)} of {_counted(len(library), 'scene')}")
        if self.out is not None:
            print(f"Wrote {self.out.expanduser()}")


@dataclass(frozen=True, kw_only=True)
class ViewCommand(SceneInput):
    """Draw what an agent's cameras see in a scene: colour, depth and categories, side by side."""

    out: Path = setting(REQUIRED, "The picture to write (.png or .jpg).")
    name: str | None = setting(None, "The scene; without it, the first.")
    pose: tuple[float, ...] | None = setting(
        None,
        "X and Y in metres, and the heading in degrees anticlockwise from +x. Without it, a good view.",
        length=(3, 3),
        ge=-1e7,
        le=1e7,
    )
    width: int = setting(480, "Pixels across each image.")
    height: int = setting(360, "Pixels down each image.")
    hfov_deg: float = setting(90.0, "Horizontal field of view.")
    camera_height_m: float = setting(1.25, "Height of the camera above the floor.")
    pitch_deg: float = setting(0.0, "Positive looks up.")

    def run(self) -> None:
        from PIL import Image

        from hogwild_envs.scenes.drawing import PICTURE, write_picture
        from hogwild_envs.scenes.importers import with_referenced_files
        from hogwild_envs.scenes.library import usable_scenes
        from hogwild_envs.sim.camera import CameraSettings, render_view
        from hogwild_envs.sim.camera.preview import informative_pose, side_by_side

        settings = CameraSettings(
            width=self.width,
            height=self.height,
            hfov_deg=self.hfov_deg,
            height_m=self.camera_height_m,
            pitch_deg=self.pitch_deg,
        )
        library = self.open()
        scene = next(usable_scenes(library)) if self.name is None else _named_scene(library, self.name)
        out = PICTURE.prepare(self.out, with_referenced_files(library.paths()))
        if self.pose:
            x, y, heading_rad = self.pose[0], self.pose[1], math.radians(self.pose[2])
        else:
            x, y, heading_rad = informative_pose(scene, settings)
        write_picture(out, Image.fromarray(side_by_side(render_view(scene, settings, x, y, heading_rad))))
        print(f"Wrote {out}: {scene.name} from --pose {x:.2f} {y:.2f} {math.degrees(heading_rad):.0f}")


@dataclass(frozen=True, kw_only=True)
class ExportMeshesCommand(SceneInput):
    """Write scenes as GLB meshes, in Habitat's frame, for other simulators."""

    out: Path = setting(
        REQUIRED, "A .glb file for one scene, or a folder for a file each, named as episode files name them."
    )
    name: str | None = setting(None, "Export only the scene with this name.")
    count: int | None = setting(None, "Export only the first this many scenes.", ge=1, le=10**9)

    def run(self) -> None:
        from hogwild_envs.scenes.library import usable_scenes
        from hogwild_envs.scenes.mesh_export import MESH, STAGE_CONFIG, write_glb, write_stage_config

        library = self.open()
        if self.name is None:
            count = min(len(library), self.count or len(library))
            scenes = _with_progress(islice(usable_scenes(library), count), count)
        else:
            count, scenes = 1, [_named_scene(library, self.name)]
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
        print(f"Wrote {_counted(written, 'scene')} to {self.out}")


@dataclass(frozen=True, kw_only=True)
class EpisodesCommand(SceneInput):
    """Write PointNav or ObjectNav episodes in Habitat's format, spread evenly over the scenes."""

    out: Path = setting(REQUIRED, "The file to write (.json or .json.gz).")
    count: int = setting(1000, "How many episodes.", ge=1, le=1_000_000)
    seed: int = setting(0, "The same seed gives the same episodes.", ge=0)
    task: Literal["pointnav", "objectnav"] = setting(
        "pointnav", "The episodes suit this task's default agent."
    )
    per_scene: bool = setting(
        False,
        "Write --out as an index, and a file for each scene beside it, in `content` unless that is taken.",
    )

    def run(self) -> None:
        from hogwild_envs.scenes.episodes import in_source_frame, write_episodes
        from hogwild_envs.scenes.episodes.episode_files import EPISODES
        from hogwild_envs.tasks import pointnav
        from hogwild_envs.tasks.objectnav import environments as objectnav
        from hogwild_envs.tasks.objectnav.config import ObjectNavConfig

        library = self.open()
        out = EPISODES.prepare(self.out, library.paths())
        sample = objectnav.sample_episodes if self.task == "objectnav" else pointnav.sample_episodes
        episodes = in_source_frame(sample(library, self.count, seed=self.seed), library)
        write_episodes(out, episodes, per_scene=self.per_scene, categories=ObjectNavConfig().categories)
        scene_count = len({episode.scene for episode in episodes})
        print(f"Wrote {_counted(len(episodes), 'episode')} in {_counted(scene_count, 'scene')} to {out}")


COMMANDS: dict[str, Any] = {
    "generate": GenerateCommand,
    "import": ImportCommand,
    "show": ShowCommand,
    "view": ViewCommand,
    "export": ExportMeshesCommand,
    "episodes": EpisodesCommand,
}


def main(arguments: list[str]) -> None:
    name, *flags = arguments or ["--help"]
    if name in ("-h", "--help"):
        listing = "\n".join(f"  {name:10}{command.__doc__}" for name, command in COMMANDS.items())
        print(f"usage: hogwild scenes COMMAND [FLAGS]\n\n{listing}\n")
        print("`hogwild scenes COMMAND --help` lists its flags.")
    elif name in COMMANDS:
        parse(COMMANDS[name], flags, f"hogwild scenes {name}").run()
    else:
        raise InputError(f"`hogwild scenes` has no command {name!r}. {suggest(name, COMMANDS)}")


def _save_picture(scenes: list["Scene"], out: Path) -> None:
    from hogwild_envs.scenes.drawing import draw_contact_sheet, draw_scene, write_picture

    if len(scenes) == 1:
        picture = draw_scene(scenes[0], pixels=1024, labels=True, title=scenes[0].name).image()
    else:
        picture = draw_contact_sheet(scenes)
    write_picture(out, picture)


def _print_table(scenes: list["Scene"]) -> None:
    rows: list[tuple[str, ...]] = [
        ("name", "source", "size (m)", "floor (m2)", "rooms", "doors", "objects", "walls")
    ]
    for scene in scenes:
        width_m, depth_m = np.ptp(np.concatenate(scene.floor), axis=0) if scene.floor else (0, 0)
        counts = map(len, (scene.rooms, scene.doors, scene.objects, scene.walls.segments))
        size = f"{width_m:.1f} x {depth_m:.1f}"
        rows.append((scene.name, scene.source, size, f"{scene.floor_shape().area:.1f}", *map(str, counts)))
    if any(scene.left_out for scene in scenes):
        shares = ["left out", *(f"{share_left_out(scene):.0%}" for scene in scenes)]
        rows = [(*row, share) for row, share in zip(rows, shares, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(f"{cell:{'<' if k < 2 else '>'}{widths[k]}}" for k, cell in enumerate(row)))


def _named_scene(library: "SceneLibrary", name: str) -> "Scene":
    if (index := library.index(name)) is None:
        raise InputError(
            f"There is no scene called {name!r}; `hogwild scenes show` without --name lists them."
        )
    return library.load(index)


def _with_progress(scenes: Iterable["Scene"], total: int) -> Iterable["Scene"]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(scenes, "Scenes", total, console=console, transient=True) if console.is_terminal else scenes


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _file_name(scene_name: str) -> Path:
    """A name may hold folders, but cannot lead out of the one chosen."""
    parts = re.split(r"[/\\]", scene_name.replace("\0", "_") + ".glb")
    return Path(*(part if part.strip(".") else "_" for part in parts))
