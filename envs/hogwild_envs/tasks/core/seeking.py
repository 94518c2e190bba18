"""Habitat's reward and metrics for tasks in which the agent walks to a goal and stops there."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.sim.body import Body, StepBody
from hogwild_envs.sim.bundle import DoubleRows, Doubles, lean_kernel
from hogwild_envs.sim.navmesh import move_point
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.rules import Rules
from hogwild_envs.tasks.core.steps import give_reward, step_part

METRICS = ("success", "spl", "soft_spl", "distance_to_goal", "collisions", "untouched")
SLACK_REWARD = -0.01
SUCCESS_REWARD = 2.5
STRAIGHT_RATIO = 1.1  # of geodesic to Euclidean distance; straighter episodes are thinned out
ABOVE_STOP = 1.001  # a speed just over that which means stop, as a multiple of it


class RewardTerms(NamedTuple):
    """A step's reward is their sum."""

    progress: float  # metres gained on the goal, along the floor
    slack: float  # the cost of taking a step at all
    success: float
    costs: float  # of a collision, and of the metres walked


@step_part
def reward_terms(before_m: float, after_m: float, success: bool, costs: float) -> RewardTerms:
    return RewardTerms(before_m - after_m, SLACK_REWARD, SUCCESS_REWARD * success, -costs)


@lean_kernel
def navigation_scores(
    success: bool, geodesic_m: float, path_m: float, distance_m: float
) -> tuple[float, float]:
    """SPL and SoftSPL, from the distances to the goal at the start and at the end."""
    efficiency = geodesic_m / path_m if path_m > geodesic_m else 1.0
    progress = max(0.0, 1 - distance_m / geodesic_m) if distance_m else 1.0
    return success * efficiency, progress * efficiency


@lean_kernel
def accepts_start(batch: Batch, agent: Any, distance_m: float, straight_m: float) -> bool:
    """Habitat's test of a start: within range of the goal, and seldom in a straight line from it."""
    if not batch.min_episode_m <= distance_m <= batch.max_episode_m:
        return False
    ratio = distance_m / straight_m
    return ratio >= STRAIGHT_RATIO or uniform(agent) <= 20 * (ratio - 0.98) ** 2


@step_part
def reward_progress(batch: Batch, row: int, distance_m: float) -> bool:
    """Close a step that ended this far from the goal. Returns whether the episode is over."""
    agent = batch.agents[row]
    success = batch.terminated[row] and distance_m < batch.success_m
    costs = batch.collision_cost * agent.collided + batch.path_cost * agent.moved_m
    terms = reward_terms(agent.distance_m, distance_m, success, costs)
    is_over = give_reward(batch, row, terms.progress + terms.slack + terms.success + terms.costs)
    agent.distance_m = distance_m
    if is_over:
        spl, soft_spl = navigation_scores(success, agent.geodesic_m, agent.path_m, distance_m)
        untouched = success and not agent.collisions
        scores = (1.0 * success, spl, soft_spl, distance_m, 1.0 * agent.collisions, 1.0 * untouched)
        for metric, score in enumerate(scores):
            batch.scores[metric, row] = score
    return is_over


class Stride(NamedTuple):
    """What a planner takes as one step, or as one turn: so many actions, at this share of the top speed."""

    repeats: int = 1
    share: float = 1.0


def strides(body: Body, config: SimConfig) -> tuple[Stride, Stride]:
    """A step and a turn of at most twice Habitat's, and not much less.

    A search over much briefer velocity commands hardly advances, and much longer ones miss the doors.
    """

    def stride(actions: float) -> Stride:
        if actions > 0.5:
            return Stride(repeats=round(actions))
        return Stride(share=max(2 * actions, ABOVE_STOP * config.stop_share))

    if isinstance(body, StepBody):
        return Stride(), Stride()
    return stride(SimConfig.forward_m / config.step_m), stride(SimConfig.turn_deg / config.step_deg)


@lean_kernel
def _step_ends(
    batch: Batch,
    row: int,
    start: tuple[int, float, float],
    headings_rad: Doubles,
    repeats: int,
    ahead_m: float,
    out: DoubleRows,
) -> None:
    mesh = batch.levels[batch.agents[row].slot].mesh
    for i in range(len(headings_rad)):
        dx, dy = ahead_m * math.cos(headings_rad[i]), ahead_m * math.sin(headings_rad[i])
        triangle, x, y = start
        for _ in range(repeats):
            triangle, x, y = move_point(mesh, triangle, x, y, dx, dy, batch.chassis.sliding)
        out[i, 1], out[i, 2], out[i, 3] = triangle, x, y


class GoalRules(Rules):
    """A task in which the agent walks to a goal and stops there."""

    metrics: ClassVar[tuple[str, ...]] = METRICS
    settings_read = (
        *Rules.settings_read,
        "success_m",
        "min_episode_m",
        "max_episode_m",
        "collision_cost",
        "path_cost",
    )

    @abstractmethod
    def measure(self, row: int, places: DoubleRows) -> None:
        """Each of `places` is a distance, a triangle, x and y. Fill in the distances to the row's goal."""

    def try_steps(
        self, row: int, triangle: int, x: float, y: float, headings_rad: Doubles, out: DoubleRows
    ) -> None:
        """Where a stride along each heading would end, as the places of `measure`."""
        repeats, share = strides(self.body, self.config)[0]
        _step_ends(self.batch, row, (triangle, x, y), headings_rad, repeats, share * self.config.step_m, out)
        self.measure(row, out)

    def episode(self, row: int, episode_id: str, scene: str) -> Episode:
        agent = self.batch.agents[row]
        triangle, x, y, heading_rad = agent[["triangle", "x", "y", "heading_rad"]].item()
        goals = self.goal_points(row)  # with only one, there is no need to find the nearest
        goal_x, goal_y = (goals if len(goals) == 1 else self.shortest_path(row, triangle, x, y))[-1].tolist()
        return Episode(episode_id, scene, (x, y), heading_rad, (goal_x, goal_y), float(agent["distance_m"]))

    def outcome(self, row: int) -> dict[str, Any]:
        return {**super().outcome(row), "geodesic_m": float(self.batch.agents[row]["geodesic_m"])}
