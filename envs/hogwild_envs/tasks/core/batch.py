"""The state that every task keeps for a batch of agents, as the kernels see it."""

import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import BODY_FIELDS, Body, Chassis, ContinuousBody
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Doubles, Flags, Ints, SingleRows
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.visibility import Workspace, workspace_for

AGENT = np.dtype(
    [
        *BODY_FIELDS,
        ("slot", np.int64),  # of its level
        ("distance_m", np.float64),  # geodesic, to the goal, in tasks that have one
        ("geodesic_m", np.float64),  # the same, at the start
        ("moved_m", np.float64),  # by the last action
        ("path_m", np.float64),
        ("total_reward", np.float64),
        ("collisions", np.int64),
    ]
)
Agents = Annotated[NDArray[np.void], numba.from_dtype(AGENT)[::1]]


@dataclass(frozen=True, eq=False)
class Batch(Bundle):
    """Arrays have a row for each agent, unless noted. Its type is the same whatever the body and sensors."""

    chassis: Chassis
    start_pitch_rad: float
    max_steps: int
    success_m: float
    collision_cost: float
    path_cost: float
    min_episode_m: float
    max_episode_m: float

    levels: BundleTable[Level]  # by slot
    work: Workspace
    agents: Agents
    done: Flags  # no episode is under way
    stale: Flags  # the agent has acted or restarted since its last frame, or the last update of its map

    action_count: int
    actions: Ints  # of a discrete body
    commands: DoubleRows  # of a continuous body; for a discrete one, no columns
    command_limits: DoubleRows  # three rows: the lowest, the highest, and the scale in previous_action
    previous_action: SingleRows

    rewards: Doubles
    terminated: Flags
    truncated: Flags
    scores: DoubleRows  # [metrics, agents], of each agent's last finished episode


def new_batch(
    slots: int, config: SimConfig, body: Body, chassis: Chassis, previous_action: np.ndarray, metrics: int
) -> Batch:
    size, limits = len(previous_action), np.zeros((3, 0))
    if isinstance(body, ContinuousBody):
        limits = np.array([*body.limits(config), body.scales(config)], np.float64)
    return Batch(
        chassis=chassis,
        start_pitch_rad=math.radians(config.pitch_deg),
        max_steps=config.max_steps,
        success_m=config.success_m,
        collision_cost=config.collision_cost,
        path_cost=config.path_cost,
        min_episode_m=config.min_episode_m,
        max_episode_m=config.max_episode_m,
        levels=BundleTable(slots),
        work=workspace_for(0),
        agents=np.zeros(size, AGENT),
        done=np.ones(size, np.bool_),
        stale=np.zeros(size, np.bool_),
        action_count=len(body.action_names),
        actions=np.zeros(size, np.int64),
        commands=np.zeros((size, limits.shape[1])),
        command_limits=limits,
        previous_action=previous_action,
        rewards=np.zeros(size),
        terminated=np.zeros(size, np.bool_),
        truncated=np.zeros(size, np.bool_),
        scores=np.zeros((metrics, size)),
    )
