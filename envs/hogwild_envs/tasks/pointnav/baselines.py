"""Scripted policies to compare with, for each built-in body. Each stops only on purpose."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STEPS, STOP, Body, ContinuousBody, StepBody
from hogwild_envs.sim.driving import VelocityBody
from hogwild_envs.tasks.core.baselines import Actions, Oracle, RandomActions, ScriptedPolicy, random_moves
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.seeking import ABOVE_STOP
from hogwild_envs.tasks.pointnav.replan import Replanner


class RandomWalk(ScriptedPolicy):
    """Habitat's random agent: any move or turn, and stop when the goal sensor reads close enough."""

    noise_size = 1

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        is_there = observation["goal"][:, 0] < self.episodes.config.success_m
        return np.where(is_there, STOP, random_moves(noise))


class GoalFollower(ScriptedPolicy):
    """Faces the goal and walks at it, whatever is in the way."""

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        config, (distance_m, bearing_rad) = self.episodes.config, observation["goal"].T
        aim_rad = 0.75 * math.radians(config.turn_deg)  # above half a turn, or it dithers
        cases = [distance_m < config.success_m, bearing_rad > aim_rad, bearing_rad < -aim_rad]
        return np.select(cases, [STOP, LEFT, RIGHT], FORWARD)


def _commands(config: SimConfig, distance_m: np.ndarray, ahead: np.ndarray, left: np.ndarray) -> np.ndarray:
    """From shares of the top speeds. They mean stop when the goal is close enough, and only then."""
    least = ABOVE_STOP * config.stop_share
    shares = np.stack([np.where(abs(left) < least, np.maximum(ahead, least), ahead), left], 1)
    return shares * config.top_speeds * (distance_m[:, None] >= config.success_m)


class RandomDriver(ScriptedPolicy):
    """Any command with equal chance."""

    noise_size = 2

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return _commands(self.episodes.config, observation["goal"][:, 0], noise[:, 0], 2 * noise[:, 1] - 1)


class GoalDriver(ScriptedPolicy):
    """Turns to the goal, and drives at it once one period's turn will face it, whatever is in the way."""

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        config, (distance_m, bearing_rad) = self.episodes.config, observation["goal"].T
        left = bearing_rad / np.radians(config.step_deg)
        ahead = np.minimum(distance_m / config.step_m, 1) * (abs(left) <= 1)
        return _commands(config, distance_m, ahead, left.clip(-1, 1))


class OracleDriver(Oracle):
    """Searches over two kinds of command: turns on the spot, and straight runs."""

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        shares, ahead, left = np.empty((4, 2)), self._step.share, self._turn.share
        shares[[STOP, FORWARD, LEFT, RIGHT]] = (0, 0), (ahead, 0), (0, left), (0, -left)
        return shares[self.advise()] * self._config.top_speeds

    def _has_strayed(self) -> NDArray[np.bool_]:
        return np.zeros(len(self._plans), np.bool_)  # it is never a teacher, whose advice may be ignored


class RandomCommands(ScriptedPolicy):
    """Any command with equal chance, for a body that nothing more is known of."""

    def __init__(self, episodes: FixedEpisodes) -> None:
        super().__init__(episodes)
        self._low, self._high, _ = episodes.batch.command_limits
        self.noise_size = len(self._low)

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return self._low + noise * (self._high - self._low)


BaselineMaker = Callable[[FixedEpisodes], ScriptedPolicy]


def baselines_for(body: Body) -> dict[str, BaselineMaker]:
    """To follow the goal or plan a route, a script has to know what the actions do."""
    if type(body) is StepBody:
        return {"random": RandomWalk, "goal-follower": GoalFollower, "replan": Replanner, "oracle": Oracle}
    if type(body) is VelocityBody:
        return {"random": RandomDriver, "goal-follower": GoalDriver, "oracle": OracleDriver}
    return {"random": RandomCommands if isinstance(body, ContinuousBody) else RandomActions}


def _for_its_body(name: str, episodes: FixedEpisodes) -> ScriptedPolicy:
    makers = baselines_for(episodes.task.body)
    if name not in makers:
        raise InputError(f"The baseline {name} cannot steer {episodes.config.control}; choose random.")
    return makers[name](episodes)


BASELINES: dict[str, BaselineMaker] = {
    name: functools.partial(_for_its_body, name) for name in baselines_for(STEPS)
}
