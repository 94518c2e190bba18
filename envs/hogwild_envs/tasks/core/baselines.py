"""Scripted policies that any task can use: random actions, and an oracle for tasks with a goal."""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import ACTIONS, FORWARD, LEFT, RIGHT, STOP
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.seeking import GoalRules, strides

Actions = np.ndarray  # [B] actions, or [B, N] commands

HORIZON_STEPS = 6  # a plan ends once it has gained this many steps' worth of distance
EXPERT_HORIZON_STEPS = 0.5  # nearly always one step, which is cheap to plan again
ACTION_COST = 0.04  # of any action, in steps' worth of path
HEURISTIC_WEIGHT = 1.3  # weight of the distance that remains against the cost so far
CELLS_PER_STEP = 12  # places closer together than this share of a step count as one
MAX_EXPANSIONS = 3000


class ScriptedPolicy(ABC):
    """A policy for one batch of episodes. `initial_state` begins each play of them."""

    noise_size = 0

    def __init__(self, episodes: FixedEpisodes) -> None:
        self.episodes = episodes

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        return self.choose(observation, noise), state

    @abstractmethod
    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        """`noise` is [B, noise_size] uniform draws from [0, 1)."""


class RandomActions(ScriptedPolicy):
    """Any of the task's actions with equal chance, stop included: nothing tells it when it has arrived."""

    noise_size = 1

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return (noise[:, 0].astype(np.float64) * self.episodes.batch.action_count).astype(np.int64)


def random_moves(noise: np.ndarray) -> Actions:
    """A step forward or either turn, with equal chance."""
    return FORWARD + (noise[:, 0].astype(np.float64) * (ACTIONS - 1)).astype(np.int64)


class _Node(NamedTuple):
    priority: float
    cost_m: float
    distance_m: float
    triangle: int
    x: float
    y: float
    heading_rad: float
    turns: tuple[int, ...]  # before each step forward, positive to the left


class Oracle(ScriptedPolicy):
    """Knows the map, and searches the real moves, guided by the geodesic distance.

    Steering at the next corner of the shortest path is not enough. With coarse turns and no sliding that
    jams in doorways, which a search gets through by stepping aside or back.
    """

    def __init__(self, episodes: Any, horizon_steps: float = HORIZON_STEPS) -> None:
        """Plays `episodes.task`, of fixed episodes or of a vector environment."""
        super().__init__(episodes)
        self._task: GoalRules = episodes.task
        self._config, self._horizon_steps = self._task.config, horizon_steps
        self._step, self._turn = strides(self._task.body, self._config)
        turn_deg = math.prod(self._turn) * self._config.step_deg
        half_circle = min(math.ceil(180 / turn_deg), self._config.max_steps)
        self._turn_cost = min(1, turn_deg / SimConfig.turn_deg)  # at full cost, it would shun fine turns
        self._turns = sorted(range(1 - half_circle, half_circle + 1), key=abs)
        self._turns_rad = np.array(self._turns) * math.radians(turn_deg)
        self._plans: list[list[int]] = [[] for _ in self._task.batch.done]  # the next action is last
        self._advice = np.full(len(self._plans), STOP)

    def choose(self, observation: Mapping[str, np.ndarray], noise: np.ndarray) -> Actions:
        return self.advise()

    def advise(self) -> NDArray[np.int64]:
        """Each row's next action. Ask once a step; a row that did something else gets a new plan."""
        agents = self._task.batch.agents
        actions = np.full(len(agents), STOP)
        is_far = ~self._task.batch.done & (agents["distance_m"] >= self._config.success_m)
        is_new = ((agents["steps"] == 0) | self._has_strayed()).tolist()
        for row in np.flatnonzero(is_far).tolist():
            if is_new[row] or not self._plans[row]:
                self._plans[row] = self._actions(self._search(row))
            actions[row] = self._plans[row].pop()
        self._advice[:] = actions
        return actions

    def _has_strayed(self) -> NDArray[np.bool_]:
        return self._task.batch.actions != self._advice

    def _actions(self, turns: tuple[int, ...]) -> list[int]:
        actions = []
        for turn in turns[:1] if self._config.actuation_noise else turns:  # noise spoils the rest
            actions += [LEFT if turn > 0 else RIGHT] * abs(turn) * self._turn.repeats
            actions += [FORWARD] * self._step.repeats
        return actions[::-1] or [STOP]

    def _search(self, row: int) -> tuple[int, ...]:
        """Weighted A* to the goal or the horizon; failing that, to the nearest place found."""
        step_m, agent = math.prod(self._step) * self._config.step_m, self._task.batch.agents[row]
        pose = agent[["triangle", "x", "y", "heading_rad"]].item()
        best = _Node._make((0.0, 0.0, float(agent["distance_m"]), *pose, ()))
        target_m = best.distance_m - self._horizon_steps * step_m
        if target_m < self._config.success_m + 2 * step_m:  # too near to leave for another plan
            target_m = self._config.success_m
        frontier = [best]
        visited: set[tuple[int, int]] = set()
        steps = np.zeros((len(self._turns), 4))
        while frontier and len(visited) < MAX_EXPANSIONS:
            node = heapq.heappop(frontier)
            if node.distance_m < target_m:
                return node.turns
            cell = round(node.x * CELLS_PER_STEP / step_m), round(node.y * CELLS_PER_STEP / step_m)
            if cell in visited:
                continue
            visited.add(cell)
            best = node if node.distance_m < best.distance_m else best
            headings_rad = node.heading_rad + self._turns_rad
            self._task.try_steps(row, node.triangle, node.x, node.y, headings_rad, steps)
            for turn, heading_rad, (distance_m, triangle, x, y) in zip(
                self._turns, headings_rad.tolist(), steps.tolist(), strict=True
            ):
                effort_m = ACTION_COST * step_m * (1 + self._turn_cost * abs(turn))
                cost_m = node.cost_m + math.hypot(x - node.x, y - node.y) + effort_m
                priority = cost_m + HEURISTIC_WEIGHT * distance_m
                turns = (*node.turns, turn)
                heapq.heappush(
                    frontier, _Node(priority, cost_m, distance_m, int(triangle), x, y, heading_rad, turns)
                )
        return best.turns
