"""An explorer that knows the true map, and follows shortest paths through random points of it."""

import math

import numpy as np

from hogwild_envs.sim.bundle import Doubles, Ints, lean_kernel
from hogwild_envs.sim.motion import move
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.tasks.core.baselines import Actions
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.explore.scripted import GO_FORWARD, TURN_LEFT, TURN_RIGHT, Explorer
from hogwild_envs.tasks.pointnav.steps import GOAL, Goals, distance_to_goal

ARRIVAL_STEPS = 2.0  # lengths are in steps forward
LEAST_GAIN_STEPS = 0.04
TURN_COST_STEPS = 0.02
POINTS_TRIED = 200  # for one on the agent's own piece of floor

_PLAN = np.dtype([("stream", np.uint64), ("has_goal", np.int64), ("turns", np.int64), ("is_aimed", np.int64)])


class Oracle(Explorer):
    noise_size = 1

    def initial_state(self, batch: int) -> np.ndarray:
        vertices = max((len(site.level.mesh.points) for site in self.episodes.game.sites if site), default=0)
        fields_m, unused = np.zeros((batch, vertices), np.float32), np.zeros((batch, 2), np.float32)
        self._goals, self._plans = Goals(0.0, np.zeros(batch, GOAL), fields_m, unused), np.zeros(batch, _PLAN)
        return super().initial_state(batch)

    def choose(self, noise: np.ndarray) -> Actions:
        actions = np.zeros(len(noise), np.int64)
        _choose(self.episodes.batch, self._goals, self._plans, noise[:, 0].astype(np.float64), actions)
        return actions


@lean_kernel
def _draw_goal(batch: Batch, goals: Goals, plans: np.ndarray, row: int) -> bool:
    agent, goal = batch.agents[row], goals.places[row]
    mesh = batch.levels[agent.slot].mesh
    for _ in range(POINTS_TRIED if mesh.cumulative_m2[-1] else 0):
        goal.triangle, goal.x, goal.y = random_point(mesh, plans[row])
        goal.reach_m = 0
        if mesh.islands[goal.triangle] == mesh.islands[agent.triangle]:
            return True
    return False


@lean_kernel
def _best_turns(batch: Batch, goals: Goals, row: int) -> tuple[int, bool]:
    """The turns, positive to the left, before the best real step; and whether the goal is worth keeping."""
    agent, robot = batch.agents[row], batch.robot
    mesh, step_m = batch.levels[agent.slot].mesh, robot.forward_m
    here_m = distance_to_goal(batch, goals, row, agent.triangle, agent.x, agent.y, math.inf)
    best, best_value = 0, -math.inf
    for rank in range(2 * math.ceil(math.pi / robot.turn_rad)):
        turns = (rank + 1) // 2 * (1 if rank % 2 else -1)
        if best_value >= 1 - TURN_COST_STEPS * abs(turns):
            break
        heading_rad = agent.heading_rad + turns * robot.turn_rad
        dx, dy = step_m * math.cos(heading_rad), step_m * math.sin(heading_rad)
        triangle, x, y = move(mesh, agent.triangle, agent.x, agent.y, dx, dy, robot.sliding)
        gain = (here_m - distance_to_goal(batch, goals, row, triangle, x, y, math.inf)) / step_m
        if gain > LEAST_GAIN_STEPS and gain - TURN_COST_STEPS * abs(turns) > best_value:
            best, best_value = turns, gain - TURN_COST_STEPS * abs(turns)
    return best, best_value > -math.inf and here_m > ARRIVAL_STEPS * step_m


@lean_kernel
def _choose(batch: Batch, goals: Goals, plans: np.ndarray, noise: Doubles, actions: Ints) -> None:
    for row in range(len(actions)):
        if batch.done[row]:
            continue
        plan = plans[row]
        if not plan.is_aimed:
            if plan.has_goal:
                plan.turns, plan.has_goal = _best_turns(batch, goals, row)
            if not plan.has_goal:
                plan.stream, plan.turns = np.uint64(noise[row] * 2.0**53), 1
                if _draw_goal(batch, goals, plans, row):
                    plan.turns, plan.has_goal = _best_turns(batch, goals, row)
        actions[row] = TURN_LEFT if plan.turns > 0 else TURN_RIGHT if plan.turns < 0 else GO_FORWARD
        plan.is_aimed = plan.turns != 0
        plan.turns -= np.sign(plan.turns)
