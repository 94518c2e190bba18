"""Every step of one navigation episode, and the words for how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hogwild.engine.protocols import Observation
from hogwild.tasks.task import Row
from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.body import Body
from hogwild_envs.sim.mapping import Occupancy
from hogwild_envs.tasks.robot.environments import Moment

STOPPED_EARLY, STUCK, TIMED_OUT, CONTACT = "stopped early", "stuck", "timed out", "contact"
SUCCESS = "success"
STUCK_COLLISIONS = 1 / 3  # of its steps
STUCK_TRAVEL = 1 / 10  # of the distance that walking on every step would cover


class RobotTrace(NamedTuple):
    base: BaseConfig
    moments: list[Moment]  # T + 1


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    scene: Scene
    sim: SimConfig
    poses: np.ndarray  # [T + 1, 3]: x, y and heading
    observations: list[Observation]  # T + 1, without a batch axis
    actions: list[Any]  # T: numbers of moves, or velocity commands
    body: Body
    row: Row  # the episode's results
    shortest_path: np.ndarray  # [K, 2], ending at the goal; empty if there is none
    goal_outlines: Sequence[np.ndarray]
    own_maps: list[Occupancy]  # T + 1 in the frame of the start, or none
    caption: str  # the task in words
    verdict: tuple[str, bool]  # how it ended, and whether that is good
    robot: RobotTrace | None = None

    @property
    def outcome(self) -> str:
        return outcome(self.row, self.sim.step_m) if has_goal(self.row) else self.verdict[0]

    @property
    def collided(self) -> np.ndarray:
        """[T + 1]: what the agent's collision sensor said."""
        return np.array([bool(np.any(seen.get("collided", 0))) for seen in self.observations])


def has_goal(row: Row) -> bool:
    """Whether these are the results of a task with a goal to reach."""
    return row.keys() >= {"success", "spl", "stopped", "geodesic_m", "path_m"}


def kinds_of_failure(row: Row) -> tuple[str, ...]:
    """In the task that these results are from."""
    return (CONTACT, TIMED_OUT) if "contact" in row else (STOPPED_EARLY, STUCK, TIMED_OUT)


def outcome(row: Row, step_m: float) -> str:
    """Success, or the kind of failure. Stuck and timed-out agents both ran out of steps."""
    if row["success"]:
        return SUCCESS
    if "contact" in row:
        return CONTACT if row["contact"] else TIMED_OUT
    if row["stopped"]:
        return STOPPED_EARLY
    is_blocked = row["collisions"] >= STUCK_COLLISIONS * row["steps"]
    return STUCK if is_blocked or row["path_m"] < STUCK_TRAVEL * step_m * row["steps"] else TIMED_OUT
