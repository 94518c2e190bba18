"""Fixed lists of episodes, drawn by a task's rules."""

import math
from collections.abc import Iterator
from typing import Any

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.window import MAX_FAILURES, warn_unusable
from hogwild_envs.sim.streams import stream_for
from hogwild_envs.tasks.core.rules import Rules


def draw_episodes(
    rules: type[Rules],
    library: SceneLibrary,
    count: int,
    *,
    seed: int = 0,
    config: SimConfig | None = None,
    settings: Any = None,
) -> list[Any]:
    """`count` episodes, shared evenly among usable scenes from all over the library, and grouped by scene.

    The n-th episode of a scene depends only on the scene, its name, the seed and the config.
    """
    check_range("The number of episodes", count, 1)
    task = rules(sensors=(), config=config, settings=settings)
    drawn: dict[int, list[Any]] = {}
    failures = 0
    unreported = []  # warnings wait for a good scene, so that a useless library gets one message
    for index in _spread_first(len(library), count):
        share = math.ceil(count / (len(library) - failures))
        try:
            drawn[index] = _draw(task, library, index, share, seed)
        except InputError as error:
            unreported.append((library.name(index), error))
            failures += 1
            if not drawn and failures >= min(len(library), MAX_FAILURES):
                raise InputError(
                    f"None of the {failures} scenes tried is usable. The last: {error}"
                ) from None
        while drawn and unreported:
            warn_unusable(*unreported.pop(0))
        if len(drawn) == count:
            break
    episodes = []
    for rank, (index, found) in enumerate(drawn.items()):
        share = count // len(drawn) + (rank < count % len(drawn))
        episodes += found[:share] if len(found) >= share else _draw(task, library, index, share, seed)
    return episodes


def _spread_first(size: int, count: int) -> Iterator[int]:
    """Every index below `size`, beginning with `count` that are evenly spaced."""
    spaced = dict.fromkeys(rank * size // count for rank in range(count))
    yield from spaced
    yield from (index for index in range(size) if index not in spaced)


def _draw(task: Rules, library: SceneLibrary, index: int, count: int, seed: int) -> list[Any]:
    name = library.name(index)
    task.load_scene(0, task.prepare_checked(library.load(index)))
    task.batch.agents["stream"] = stream_for(seed, name)
    episodes: list[Any] = []
    while len(episodes) < count:
        if task.draw(0):
            episodes.append(task.episode(0, str(len(episodes)), name))
    return episodes
