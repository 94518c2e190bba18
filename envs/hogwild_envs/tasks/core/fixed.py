"""Fixed lists of episodes, for evaluation: playing all of a list as one batch, and drawing a list."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.scenes.window import MAX_FAILURES, warn_unusable
from hogwild_envs.sim.body import Body
from hogwild_envs.sim.mapping import Occupancy
from hogwild_envs.sim.random_streams import stream_for
from hogwild_envs.sim.sensors import Observation
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import SensorChoice
from hogwild_envs.tasks.core.rules import BUILT_IN, Backend, InvalidEpisode, Rules


class FixedEpisodes:
    """Row i plays episode i once. One that cannot be run is done from the start.

    The scenes load on construction and stay in memory, so that `reset` replays cheaply.
    """

    rules: ClassVar[type[Rules]]

    def __init__(
        self,
        library: SceneLibrary,
        episodes: Sequence[Any],
        *,
        sensors: SensorChoice | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
        body: Body | None = None,
        seed: int = 0,
        backend: Backend = BUILT_IN,
        after_load: Callable[[], None] = lambda: None,
    ) -> None:
        self.episodes = list(episodes)
        names = (episode.scene for episode in self.episodes if not episode.problem)
        slots = {name: slot for slot, name in enumerate(dict.fromkeys(names))}
        self.task = backend.make_task(
            self.rules, len(self), len(slots), sensors=sensors, config=config, settings=settings, body=body
        )
        self.config = self.task.config
        unusable = {}
        for name, slot in slots.items():
            unusable[name] = self._load(library, name, slot)
            after_load()
        self._invalid: dict[int, str] = {}
        for row, episode in enumerate(self.episodes):
            try:
                if cause := episode.problem or unusable[episode.scene]:
                    raise InvalidEpisode(cause)
                self._place(row, slots[episode.scene], stream_for(seed, episode.scene, episode.episode_id))
            except InvalidEpisode as error:
                self._invalid[row] = str(error)
                self.batch.agents[row] = 0
        self._starts = self.batch.agents.copy()
        self.reset()

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def batch(self) -> Batch:
        return self.task.batch

    @property
    def done(self) -> NDArray[np.bool_]:
        return self.batch.done.copy()

    def reset(self) -> Observation:
        self.batch.agents[:] = self._starts
        self._stopped = np.zeros(len(self), np.bool_)
        self.task.begin(np.array([row not in self._invalid for row in range(len(self))], np.bool_))
        self.task.finish_observation()
        return self._observe()

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[np.bool_]]:
        """Rows that are done ignore their action and keep their last observation."""
        if self.task.advance(actions):
            self._stopped |= self.batch.terminated
            if self.batch.done.all():  # an evaluator keeps every batch between its passes
                self.task.release()
        return self._observe(), self.done

    def results(self) -> list[dict[str, Any]]:
        """One row of plain values for each episode; all must be done."""
        if not self.batch.done.all():
            raise RuntimeError("Some episodes are still under way; step until all are done.")
        return [
            {"episode_id": episode.episode_id, "scene": episode.scene, **self._outcome(row)}
            for row, episode in enumerate(self.episodes)
        ]

    def poses(self) -> Floats:
        """[B, 3]: x, y and heading. Zeros for an episode that cannot be run."""
        return np.stack([self.batch.agents[name] for name in ("x", "y", "heading_rad")], axis=1)

    def shortest_path(self, row: int) -> Floats:
        """[K, 2] points from the start to the goal; none for an episode that cannot be run."""
        if row in self._invalid:
            return np.zeros((0, 2))
        return self.task.shortest_path(row, *self._starts[row][["triangle", "x", "y"]].item())

    def floor_plan(self, row: int) -> Scene | None:
        """What to draw the row's walk on, if not the library's scene."""
        return self.task.floor_plan(self._starts[row])

    def goal_outlines(self, row: int) -> list[Floats]:
        """The footprints of the objects that the row looks for."""
        return []

    def caption(self, row: int) -> str:
        """The row's task in words, if a picture does not show it."""
        return ""

    def verdict(self, row: int) -> tuple[str, bool] | None:
        """How the row's episode ended and whether that is good, if success and SPL do not say."""
        return None

    def own_map(self, row: int) -> Occupancy | None:
        """The map that the agent has built so far, if it keeps one."""
        return None

    def _load(self, library: SceneLibrary, name: str, slot: int) -> str | None:
        """Returns the cause if the scene cannot be used."""
        index = library.index(name)
        if index is None:
            return "scene missing"
        try:
            prepared = self.task.prepare(library.load(index))
        except InputError as error:
            warn_unusable(name, error)
            return "scene unusable"
        self.task.load_scene(slot, prepared)
        return None

    def _place(self, row: int, slot: int, stream: int) -> None:
        episode, agent = self.episodes[row], self.batch.agents[row]
        if not math.isfinite(episode.heading_rad):
            raise InvalidEpisode("heading not a number")
        agent["slot"], agent["stream"] = slot, stream
        self.task.set_start(row, episode)
        self.task.set_goal(row, episode)

    def _observe(self) -> Observation:
        return {name: values.copy() for name, values in self.task.observation.items()}

    def _outcome(self, row: int) -> dict[str, Any]:
        if row in self._invalid:
            return {"invalid": self._invalid[row]}
        return {**self.task.outcome(row), "stopped": bool(self._stopped[row])}


def draw_episodes(
    rules: type[Rules],
    library: SceneLibrary,
    count: int,
    *,
    seed: int = 0,
    config: SimConfig | None = None,
    settings: Any = None,
    body: Body | None = None,
    after_scene: Callable[[], None] = lambda: None,
) -> list[Any]:
    """`count` episodes, shared evenly among usable scenes from all over the library, and grouped by scene.

    The n-th episode of a scene depends only on the scene, its name, the seed and the config.
    """
    check_range("The number of episodes", count, 1)
    task = rules(sensors=(), config=config, settings=settings, body=body)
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
        after_scene()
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
