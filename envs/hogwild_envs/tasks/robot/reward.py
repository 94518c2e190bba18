"""A robot's reward, which pays for progress, clearance and smooth commands."""

import math
from typing import NamedTuple

from hogwild_envs.sim.bundle import lean_kernel
from hogwild_envs.sim.robots.commands import COMMANDS
from hogwild_envs.tasks.core.steps import step_part
from hogwild_envs.tasks.robot.world import World

PROGRESS_REWARD = 0.05
FACING_REWARD = 0.1  # for each radian turned towards the route; what is turned away again is paid back
NEAR_M = 0.2
# A novice that paid in full for contact would learn to stand still or to crawl, and never unlearn it.
NOVICE_SHARE, SKILL_EPISODES = 0.15, 300


class RewardTerms(NamedTuple):
    """A step's reward is their sum."""

    progress: float
    time: float
    clearance: float
    smoothness: float
    ending: float


class Step(NamedTuple):
    """What a step did."""

    gained_m: float  # on the goal, along the true route
    followed_m: float  # along the route on its own map
    risk: float
    reverses: bool
    success: bool
    contact: bool


@lean_kernel
def astray_rad(world: World, row: int) -> float:
    return abs(math.atan2(world.percepts.route[row, 3], world.percepts.route[row, 2]))


@lean_kernel
def risk_of(world: World, row: int, action: int) -> float:
    """By how much an action is a greater threat to a person than the safest."""
    threats = world.percepts.threats[row]
    return threats[action] - min(threats) if action < COMMANDS else 0.0


@step_part
def reward_terms(world: World, row: int, step: Step) -> RewardTerms:
    terms, bases, scales = world.terms, world.bases, world.percepts
    sent = bases.sent[row]
    change = abs(sent[0] - sent[2]) / scales.speed_scale + abs(sent[1] - sent[3]) / scales.turn_scale
    gained_m = step.gained_m + terms.own_route * (step.followed_m - step.gained_m)
    # The true route jumps where the robot has squeezed past it, and that is no progress of this step's.
    share = min(max(gained_m / (bases.max_speed * bases.period_s), -2.0), 2.0)
    strictness = NOVICE_SHARE + (1 - NOVICE_SHARE) * world.skill[0] ** 4
    return RewardTerms(
        PROGRESS_REWARD * share + FACING_REWARD * (world.trips[row].astray_rad - astray_rad(world, row)),
        -terms.step_cost,
        -terms.nearness_cost * max(1 - bases.states[row].gap_m / NEAR_M, 0.0) ** 2
        - terms.risk_cost * step.risk,
        -terms.change_cost * (change + step.reverses),
        terms.arrival_reward * step.success - strictness * terms.contact_cost * step.contact,
    )
