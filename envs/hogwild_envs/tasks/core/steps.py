"""The parts from which each task's kernels begin an episode and take a step."""

import math

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.jit import kernel
from hogwild_envs.sim.body import STOP, act, sense
from hogwild_envs.sim.bundle import Flags, Ints, lean_kernel
from hogwild_envs.sim.driving import Wheels, drive, throttle
from hogwild_envs.tasks.core.batch import Batch

BAD_ACTION = -1

# Calls between such small parts would be a good share of a step's cost.
step_part = kernel(_nrt=False, no_cfunc_wrapper=True, forceinline=True)


@step_part
def _observe(batch: Batch, row: int) -> None:
    agent, robot = batch.agents[row], batch.robot
    level = batch.levels[agent.slot]
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    sense(robot, robot.scan, level, agent, cos, sin, batch.scan[row])
    sense(robot, robot.lidar, level, agent, cos, sin, batch.lidar[row])
    feel(batch, row)


@step_part
def feel(batch: Batch, row: int) -> None:
    """Read the sensors that need no scene."""
    agent = batch.agents[row]
    if batch.gps.shape[1]:
        batch.gps[row, 0], batch.gps[row, 1] = agent.odom_x, -agent.odom_y  # Habitat's points right
    if batch.compass.shape[1]:
        batch.compass[row, 0] = agent.odom_rad
    for action in range(batch.previous_action.shape[1]):  # a velocity command is written over this
        batch.previous_action[row, action] = (agent.steps > 0) & (action == batch.actions[row])
    batch.collided[row, 0] = agent.collided


@lean_kernel
def begin_episode(batch: Batch, row: int) -> None:
    """Start from the pose and distance that are set, and read the sensors."""
    agent = batch.agents[row]
    agent.geodesic_m, agent.path_m, agent.total_reward = agent.distance_m, 0.0, 0.0
    agent.pitch_rad = batch.robot.pitch_rad
    agent.odom_x = agent.odom_y = agent.odom_rad = 0.0
    agent.steps = agent.collisions = agent.collided = 0
    batch.done[row], batch.stale[row] = False, True
    _observe(batch, row)


@lean_kernel
def has_bad_action(batch: Batch) -> bool:
    is_bad = False
    for row in range(len(batch.actions)):
        is_bad |= not (0 <= batch.actions[row] < len(batch.moves) or batch.done[row])
    return is_bad


@step_part
def is_idle(batch: Batch, row: int) -> bool:
    """Whether the row has no episode under way, and so gets an empty step."""
    if batch.done[row]:
        batch.rewards[row], batch.terminated[row], batch.truncated[row] = 0.0, False, False
    return batch.done[row]


@step_part
def take_action(batch: Batch, row: int) -> float:
    """Move and count the step. Returns the metres moved."""
    agent, move = batch.agents[row], batch.moves[batch.actions[row]]
    moved_m = act(batch.robot, batch.levels[agent.slot].mesh, agent, move)
    count_step(batch, row, moved_m, move == STOP)
    return moved_m


@step_part
def count_step(batch: Batch, row: int, moved_m: float, stops: bool) -> None:
    """Add to the totals, decide whether the step is the last, and read the sensors."""
    agent = batch.agents[row]
    agent.path_m += moved_m
    agent.collisions += agent.collided
    agent.steps += 1
    batch.terminated[row] = stops
    batch.truncated[row] = not stops and agent.steps >= batch.max_steps
    batch.stale[row] |= not stops
    _observe(batch, row)


@step_part
def give_reward(batch: Batch, row: int, reward: float) -> bool:
    """Close a step with its reward. Returns whether the episode is over."""
    batch.rewards[row] = reward
    batch.agents[row].total_reward += reward
    batch.done[row] = batch.terminated[row] | batch.truncated[row]
    return batch.done[row]


@lean_kernel
def take_slots(batch: Batch, rows: Flags, is_open: Flags, running: Ints, steps_left: Ints) -> int:
    """Move each of `rows` to the least busy open slot of a `SceneWindow`, and count them."""
    count = 0
    for row in range(len(rows)):
        if not rows[row]:
            continue
        agent = batch.agents[row]
        if agent.slot >= 0:
            running[agent.slot] -= 1
            steps_left[agent.slot] -= agent.steps
        best = -1
        for slot in range(len(is_open)):
            if is_open[slot] and (
                best < 0
                or running[slot] < running[best]
                or (running[slot] == running[best] and steps_left[slot] > steps_left[best])
            ):
                best = slot
        agent.slot = best
        running[best] += 1
        count += 1
    return count


COMMAND = "[linear speed in m/s, angular speed in rad/s]"


def command_space(config: SimConfig) -> spaces.Box:
    speed_m_s, turn_rad_s = config.top_speeds
    return spaces.Box(*np.array([[0, -turn_rad_s], [speed_m_s, turn_rad_s]], np.float32))


def give_commands(wheels: Wheels, commands: np.ndarray) -> None:
    if commands.shape != wheels.commands.shape or commands.dtype.kind not in "fiu":
        raise InputError(
            f"The commands are {commands.dtype} of shape {commands.shape}; "
            f"give numbers of shape {wheels.commands.shape}, each row {COMMAND}."
        )
    wheels.commands[:] = commands


def not_finite(wheels: Wheels, batch: Batch) -> InputError:
    bad = wheels.commands[~np.isfinite(wheels.commands).all(1) & ~batch.done][0]
    return InputError(f"The command {bad.tolist()} is not finite; give {COMMAND}.")


@lean_kernel
def has_bad_command(batch: Batch, wheels: Wheels) -> bool:
    is_bad = False
    for row in range(len(batch.done)):
        is_finite = math.isfinite(wheels.commands[row, 0]) and math.isfinite(wheels.commands[row, 1])
        is_bad |= not (is_finite or batch.done[row])
    return is_bad


@step_part
def take_command(batch: Batch, wheels: Wheels, row: int) -> float:
    """What `take_action` is to a move. As in Habitat, two low speeds mean stop, and move nothing."""
    agent, moved_m = batch.agents[row], 0.0
    ahead, left = throttle(wheels, row)
    stops = ahead < wheels.stop_share and abs(left) < wheels.stop_share
    agent.collided = False
    if not stops:
        ahead_m = ahead * wheels.max_speed_m_s * wheels.period_s
        turn_rad = left * wheels.max_turn_rad_s * wheels.period_s
        moved_m = drive(batch.robot, batch.levels[agent.slot].mesh, agent, ahead_m, turn_rad)
    count_step(batch, row, moved_m, stops)
    batch.previous_action[row, 0], batch.previous_action[row, 1] = ahead, left
    return moved_m
