"""The parts from which each task's kernels begin an episode and take a step."""

import math

from numba import literal_unroll

from hogwild_envs.jit import kernel
from hogwild_envs.sim.bundle import Flags, Ints, lean_kernel
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import Robot

BAD_ACTION = -1

# Calls between such small parts would be a good share of a step's cost.
step_part = kernel(_nrt=False, forceinline=True)


@step_part
def read_sensors(batch: Batch, robot: Robot, row: int) -> None:
    agent, sensors = batch.agents[row], robot.sensors
    level = batch.levels[agent.slot]
    for sensor in literal_unroll(sensors):
        sensor.kernel(sensor.state, level, agent, sensor.rows[row])


@lean_kernel
def begin_episode(batch: Batch, robot: Robot, row: int) -> None:
    """Start from the pose and distance that are set, and read the sensors."""
    agent = batch.agents[row]
    agent.geodesic_m, agent.path_m, agent.total_reward = agent.distance_m, 0.0, 0.0
    agent.row, agent.pitch_rad = row, batch.start_pitch_rad
    agent.odom_x = agent.odom_y = agent.odom_rad = 0.0
    agent.steps = agent.collisions = agent.collided = 0
    batch.done[row], batch.stale[row] = False, True
    for column in range(batch.previous_action.shape[1]):
        batch.previous_action[row, column] = 0
    read_sensors(batch, robot, row)


@lean_kernel
def has_bad_action(batch: Batch) -> bool:
    is_bad = False
    for row in range(len(batch.actions)):
        is_good = 0 <= batch.actions[row] < batch.action_count
        for column in range(batch.commands.shape[1]):
            is_good &= math.isfinite(batch.commands[row, column])
        is_bad |= not (is_good or batch.done[row])
    return is_bad


@step_part
def is_idle(batch: Batch, row: int) -> bool:
    """Whether the row has no episode under way, and so gets an empty step."""
    if batch.done[row]:
        batch.rewards[row], batch.terminated[row], batch.truncated[row] = 0.0, False, False
    return batch.done[row]


@step_part
def take_action(batch: Batch, robot: Robot, row: int) -> float:
    """Move, count the step and read the sensors. Returns the metres moved."""
    agent, body, limits = batch.agents[row], robot.body, batch.command_limits
    for column in range(batch.commands.shape[1]):  # like a real base, it saturates
        command = batch.commands[row, column]
        batch.commands[row, column] = min(max(command, limits[0, column]), limits[1, column])
    agent.collided = False
    moved_m, stops = body.kernel(body.state, batch.chassis, batch.levels[agent.slot], agent, body.rows[row])
    count_step(batch, row, moved_m, stops)
    read_sensors(batch, robot, row)
    return moved_m


@step_part
def count_step(batch: Batch, row: int, moved_m: float, stops: bool) -> None:
    """Add to the totals, decide whether the step is the last, and note its action."""
    agent = batch.agents[row]
    agent.path_m, agent.moved_m = agent.path_m + moved_m, moved_m
    agent.collisions += agent.collided
    agent.steps += 1
    batch.terminated[row] = stops
    batch.truncated[row] = not stops and agent.steps >= batch.max_steps
    batch.stale[row] |= not stops
    if batch.commands.shape[1]:
        for column in range(batch.commands.shape[1]):
            batch.previous_action[row, column] = batch.commands[row, column] / batch.command_limits[2, column]
    else:
        for action in range(batch.action_count):
            batch.previous_action[row, action] = action == batch.actions[row]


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
