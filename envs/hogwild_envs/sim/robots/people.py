"""People who walk about near a robot's route. Some give way to it, and the others take no notice."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_envs.sim.bundle import Bundle, Ints, lean_kernel
from hogwild_envs.sim.navmesh import NavMesh, move_point
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.robots.footprint import Footprint, Pose, gap_to_point, to_frame

SLOWEST_M_S, FASTEST_M_S = 0.4, 1.3
LEG_M = 5.0  # the farthest that someone walks without a change of direction
ROAMING_M = 5.0  # from the middle of the robot's start and goal
FIRST_GAP_M = 1.5  # nobody begins nearer to the robot
NOTICE_M, KEPT_GAP_M = 1.2, 0.2  # gaps at which someone who gives way begins to swerve, and stops
PAUSE_CHANCE, LONGEST_PAUSE_S = 0.2, 3.0

PERSON = np.dtype(
    [
        ("triangle", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("speed_x", np.float64),  # over the latest control period, which ends at (x, y)
        ("speed_y", np.float64),
        ("pace_m_s", np.float64),
        ("heading_rad", np.float64),
        ("walk_s", np.float64),  # left of this leg
        ("pause_s", np.float64),  # to wait before it
        ("gives_way", np.int64),
        ("home_x", np.float64),
        ("home_y", np.float64),
    ]
)
People = Annotated[NDArray[np.void], numba.from_dtype(PERSON)[:, ::1]]


@dataclass(frozen=True, eq=False)
class Crowds(Bundle):
    """Each robot has people of its own."""

    people: People  # [robots, most people]
    counts: Ints
    giving_way: float  # the chance that a person does


def new_crowds(size: int, most_people: int, giving_way: float) -> Crowds:
    return Crowds(np.zeros((size, most_people), PERSON), np.zeros(size, np.int64), giving_way)


@lean_kernel
def place_people(crowds: Crowds, mesh: NavMesh, agent: Any, goal: Any, count: int, reach_m: float) -> None:
    """Each is put at the end of a random walk from the start or the goal. In a tiny room, fewer may fit."""
    placed = 0
    for attempt in range(20 * count):
        if placed == count:
            break
        person = crowds.people[agent.row, placed]
        person.triangle, person.x, person.y = agent.triangle, agent.x, agent.y
        if attempt % 2:
            person.triangle, person.x, person.y = goal.triangle, goal.x, goal.y
        person.home_x, person.home_y = (agent.x + goal.x) / 2, (agent.y + goal.y) / 2
        person.pace_m_s = SLOWEST_M_S + (FASTEST_M_S - SLOWEST_M_S) * uniform(agent)
        for _ in range(3):
            _choose_leg(mesh, person, agent)
            person.triangle, person.x, person.y = _ahead(
                mesh, person, person.heading_rad, uniform(agent) * person.walk_s * person.pace_m_s
            )
        _choose_leg(mesh, person, agent)
        person.speed_x = person.speed_y = 0.0
        person.gives_way = uniform(agent) < crowds.giving_way
        placed += math.hypot(person.x - agent.x, person.y - agent.y) > reach_m + PERSON_RADIUS_M + FIRST_GAP_M
    crowds.counts[agent.row] = placed


@lean_kernel
def _ahead(mesh: NavMesh, person: Any, heading_rad: float, length_m: float) -> tuple[int, float, float]:
    dx, dy = length_m * math.cos(heading_rad), length_m * math.sin(heading_rad)
    return move_point(mesh, person.triangle, person.x, person.y, dx, dy, np.int64(0))


@lean_kernel
def _choose_leg(mesh: NavMesh, person: Any, owner: Any) -> None:
    """The longest of a few straight walks that do not stray far."""
    best = -math.inf
    for _ in range(4):
        heading_rad = 2 * math.pi * uniform(owner)
        _, x, y = _ahead(mesh, person, heading_rad, LEG_M)
        length_m = math.hypot(x - person.x, y - person.y)
        worth = length_m - 2 * max(math.hypot(x - person.home_x, y - person.home_y) - ROAMING_M, 0.0)
        if worth > best:
            best, person.heading_rad, person.walk_s = worth, heading_rad, 0.9 * length_m / person.pace_m_s
    person.pause_s = LONGEST_PAUSE_S * uniform(owner) if uniform(owner) < PAUSE_CHANCE else 0.0


@lean_kernel
def walk_people(crowds: Crowds, mesh: NavMesh, agent: Any, reach_m: float, period_s: float) -> None:
    for k in range(crowds.counts[agent.row]):
        person = crowds.people[agent.row, k]
        person.speed_x = person.speed_y = 0.0
        if person.walk_s <= 0:
            _choose_leg(mesh, person, agent)
        if person.pause_s > 0:
            person.pause_s -= period_s
            continue
        person.walk_s -= period_s
        heading_rad, step_m = person.heading_rad, person.pace_m_s * period_s
        apart_m = math.hypot(agent.x - person.x, agent.y - person.y)
        gap_m = apart_m - reach_m - PERSON_RADIUS_M
        if person.gives_way and gap_m < NOTICE_M:
            heading_rad += _swerve(person, agent, (apart_m - gap_m + 2 * KEPT_GAP_M) / apart_m)
        triangle, x, y = _ahead(mesh, person, heading_rad, step_m)
        after_m = math.hypot(agent.x - x, agent.y - y)
        is_barred = person.gives_way and after_m < min(apart_m, reach_m + PERSON_RADIUS_M + KEPT_GAP_M)
        if is_barred or math.hypot(x - person.x, y - person.y) < step_m / 2:
            person.walk_s = 0.0
            continue
        person.speed_x, person.speed_y = (x - person.x) / period_s, (y - person.y) / period_s
        person.triangle, person.x, person.y = triangle, x, y


@lean_kernel
def _swerve(person: Any, agent: Any, sine: float) -> float:
    """The least turn that passes the robot at an angle with this sine."""
    bearing_rad = math.atan2(agent.y - person.y, agent.x - person.x) - person.heading_rad
    bearing_rad = math.atan2(math.sin(bearing_rad), math.cos(bearing_rad))
    return -math.copysign(max(math.asin(min(sine, 1.0)) - abs(bearing_rad), 0.0), bearing_rad)


@lean_kernel
def place_before(person: Any, seconds: float) -> tuple[float, float]:
    """Where someone was so long before the end of the latest period."""
    return person.x - seconds * person.speed_x, person.y - seconds * person.speed_y


@lean_kernel
def gap_to_people(crowds: Crowds, row: int, footprint: Footprint, pose: Pose, before_s: float) -> float:
    gap_m = math.inf
    for k in range(crowds.counts[row]):
        x, y = place_before(crowds.people[row, k], before_s)
        ahead_m, left_m = to_frame(pose, x, y)
        gap_m = min(gap_m, gap_to_point(footprint, ahead_m, left_m) - PERSON_RADIUS_M)
    return max(gap_m, 0.0)
