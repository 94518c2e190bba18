"""The actions that the navigator is drawn towards in training.

The expert knows the way and never searches, so to an agent that does not know it, its advice is a coin toss.
It advises only while the agent has found the target. Otherwise the advice is to follow the agent's own map.
"""

from typing import Any

import numpy as np

from hogwild.tasks.eqa.grounded import own_map, ways
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT
from hogwild_envs.sim.planning.frontiers import BEARINGS_DEG

NEAR_M = 3.0  # from the goal
MISTAKEN_M, SURE = 1.5, 0.05  # a sighting is true if it is nearer to the target than this, and surer
FALL_PER_DEG, FALL_AHEAD = 1 / 600, 0.1  # what a turn costs and a step is worth, as a fall in a cost
_BEARINGS_DEG, _AHEAD = np.array(BEARINGS_DEG), BEARINGS_DEG.index(0)


def has_found(task: Any, memories: np.ndarray) -> np.ndarray:
    agents = task.batch.agents
    turn = np.exp(1j * (agents["odom_rad"] - agents["heading_rad"]))
    to_target = task.targets @ (1, 1j) - (agents["x"] + 1j * agents["y"])
    true = agents["odom_x"] + 1j * agents["odom_y"] + turn * to_target
    error_m = abs(memories[:, own_map.TARGET_X] + 1j * memories[:, own_map.TARGET_Y] - true)
    return (agents["distance_m"] < NEAR_M) | ((error_m < MISTAKEN_M) & (memories[:, own_map.SURENESS] > SURE))


def searching(features: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Down the first of the costs, never undoing a turn, and turning when a step has gone nowhere."""
    falls = features[:, ways.FEATURES - ways.WAYS :][:, : len(_BEARINGS_DEG)]
    gains = falls - FALL_PER_DEG * abs(_BEARINGS_DEG)
    gains[:, _AHEAD] += FALL_AHEAD * (0.75 + 1.25 * falls[:, _AHEAD])
    gains[(previous == FORWARD) & (features[:, own_map.RAYS] < 0.2), _AHEAD] = -np.inf
    actions = np.array([RIGHT, FORWARD, LEFT])[1 + np.sign(_BEARINGS_DEG[gains.argmax(1)])]
    instead = np.where(falls[:, _AHEAD] > 0, FORWARD, previous)
    return np.where(actions + previous == LEFT + RIGHT, instead, actions)
