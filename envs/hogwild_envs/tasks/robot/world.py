"""All that a batch of robots keeps besides the core's `Batch`, as the kernels see it."""

from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.bundle import Bundle, Doubles
from hogwild_envs.sim.robots.base import Bases
from hogwild_envs.sim.robots.lidar import Lidars
from hogwild_envs.tasks.pointnav.rules import Goals
from hogwild_envs.tasks.robot.perception import Percepts

TRIP = np.dtype(
    [
        ("x", np.float64),  # the nearest that the navmesh comes to the robot, in the agent's triangle
        ("y", np.float64),
        ("max_steps", np.int64),
        ("turning", np.float64),  # the sign of the latest turn
        ("reversals", np.int64),
        ("astray_rad", np.float64),  # between its heading and the route on its own map
    ]
)
Trips = Annotated[NDArray[np.void], numba.from_dtype(TRIP)[::1]]


@dataclass(frozen=True, eq=False)
class Terms(Bundle):
    """The settings that the step reads."""

    people: int
    crowded_share: float
    sluggish_share: float
    slowness: float
    spare_s: float
    own_route: float
    arrival_reward: float
    contact_cost: float
    nearness_cost: float
    risk_cost: float
    change_cost: float
    step_cost: float


@dataclass(frozen=True, eq=False)
class World(Bundle):
    terms: Terms
    goals: Goals
    bases: Bases
    lidars: Lidars
    percepts: Percepts
    trips: Trips
    skill: Doubles  # [1]: the share of the latest training episodes that arrived; 1 for fixed episodes
