"""Scripted policies to compare with, for each built-in body. Each stops only on purpose."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import ACTIONS, FORWARD, LEFT, RIGHT, STEPS, STOP, Body, ContinuousBody, StepBody
from hogwild_envs.sim.driving import VelocityBody
from hogwild_envs.tasks.core.baselines import Actions, Baseline, Oracle, RandomActions, ScriptedPolicy
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.seeking import CREEP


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


class _Driver(ScriptedPolicy):
    def __init__(self, episodes: FixedEpisodes) -> None:
        super().__init__(episodes)
        self._config = episodes.config

    @property
    def _goal(self) -> np.ndarray:
        """[2, B]: the sensed distances and bearings."""
        return self.episodes.task.observation["goal"].T

    def _commands(self, ahead: np.ndarray, left: np.ndarray) -> np.ndarray:
        """From shares of the top speeds. It stops when the goal sensor reads close enough, and only then."""
        least = CREEP * self._config.stop_share
        shares = np.stack([np.where(abs(left) < least, np.maximum(ahead, least), ahead), left], 1)
        return shares * self._config.top_speeds * (self._goal[0, :, None] >= self._config.success_m)


class RandomDriver(_Driver):
    """Any command with equal chance."""

    noise_size = 2

    def choose(self, noise: np.ndarray) -> np.ndarray:
        return self._commands(noise[:, 0], 2 * noise[:, 1] - 1)


class GoalDriver(_Driver):
    """Turns to the goal, and drives at it once one period's turn will face it, whatever is in the way."""

    def choose(self, noise: np.ndarray) -> np.ndarray:
        distance_m, bearing_rad = self._goal
        left = bearing_rad / np.radians(self._config.step_deg)
        ahead = np.minimum(distance_m / self._config.step_m, 1) * (abs(left) <= 1)
        return self._commands(ahead, left.clip(-1, 1))


class OracleDriver(Oracle):
    """Searches over two kinds of command: turns on the spot, and straight runs."""

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares, ahead, left = np.empty((4, 2)), self._step.share, self._turn.share
        shares[[STOP, FORWARD, LEFT, RIGHT]] = (0, 0), (ahead, 0), (0, left), (0, -left)
        return shares[self.advise()] * self._config.top_speeds, state

    def _has_strayed(self) -> NDArray[np.bool_]:
        return np.zeros(len(self._plans), np.bool_)  # it is never a teacher, whose advice may be ignored


class RandomCommands(ScriptedPolicy):
    """Any command with equal chance, for a body that nothing more is known of."""

    def __init__(self, episodes: FixedEpisodes) -> None:
        super().__init__(episodes)
        self._low, self._high, _ = episodes.batch.command_limits
        self.noise_size = len(self._low)

    def choose(self, noise: np.ndarray) -> Actions:
        return self._low + noise * (self._high - self._low)


Maker = Callable[[FixedEpisodes], Baseline]


def baselines_for(body: Body) -> dict[str, Maker]:
    """To follow the goal or plan a route, a script has to know what the actions do."""
    if type(body) is StepBody:
        return {"random": RandomWalk, "goal-follower": GoalFollower, "oracle": Oracle}
    if type(body) is VelocityBody:
        return {"random": RandomDriver, "goal-follower": GoalDriver, "oracle": OracleDriver}
    return {"random": RandomCommands if isinstance(body, ContinuousBody) else RandomActions}


def _for_its_body(name: str, episodes: FixedEpisodes) -> Baseline:
    makers = baselines_for(episodes.task.body)
    if name not in makers:
        raise InputError(f"The baseline {name} cannot steer {episodes.config.control}; choose random.")
    return makers[name](episodes)


BASELINES: dict[str, Maker] = {name: functools.partial(_for_its_body, name) for name in baselines_for(STEPS)}
