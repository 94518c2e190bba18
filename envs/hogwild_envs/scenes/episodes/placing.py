"""From a file's episodes, which are set in buildings, to episodes in the plan frames of scenes, and back."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes.episode import Episode, Goals, ObjectGoal, Point
from hogwild_envs.scenes.episodes.episode_files import read_episodes
from hogwild_envs.scenes.library import SceneLibrary, SceneSource, open_scenes
from hogwild_envs.scenes.scene_names import building_of, path_parts
from hogwild_envs.scenes.window import warn_unusable

STOREY_REACH_M = 0.6  # a point this far above or below a floor is on it; navmeshes float by up to 0.2 m
_NEAR_FLOOR_M = 0.15

Offset = tuple[float, float, float]


class _Storey(NamedTuple):
    name: str
    origin: Offset
    floor: shapely.Geometry | None  # in its plan frame; only where there is a choice of storeys


def open_split(path: str | Path, scenes: SceneSource, *, objects: bool) -> tuple[SceneLibrary, list[Episode]]:
    """The scenes that a file's episodes need, and the episodes placed in them.

    `objects` asks for ObjectNav episodes instead of PointNav's. Meshes without an episode are not read.
    """
    episodes = read_episodes(path)
    check_task(path, episodes, objects=objects)
    stems = {path_parts(building_of(name))[-1] for name in {episode.scene for episode in episodes}}
    library = open_scenes(scenes, split="test", mesh_stems=stems)
    placed = place_episodes(episodes, library)
    if all(episode.problem == "scene missing" for episode in placed):
        where = scenes if isinstance(scenes, str | Path) else "the given scenes"
        raise InputError(
            f"{path} is set in scenes such as {episodes[0].scene!r}, and none of them is in "
            f"{'the generated test houses' if scenes is None else where}, so none of its "
            f"{len(episodes):,} episodes can be run (scene missing). Point --scenes at them."
        )
    return library, placed


def check_task(path: str | Path, episodes: Iterable[Episode], *, objects: bool) -> None:
    if any(bool(episode.object_category) != objects for episode in episodes):
        found, task = ("PointNav", "pointnav") if objects else ("ObjectNav", "objectnav")
        raise InputError(f"{path} holds {found} episodes. Run them with --task {task}.")


def place_episodes(episodes: Iterable[Episode], library: SceneLibrary) -> list[Episode]:
    """Each episode in the plan frame of the storey on which it starts, or else with its `problem`."""
    buildings: dict[tuple[str, str], list[_Storey] | str] = {}
    mover = _GoalMover(only_on_floor=True)
    placed = []
    for episode in episodes:
        key = episode.scene, episode.scene_id
        if key not in buildings:
            buildings[key] = _storeys(library, *key)
        storeys = buildings[key]
        if isinstance(storeys, str):
            placed.append(dataclasses.replace(episode, problem=storeys))
        else:
            placed.append(_placed(episode, storeys, mover))
    return placed


def in_source_frame(episodes: Iterable[Episode], library: SceneLibrary) -> list[Episode]:
    """Episodes of the library's scenes as a file holds them, and as habitat-sim plays them."""
    sources: dict[str, tuple[Offset, str]] = {}
    mover = _GoalMover(only_on_floor=False)
    moved = []
    for episode in episodes:
        if episode.problem or (index := library.index(episode.scene)) is None:
            moved.append(episode)
            continue
        if episode.scene not in sources:
            scene = library.load(index)
            mesh_id = PurePosixPath(scene.name).parent / Path(scene.mesh).name if scene.mesh else ""
            sources[episode.scene] = scene.origin, str(mesh_id)
        origin, scene_id = sources[episode.scene]
        moved.append(
            dataclasses.replace(_moved(episode, origin, mover), scene_id=episode.scene_id or scene_id)
        )
    return moved


def _storeys(library: SceneLibrary, name: str, scene_id: str) -> list[_Storey] | str:
    """The storeys of the building that an episode names, or why there are none."""
    buildings = library.buildings(name, scene_id)
    if len(buildings) != 1:
        return "several scenes match" if buildings else "scene missing"
    storeys = []
    for index in buildings[0]:
        try:
            scene = library.load(index)
        except InputError as error:
            warn_unusable(library.name(index), error)
            return "scene unusable"
        storeys.append(_Storey(scene.name, scene.origin, scene.floor_shape() if buildings[0][1:] else None))
    return storeys


def _placed(episode: Episode, storeys: list[_Storey], mover: "_GoalMover") -> Episode:
    def misfit(storey: _Storey) -> tuple[bool, float]:
        x, y, height_m = storey.origin
        start = shapely.Point(episode.start[0] - x, episode.start[1] - y)
        is_off = storey.floor is not None and not storey.floor.dwithin(start, _NEAR_FLOOR_M)
        return is_off, abs(episode.start_height_m - height_m)

    in_reach = [s for s in storeys if abs(episode.start_height_m - s.origin[2]) <= STOREY_REACH_M]
    if not in_reach:
        return dataclasses.replace(episode, problem="start on another storey")
    storey = min(in_reach, key=misfit)
    x, y, height_m = storey.origin
    moved = _moved(episode, (-x, -y, -height_m), mover)
    if not (moved.object_goals if episode.object_category else abs(moved.goal_height_m) <= STOREY_REACH_M):
        has_viewpoints = not episode.object_category or any(goal.viewpoints for goal in episode.object_goals)
        return dataclasses.replace(
            episode, problem="goal on another storey" if has_viewpoints else "no viewpoints"
        )
    return dataclasses.replace(moved, scene=storey.name)


def _moved(episode: Episode, offset: Offset, mover: "_GoalMover") -> Episode:
    goals = mover.move(episode.object_goals, offset)
    return dataclasses.replace(
        episode,
        start=_shifted(episode.start, offset),
        start_height_m=episode.start_height_m + offset[2],
        goal=goals[0].position if goals else _shifted(episode.goal, offset),
        goal_height_m=goals[0].height_m if goals else episode.goal_height_m + offset[2],
        object_goals=goals,
    )


def _shifted(point: Point, offset: Offset) -> Point:
    return point[0] + offset[0], point[1] + offset[1]


class _GoalMover:
    """Moves each tuple of goals once, so that the episodes that shared it still do."""

    def __init__(self, *, only_on_floor: bool) -> None:
        self._only_on_floor = only_on_floor
        # The original is kept too, so that its id is not used again.
        self._done: dict[int, dict[Offset, tuple[Goals, Goals]]] = defaultdict(dict)

    def move(self, goals: Goals, offset: Offset) -> Goals:
        done = self._done[id(goals)]
        if offset not in done:
            moved = (self._move_one(goal, offset) for goal in goals)
            done[offset] = goals, tuple(goal for goal in moved if goal.viewpoints or not self._only_on_floor)
        return done[offset][1]

    def _move_one(self, goal: ObjectGoal, offset: Offset) -> ObjectGoal:
        dx, dy, dz = offset
        viewpoints = tuple(
            (x + dx, y + dy, z + dz)
            for x, y, z in goal.viewpoints
            if not self._only_on_floor or abs(z + dz) <= STOREY_REACH_M
        )
        return ObjectGoal(goal.object_id, _shifted(goal.position, offset), goal.height_m + dz, viewpoints)
