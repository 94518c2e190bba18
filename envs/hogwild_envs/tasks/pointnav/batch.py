"""The state of a batch of PointNav episodes, as the kernels see it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import ACTIONS, BODY_FIELDS, Robot, build_robot
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, Ints, SingleRows, Table
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.visibility import Workspace, workspace_for

METRICS = ("success", "spl", "soft_spl", "distance_to_goal", "collisions")

AGENT = np.dtype(
    [
        *BODY_FIELDS,
        ("slot", np.int64),  # of its level
        ("goal_x", np.float64),
        ("goal_y", np.float64),
        ("goal_triangle", np.int64),
        ("reach_m", np.float64),  # how far the goal's field is exact; 0 until it is first needed
        ("distance_m", np.float64),  # geodesic, to the goal
        ("geodesic_m", np.float64),  # the same, at the start
        ("path_m", np.float64),
        ("total_reward", np.float64),
        ("steps", np.int64),
        ("collisions", np.int64),
    ]
)
Agents = Annotated[NDArray[np.void], numba.from_dtype(AGENT)[::1]]


@dataclass(frozen=True, eq=False)
class Batch(Bundle):
    """Arrays have a row for each agent, unless noted."""

    robot: Robot
    max_steps: int
    success_m: float
    min_episode_m: float
    max_episode_m: float
    goal_noise_m: float

    levels: Table[Level]  # by slot
    work: Workspace
    agents: Agents
    fields_m: SingleRows  # each goal's distance from the vertices of its level
    done: Flags  # no episode is under way
    actions: Ints

    scan: SingleRows
    lidar: SingleRows
    goal: SingleRows
    previous_action: SingleRows
    collided: SingleRows
    rewards: Doubles
    terminated: Flags
    truncated: Flags
    scores: DoubleRows  # [METRICS, agents], of each agent's last finished episode


def new_batch(size: int, slots: int, sensors: tuple[str, ...], config: SimConfig) -> Batch:
    def rows(width: int) -> NDArray[np.float32]:
        return np.zeros((size, width), np.float32)

    robot = build_robot(config, sensors)
    return Batch(
        robot=robot,
        max_steps=config.max_steps,
        success_m=config.success_m,
        min_episode_m=config.min_episode_m,
        max_episode_m=config.max_episode_m,
        goal_noise_m=config.goal_noise_m,
        levels=Table(slots),
        work=workspace_for(0),
        agents=np.zeros(size, AGENT),
        fields_m=rows(0),
        done=np.ones(size, np.bool_),
        actions=np.zeros(size, np.int64),
        scan=rows(robot.scan.rays),
        lidar=rows(robot.lidar.rays),
        goal=rows(2),
        previous_action=rows(ACTIONS),
        collided=rows(1),
        rewards=np.zeros(size),
        terminated=np.zeros(size, np.bool_),
        truncated=np.zeros(size, np.bool_),
        scores=np.zeros((len(METRICS), size)),
    )


def with_level(batch: Batch, slot: int, level: Level) -> Batch:
    """Put a level in a slot. Use the batch returned, which has room for the level's vertices."""
    batch.levels[slot] = level
    vertices, room = len(level.mesh.points), batch.fields_m.shape[1]
    if vertices <= room:
        return batch
    fields_m = np.pad(batch.fields_m, ((0, 0), (0, vertices - room)))
    return replace(batch, fields_m=fields_m, work=workspace_for(vertices))
