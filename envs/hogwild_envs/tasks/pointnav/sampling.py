"""Fixed lists of episodes, drawn by Habitat's rule."""

import math
from collections.abc import Iterator

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.scenes.cache import MAX_FAILURES, warn_unusable
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.level import Level, prepare
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M
from hogwild_envs.sim.streams import stream_for
from hogwild_envs.tasks.pointnav.batch import new_batch, with_level
from hogwild_envs.tasks.pointnav.rules import draw_episode
from hogwild_envs.tasks.pointnav.spaces import DEFAULT_CONFIG

# In a convex room every path is straight, and about one goal in twenty gets a start.
GOALS_TRIED = 1000


def playable_level(scene: Scene, config: SimConfig) -> Level:
    """The scene prepared for this agent, or InputError if it has no episode."""
    level = prepare(scene, radius_m=config.radius_m, height_m=config.height_m)
    if not level.mesh.cumulative_m2[-1]:
        raise InputError(
            f"Scene {scene.name!r} has no room to walk: no connected floor reaches "
            f"{MIN_ISLAND_RADIUS_M} m from its centre. Check its scale, or lower radius_m."
        )
    probe = with_level(new_batch(1, 1, (), config), 0, level)
    if not draw_episode(probe, 0, GOALS_TRIED):
        raise InputError(
            f"Scene {scene.name!r} has no path of {config.min_episode_m} to {config.max_episode_m} m; "
            "check its scale, or change min_episode_m and max_episode_m."
        )
    return level


def sample_episodes(
    library: SceneLibrary, count: int, *, seed: int = 0, config: SimConfig = DEFAULT_CONFIG
) -> list[Episode]:
    """`count` episodes, shared evenly among usable scenes from all over the library, and grouped by scene.

    The n-th episode of a scene depends only on the scene, its name, the seed and the config.
    """
    check_range("The number of episodes", count, 1)
    drawn: dict[int, list[Episode]] = {}
    failures = 0
    for index in _spread_first(len(library), count):
        share = math.ceil(count / (len(library) - failures))
        try:
            drawn[index] = _draw(library, index, share, seed, config)
        except InputError as error:
            warn_unusable(library.name(index), error)
            failures += 1
            if not drawn and failures >= min(len(library), MAX_FAILURES):
                raise InputError(
                    f"None of the {failures} scenes tried is usable. The last: {error}"
                ) from None
        if len(drawn) == count:
            break
    episodes = []
    for rank, (index, found) in enumerate(drawn.items()):
        share = count // len(drawn) + (rank < count % len(drawn))
        episodes += found[:share] if len(found) >= share else _draw(library, index, share, seed, config)
    return episodes


def _spread_first(size: int, count: int) -> Iterator[int]:
    """Every index below `size`, beginning with `count` that are evenly spaced."""
    spaced = dict.fromkeys(rank * size // count for rank in range(count))
    yield from spaced
    yield from (index for index in range(size) if index not in spaced)


def _draw(library: SceneLibrary, index: int, count: int, seed: int, config: SimConfig) -> list[Episode]:
    name = library.name(index)
    batch = with_level(new_batch(1, 1, (), config), 0, playable_level(library.load(index), config))
    agent = batch.agents[0]
    agent["stream"] = stream_for(seed, name)
    episodes: list[Episode] = []
    while len(episodes) < count:
        if draw_episode(batch, 0, GOALS_TRIED):
            episodes.append(
                Episode(
                    episode_id=str(len(episodes)),
                    scene=name,
                    start=(float(agent["x"]), float(agent["y"])),
                    heading_rad=float(agent["heading_rad"]),
                    goal=(float(agent["goal_x"]), float(agent["goal_y"])),
                    geodesic_m=float(agent["distance_m"]),
                )
            )
    return episodes
