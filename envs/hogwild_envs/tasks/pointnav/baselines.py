"""Scripted policies to compare with."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from hogwild_envs.sim.body import ACTIONS, FORWARD, LEFT, RIGHT, STOP
from hogwild_envs.tasks.core.baselines import Actions, Baseline
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.oracle import Oracle
from hogwild_envs.tasks.pointnav.drivers import GoalDriver, OracleDriver, RandomDriver


class RandomWalk:
    """Habitat's random agent: any move or turn, and stop when the goal sensor reads close enough."""

    noise_size = 1

    def __init__(self, episodes: FixedEpisodes) -> None:
        self._success_m = episodes.config.success_m

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        moves = FORWARD + (noise[:, 0].astype(np.float64) * (ACTIONS - 1)).astype(np.int64)
        return np.where(observation["goal"][:, 0] < self._success_m, STOP, moves), state


class GoalFollower:
    """Faces the goal and walks at it, whatever is in the way."""

    noise_size = 0

    def __init__(self, episodes: FixedEpisodes) -> None:
        self._success_m = episodes.config.success_m
        self._aim_rad = 0.75 * math.radians(episodes.config.turn_deg)  # above half a turn, or it dithers

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        distance_m, bearing_rad = observation["goal"].T
        cases = [distance_m < self._success_m, bearing_rad > self._aim_rad, bearing_rad < -self._aim_rad]
        return np.select(cases, [STOP, LEFT, RIGHT], FORWARD), state


Maker = Callable[[FixedEpisodes], Baseline]


def _for_its_control(stepping: Maker, driving: Maker, episodes: FixedEpisodes) -> Baseline:
    return (driving if episodes.config.control == "velocity" else stepping)(episodes)


BASELINES: dict[str, Maker] = {
    "random": functools.partial(_for_its_control, RandomWalk, RandomDriver),
    "goal-follower": functools.partial(_for_its_control, GoalFollower, GoalDriver),
    "oracle": functools.partial(_for_its_control, Oracle, OracleDriver),
}
