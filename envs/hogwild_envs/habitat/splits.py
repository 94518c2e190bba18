"""Lists of episodes in native scenes."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.rules import PendingEpisode
from hogwild_envs.scenes.episodes import Episode, read_episodes
from hogwild_envs.scenes.episodes.placing import check_task
from hogwild_envs.scenes.library import SceneLibrary


def read_native_split(path: Path, library: SceneLibrary, *, objects: bool) -> list[Episode]:
    """As `open_split`, but the episodes keep the file's frame, and may run from one storey to another."""
    episodes = read_episodes(path)
    check_task(path, episodes, objects=objects)
    placed = match_scenes(episodes, library)
    if all(episode.problem for episode in placed):
        raise unplayable(path, placed[0])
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


def unplayable(path: Path, example: Episode) -> InputError:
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
