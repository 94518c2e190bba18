"""`hogwild scenes`: make, convert and look at scenes, and draw episodes in them."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro

from hogwild.cli.scene_flags import (
    ReadsScenes,
    counted,
    named_scene,
    with_progress,
)
from hogwild.cli.scene_views import Export, View
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.outputs import explaining_failure
from hogwild_envs.scenes.import_options import ImportOptions

if TYPE_CHECKING:
    from hogwild_envs.scenes.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Generate:
    """Write generated houses to a pack."""

    out: Path
    """The pack to write (.h5)."""
    count: int = 100
    """How many houses."""
    split: Literal["train", "val", "test"] = "train"
    """The splits have no house in common."""
    seed: int = 0
    """0 gives the houses that training and evaluation use; any other gives new ones."""
    min_rooms: int = 1
    """Fewest rooms in a house; a corridor counts as one."""
    max_rooms: int = 12
    """Most rooms in a house, up to 12."""

    def run(self) -> None:
        from hogwild_envs.scenes.generator import MAX_ROOMS, generate_house
        from hogwild_envs.scenes.pack import MAX_SCENES, PACK, write_pack

        check_range("--count", self.count, 1, MAX_SCENES)
        check_range("--seed", self.seed, 0)
        check_range("--min-rooms", self.min_rooms, 1, MAX_ROOMS)
        check_range("--max-rooms", self.max_rooms, self.min_rooms, MAX_ROOMS)
        houses = (
            generate_house(self.split, k, seed=self.seed, min_rooms=self.min_rooms, max_rooms=self.max_rooms)
            for k in range(self.count)
        )
        out = PACK.prepare(self.out)
        with explaining_failure(out):
            write_pack(out, with_progress(houses, self.count))
        print(f"Wrote {counted(self.count, 'house')} to {out}")


@dataclass(frozen=True, kw_only=True)
class Import(ImportOptions):
    """Convert floor plans, ProcTHOR houses, ROS maps, meshes, packs and folders of them into one pack."""

    paths: Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="PATH")] = ()
    """Files and folders to read."""
    scenes: Annotated[tuple[str, ...], tyro.conf.arg(metavar="PATH...")] = ()
    """The same, as a flag."""
    out: Path
    """The pack to write (.h5)."""

    def run(self) -> None:
        from hogwild_envs.scenes.library import open_scenes, usable_scenes
        from hogwild_envs.scenes.pack import PACK, write_pack

        sources = self.paths + self.scenes
        if not sources:
            raise InputError("There is nothing to import; name files or folders: import PATH... --out PACK.")
        library = open_scenes(sources[0] if len(sources) == 1 else sources, options=self)
        out = PACK.prepare(self.out, library.paths())
        with explaining_failure(out):
            written = write_pack(out, with_progress(usable_scenes(library), len(library)))
        skipped = f"; skipped {len(library) - written}" if written < len(library) else ""
        print(f"Wrote {counted(written, 'scene')} to {out}{skipped}")


@dataclass(frozen=True, kw_only=True)
class Show(ReadsScenes):
    """List scenes in a table, and draw one of them or a contact sheet."""

    out: Path | None = None
    """A picture to write (.png or .jpg)."""
    name: str | None = None
    """Show only the scene with this name."""
    count: int = 100
    """List at most this many scenes. A picture holds the first 100."""

    def run(self) -> None:
        from hogwild_envs.scenes.importers.named_files import with_named_files
        from hogwild_envs.scenes.library import usable_scenes
        from hogwild_envs.scenes.pictures import PICTURE

        check_range("--count", self.count, 1, 10**9)
        library = self.open()
        if self.name is None:
            scenes = list(islice(usable_scenes(library), self.count))
        else:
            scenes = [named_scene(library, self.name)]
        if self.out is not None:
            _save_picture(scenes[:100], PICTURE.prepare(self.out, with_named_files(library.paths())))
        _print_table(scenes)
        print(f"{len(scenes)} of {counted(len(library), 'scene')}")
        if self.out is not None:
            print(f"Wrote {self.out.expanduser()}")


@dataclass(frozen=True, kw_only=True)
class Episodes(ReadsScenes):
    """Write PointNav or ObjectNav episodes in Habitat's format, spread evenly over the scenes."""

    out: Path
    """The file to write (.json or .json.gz)."""
    count: int = 1000
    """How many episodes."""
    seed: int = 0
    """The same seed gives the same episodes."""
    task: Literal["pointnav", "objectnav"] = "pointnav"
    """The episodes suit this task's default agent."""
    per_scene: bool = False
    """Write --out as an index, and a file for each scene beside it, in `content` unless that is taken."""

    def run(self) -> None:
        from hogwild_envs.config import ObjectNavConfig
        from hogwild_envs.scenes.episodes import in_source_frame, write_episodes
        from hogwild_envs.scenes.episodes.files import EPISODES
        from hogwild_envs.tasks import objectnav, pointnav

        check_range("--count", self.count, 1, 1_000_000)
        check_range("--seed", self.seed, 0)
        library = self.open()
        out = EPISODES.prepare(self.out, library.paths())
        sample = objectnav.sample_episodes if self.task == "objectnav" else pointnav.sample_episodes
        episodes = in_source_frame(sample(library, self.count, seed=self.seed), library)
        write_episodes(out, episodes, per_scene=self.per_scene, categories=ObjectNavConfig().categories)
        scene_count = len({episode.scene for episode in episodes})
        print(f"Wrote {counted(len(episodes), 'episode')} in {counted(scene_count, 'scene')} to {out}")


COMMANDS: dict[str, Any] = {
    "generate": Generate,
    "import": Import,
    "show": Show,
    "view": View,
    "export": Export,
    "episodes": Episodes,
}


def main(arguments: list[str]) -> None:
    command = tyro.extras.subcommand_cli_from_dict(
        COMMANDS,
        prog="hogwild scenes",
        description="Make, convert and look at scenes, and draw episodes in them.",
        args=arguments,
    )
    command.run()


def _save_picture(scenes: list["Scene"], out: Path) -> None:
    from hogwild_envs.scenes.drawing import draw_contact_sheet, draw_scene
    from hogwild_envs.scenes.pictures import write_picture

    if len(scenes) == 1:
        picture = draw_scene(scenes[0], pixels=1024, labels=True, title=scenes[0].name).image()
    else:
        picture = draw_contact_sheet(scenes)
    write_picture(out, picture)


def _print_table(scenes: list["Scene"]) -> None:
    import numpy as np

    from hogwild_envs.scenes.left_out import share_left_out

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
