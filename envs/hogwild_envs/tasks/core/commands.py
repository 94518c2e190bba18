"""Velocity commands as a task's actions."""

import math

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.sim.bundle import lean_kernel
from hogwild_envs.sim.driving import Wheels, drive, throttle
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.steps import count_step, step_part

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
