"""A fixed list of PointNav episodes, played side by side."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.config import SimConfig, check_sensors
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.cache import warn_unusable
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.geodesic import best_corner, corners_to_goal
from hogwild_envs.sim.level import prepare
from hogwild_envs.sim.navmesh import NavMesh, nearest_point
from hogwild_envs.sim.streams import stream_for
from hogwild_envs.sim.visibility import is_in_sight
from hogwild_envs.tasks.pointnav.batch import METRICS, new_batch, with_level
from hogwild_envs.tasks.pointnav.rules import advance, begin_episode, distance_to_goal
from hogwild_envs.tasks.pointnav.spaces import DEFAULT_CONFIG, DEFAULT_SENSORS, Observation, observation_space

SNAP_M = 0.15  # a start or goal this close to the free space is moved onto it


class _Invalid(Exception):
    """An episode cannot be run. The text is a short cause, the same for all episodes that share it."""


class PointNavEpisodes:
    """Row i plays episode i once. One that cannot be run is done from the start.

    The scenes load on construction and stay in memory, so that `reset` replays cheaply.
    """

    def __init__(
        self,
        library: SceneLibrary,
        episodes: Sequence[Episode],
        *,
        sensors: Sequence[str] = DEFAULT_SENSORS,
        config: SimConfig = DEFAULT_CONFIG,
        seed: int = 0,
        after_load: Callable[[], None] = lambda: None,
    ) -> None:
        self.episodes, self.config = list(episodes), config
        slots = {name: slot for slot, name in enumerate(dict.fromkeys(e.scene for e in self.episodes))}
        self.batch = new_batch(len(self), len(slots), check_sensors(sensors), config)
        self._names = list(observation_space(sensors, config))
        unusable = {}
        for name, slot in slots.items():
            unusable[name] = self._load(library, name, slot)
            after_load()
        self._invalid: dict[int, str] = {}
        for row, episode in enumerate(self.episodes):
            try:
                if cause := unusable[episode.scene]:
                    raise _Invalid(cause)
                self._place(row, slots[episode.scene], stream_for(seed, episode.scene, episode.episode_id))
            except _Invalid as error:
                self._invalid[row] = str(error)
        self._starts = self.batch.agents.copy()
        self.reset()

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def done(self) -> NDArray[np.bool_]:
        return self.batch.done.copy()

    def reset(self) -> Observation:
        self.batch.agents[:] = self._starts
        self._stopped = np.zeros(len(self), np.bool_)
        for row in range(len(self)):
            if row not in self._invalid:
                begin_episode(self.batch, row)
        return self._observe()

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[np.bool_]]:
        """Rows that are done ignore their action and keep their last observation."""
        if advance(self.batch, actions):
            self._stopped |= self.batch.terminated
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
        agent, field_m = self._starts[row], self.batch.fields_m[row]
        level = self.batch.levels[agent["slot"]]
        triangle, x, y, goal = agent["triangle"], agent["x"], agent["y"], (agent["goal_x"], agent["goal_y"])
        corners = []
        if not is_in_sight(level.mesh, triangle, x, y, agent["goal_triangle"], goal[0] - x, goal[1] - y):
            first, _ = best_corner(
                level.mesh, self.batch.work, field_m, agent["goal_triangle"], triangle, x, y
            )
            corners = corners_to_goal(level.roadmap, field_m, first)
        return np.array([(x, y), *level.mesh.points[corners], goal])

    def _load(self, library: SceneLibrary, name: str, slot: int) -> str | None:
        """Returns the cause if the scene cannot be used."""
        index = library.index(name)
        if index is None:
            return "scene missing"
        try:
            level = prepare(library.load(index), radius_m=self.config.radius_m, height_m=self.config.height_m)
        except InputError as error:
            warn_unusable(name, error)
            return "scene unusable"
        self.batch = with_level(self.batch, slot, level)
        return None

    def _place(self, row: int, slot: int, stream: int) -> None:
        episode, mesh = self.episodes[row], self.batch.levels[slot].mesh
        start = _snap(mesh, episode.start, "start off the floor")
        goal = _snap(mesh, episode.goal, "goal off the floor")
        if mesh.islands[start[0]] != mesh.islands[goal[0]]:
            raise _Invalid("goal unreachable")
        if not math.isfinite(episode.heading_rad):
            raise _Invalid("heading not a number")
        agent = self.batch.agents[row]
        agent["slot"], agent["stream"], agent["heading_rad"] = slot, stream, episode.heading_rad
        agent["triangle"], agent["x"], agent["y"] = start
        agent["goal_triangle"], agent["goal_x"], agent["goal_y"] = goal
        agent["distance_m"] = distance_to_goal(self.batch, row, *start, math.inf)

    def _observe(self) -> Observation:
        return {name: getattr(self.batch, name).copy() for name in self._names}

    def _outcome(self, row: int) -> dict[str, Any]:
        if row in self._invalid:
            return {"invalid": self._invalid[row]}
        agent = self.batch.agents[row]
        return {
            **dict(zip(METRICS, self.batch.scores[:, row].tolist(), strict=True)),
            "collisions": int(agent["collisions"]),
            "return": float(agent["total_reward"]),
            "steps": int(agent["steps"]),
            "geodesic_m": float(agent["geodesic_m"]),
            "path_m": float(agent["path_m"]),
            "stopped": bool(self._stopped[row]),
        }


def _snap(mesh: NavMesh, point: tuple[float, float], cause: str) -> tuple[int, float, float]:
    triangle, x, y = nearest_point(mesh, float(point[0]), float(point[1]))
    if not math.dist(point, (x, y)) <= SNAP_M:
        raise _Invalid(cause)
    return triangle, x, y
