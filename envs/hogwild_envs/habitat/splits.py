"""Lists of episodes for habitat-sim: in native scenes, and splits to train on."""

import dataclasses
import functools
import logging
import os
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.native_scenes import NativeScenes
from hogwild_envs.habitat.rules import PendingEpisode
from hogwild_envs.scenes.episodes import Episode, place_episodes, read_episodes
from hogwild_envs.scenes.episodes.episode_files import no_episodes, read_index, read_part
from hogwild_envs.scenes.episodes.placing import check_task
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene_names import path_parts

logger = logging.getLogger("hogwild_envs")


def read_native_split(path: Path, library: SceneLibrary, *, objects: bool) -> list[Episode]:
    """As `open_split`, but the episodes keep the file's frame, and may run from one storey to another."""
    episodes = read_episodes(path)
    check_task(path, episodes, objects=objects)
    placed = match_scenes(episodes, library)
    if all(episode.problem for episode in placed):
        raise no_playable_episodes_error(path, placed[0])
    return placed


def match_scenes(episodes: Iterable[Episode], library: SceneLibrary) -> list[Episode]:
    """Each episode with the library's name for its scene, or else with its `problem`."""
    buildings = functools.cache(library.buildings)

    def matched(episode: Episode) -> Episode:
        found = buildings(episode.scene, episode.scene_id)
        if len(found) == 1:
            return dataclasses.replace(episode, scene=library.name(found[0][0]))
        return dataclasses.replace(episode, problem="several scenes match" if found else "scene missing")

    return list(map(matched, episodes))


def no_playable_episodes_error(path: Path, example: Episode) -> InputError:
    return InputError(
        f"None of the episodes in {path} can be run ({example.problem}). They are set in scenes such "
        f"as {example.scene_id!r}; point --scenes at those."
    )


def pending_episodes(library: SceneLibrary, count: int) -> list[PendingEpisode]:
    """Shared evenly among scenes from all over the library, and grouped by scene."""
    scenes = min(count, len(library))
    return [
        PendingEpisode(str(number), library.name(rank * len(library) // scenes))
        for rank in range(scenes)
        for number in range(count // scenes + (rank < count % scenes))
    ]


def by_scene(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    groups = defaultdict(list)
    for episode in episodes:
        groups[episode.scene].append(episode)
    return dict(groups)


class TrainingSplit(Mapping[str, list[Episode]]):
    """Each scene's episodes, read from disk at every look-up. It pickles without them.

    A content file that is named after a scene, as Habitat's are, is left for whoever looks that scene up.
    All other files are read here, one at a time, and sorted by scene into a scratch file.
    """

    def __init__(self, path: Path, library: SceneLibrary, *, objects: bool) -> None:
        self._library, self._objects = library, objects
        self._files: dict[str, list[Path]] = {}
        self._offsets: dict[str, list[int]] = {}  # in the scratch file
        self._scratch = _ScratchFile()
        self._warned: set[Path] = set()

        own, parts = read_index(path)
        named = {part: scene for part in parts if (scene := self._scene_named_by(part))}
        if named and not self._holds_only(*next(iter(named.items()))):
            named = {}
        for part, scene in named.items():
            self._files.setdefault(scene, []).append(part)

        left_out, example = 0, None
        for file in (path, *(part for part in parts if part not in named)):
            placed = self._placed(file, own if file is path else read_part(file))
            problems = [episode for episode in placed if episode.problem]
            left_out, example = left_out + len(problems), example or next(iter(problems), None)
            for scene, group in by_scene(episode for episode in placed if not episode.problem).items():
                self._offsets.setdefault(scene, []).append(self._scratch.append(group))
        if not self:
            raise no_playable_episodes_error(path, example) if example else no_episodes(path)
        self._warn(left_out, path)

    def __getitem__(self, scene: str) -> list[Episode]:
        if scene not in self._files and scene not in self._offsets:
            raise KeyError(scene)
        episodes = []
        for offset in self._offsets.get(scene, ()):
            episodes += self._scratch.read(offset)
        for file in self._files.get(scene, ()):
            placed = self._placed(file, read_part(file))
            usable = [episode for episode in placed if episode.scene == scene and not episode.problem]
            self._warn(len(placed) - len(usable), file)
            episodes += usable
        return episodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._files | self._offsets)

    def __len__(self) -> int:
        return len(self._files | self._offsets)

    def _scene_named_by(self, file: Path) -> str | None:
        stem = path_parts(file.name.removesuffix(".gz"))[-1]
        indices = [index for storeys in self._library.buildings(stem) for index in storeys]
        return self._library.name(indices[0]) if len(indices) == 1 else None

    def _holds_only(self, file: Path, scene: str) -> bool:
        """Reading one file also finds a split for the wrong task before any worker starts."""
        found = {episode.scene for episode in self._placed(file, read_part(file)) if not episode.problem}
        return found == {scene}

    def _placed(self, file: Path, episodes: list[Episode]) -> list[Episode]:
        check_task(file, episodes, objects=self._objects)
        place = match_scenes if isinstance(self._library, NativeScenes) else place_episodes
        return place(episodes, self._library)

    def _warn(self, left_out: int, file: Path) -> None:
        if left_out and file not in self._warned:
            self._warned.add(file)
            logger.warning("Leaving out %d episodes of %s that cannot be run in --scenes", left_out, file)


class _ScratchFile:
    """Nameless, so that it goes however its process ends. Copies can read it while the original lives."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._path = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")

    def append(self, episodes: list[Episode]) -> int:
        """Returns their offset."""
        try:
            with self._path.open("ab") as file:
                offset = file.tell()
                pickle.dump(episodes, file)
        except OSError as error:
            raise InputError(
                f"The episodes cannot be sorted by scene in {tempfile.gettempdir()} ({error.strerror}). "
                "Set TMPDIR to a folder with free space."
            ) from None
        return offset

    def read(self, offset: int) -> list[Episode]:
        with self._path.open("rb") as file:
            file.seek(offset)
            return pickle.load(file)
