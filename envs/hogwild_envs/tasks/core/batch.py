"""The state that every task keeps for a batch of agents, as the kernels see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.body import BODY_FIELDS, Robot
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Doubles, Flags, Ints, SingleRows
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.visibility import Workspace, workspace_for

AGENT = np.dtype(
    [
        *BODY_FIELDS,
        ("slot", np.int64),  # of its level
        ("distance_m", np.float64),  # geodesic, to the goal, in tasks that have one
        ("geodesic_m", np.float64),  # the same, at the start
        ("path_m", np.float64),
        ("total_reward", np.float64),
        ("steps", np.int64),
        ("collisions", np.int64),
    ]
)
Agents = Annotated[NDArray[np.void], numba.from_dtype(AGENT)[::1]]
_READINGS = ("scan", "lidar", "gps", "compass", "previous_action", "collided")


@dataclass(frozen=True, eq=False)
class Batch(Bundle):
    """Arrays have a row for each agent, unless noted. A sensor that is off has no columns."""

    robot: Robot
    moves: Ints  # the body's move for each action
    max_steps: int
    success_m: float
    min_episode_m: float
    max_episode_m: float

    levels: BundleTable[Level]  # by slot
    work: Workspace
    agents: Agents
    done: Flags  # no episode is under way
    stale: Flags  # the camera has moved since its last frame
    actions: Ints

    scan: SingleRows
    lidar: SingleRows
    gps: SingleRows
    compass: SingleRows
    previous_action: SingleRows
    collided: SingleRows
    rewards: Doubles
    terminated: Flags
    truncated: Flags
    scores: DoubleRows  # [metrics, agents], of each agent's last finished episode


def new_batch(
    slots: int,
    robot: Robot,
    config: SimConfig,
    readings: Mapping[str, np.ndarray],
    moves: tuple[int, ...],
    metrics: int,
) -> Batch:
    """`readings` has the array to fill for each sensor that is on."""
    size = len(readings["collided"])
    return Batch(
        robot=robot,
        moves=np.array(moves),
        max_steps=config.max_steps,
        success_m=config.success_m,
        min_episode_m=config.min_episode_m,
        max_episode_m=config.max_episode_m,
        levels=BundleTable(slots),
        work=workspace_for(0),
        agents=np.zeros(size, AGENT),
        done=np.ones(size, np.bool_),
        stale=np.zeros(size, np.bool_),
        actions=np.zeros(size, np.int64),
        rewards=np.zeros(size),
        terminated=np.zeros(size, np.bool_),
        truncated=np.zeros(size, np.bool_),
        scores=np.zeros((metrics, size)),
        **{name: readings.get(name, np.zeros((size, 0), np.float32)) for name in _READINGS},
    )
