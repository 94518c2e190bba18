"""Scripted policies to compare with. The oracle is also the expert that is imitated."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT, STOP
from hogwild_envs.tasks.core.baselines import (
    EXPERT_HORIZON_STEPS,
    Actions,
    Oracle,
    ScriptedPolicy,
    random_moves,
)

FACING_TURNS = 0.6  # above half a turn, or it dithers


class EqaExpert(Oracle):
    """Walks to the goal, turns to the target, and stops."""

    def __init__(self, episodes: Any) -> None:
        super().__init__(episodes, EXPERT_HORIZON_STEPS)
        self._rules = episodes.task

    def advise(self) -> Actions:
        actions, agents = super().advise(), self._rules.batch.agents
        x, y = self._rules.targets.T
        bearings = np.arctan2(y - agents["y"], x - agents["x"]) - agents["heading_rad"]
        turns = ((bearings + math.pi) % math.tau - math.pi) / math.radians(self._rules.config.turn_deg)
        facing = np.select([turns > FACING_TURNS, turns < -FACING_TURNS], [LEFT, RIGHT], STOP)
        return np.where(actions == STOP, facing, actions)


class EqaForward(ScriptedPolicy):
    """Only ever steps forward."""

    noise_size = 1

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return np.full(len(noise), FORWARD)


class EqaRandom(ScriptedPolicy):
    """Any move or turn, and never stop: with it, one step in four would end the walk."""

    noise_size = 1

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return random_moves(noise)


BASELINES: dict[str, Callable[[Any], ScriptedPolicy]] = {
    "random": EqaRandom,
    "forward": EqaForward,
    "oracle": EqaExpert,
}
