"""Rollouts of PointNav and of robots, with the network and the simulator in one compiled loop.

`RolloutCollector`'s own loop is its slow twin. That plays the rollouts whose stages are timed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from hogwild.algorithms.common.actors import Actor, FusedActor
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.episode_log import EpisodeLog
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.fused.network import as_rows
from hogwild.fused.recurrent import carry
from hogwild.fused.stack import ONE_STEP
from hogwild.networks.clearance import write_clearance
from hogwild.networks.distributions import Gaussian
from hogwild.networks.navigation_features import NavigationFeatures, write_encoded
from hogwild.processes.compiling import compile_aside
from hogwild_envs.sim.bundle import Bundle, BundleTable, Ints, SingleRows, lean_kernel
from hogwild_envs.sim.linking import Linked, call
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.steps import take_slots
from hogwild_envs.tasks.pointnav import PointNavRules


def fused_rollout_for(
    environments: Environments, actor: Actor, rollout: RolloutBuffer
) -> "FusedRollout | None":
    """None unless the fused network plays the plain task, with no camera and no map."""
    envs = environments.batch
    if not (isinstance(actor, FusedActor) and type(envs).step is NavigationVectorEnv.step):
        return None
    assert isinstance(envs, NavigationVectorEnv)
    # A subclass that inherits its kernels, as habitat-sim's rules do, may not step by them.
    if not (isinstance(envs.task, PointNavRules) and "kernels" in vars(type(envs.task))):
        return None
    if envs.observers or envs.task.camera or envs.task.own_map or envs.task.sketcher:
        return None
    if not isinstance(actor.network.fixed_features, NavigationFeatures):
        return None
    return FusedRollout(envs, environments.episodes, actor, rollout)


@dataclass(frozen=True, eq=False)
class _Reading(Bundle):
    """One part of the observation: how it is encoded, and where it goes."""

    kind: int
    parameter: float
    start: int  # among the features
    latest: SingleRows
    stored: SingleRows  # the rollout's
    finals: SingleRows  # a row for each time limit so far


@dataclass(frozen=True, eq=False)
class _Loop(Bundle):
    """All that stays the same from one rollout to the next."""

    # Linked kernels, in the order in which a step calls them.
    carry: Any
    write_encoded: Any
    write_clearance: Any
    forward: Any
    sample: Any
    step: Any
    take_slots: Any
    begin: Any

    readings: BundleTable[_Reading]
    reading_count: int
    clearance: Any  # its tables, its reading's index and its start
    network: Any
    one_step: Any
    ends: Ints
    bounds: SingleRows  # of a continuous body's commands
    window: Any
    activations: Any  # the states before and after each step, the features and the outputs
    record: Any  # the rollout's choices, rewards and ends, and the scores


class FusedRollout:
    def __init__(
        self, envs: NavigationVectorEnv, episodes: EpisodeLog, actor: FusedActor, rollout: RolloutBuffer
    ) -> None:
        task, window, network, head = envs.task, envs.window, actor.network, actor.distribution
        features = network.fixed_features
        assert isinstance(task, PointNavRules) and isinstance(features, NavigationFeatures)
        self._envs, self._task, self._episodes, self._rollout, self._head = (
            envs,
            task,
            episodes,
            rollout,
            head,
        )
        parts, self._finals = BundleTable[_Reading](len(features.starts)), {}
        for index, (name, kind, parameter, start) in enumerate(features.layout()):
            stored = as_rows(rollout.observations[name])
            self._finals[name] = np.empty_like(stored)
            parts[index] = _Reading(
                kind, parameter, start, task.observation[name], stored, self._finals[name]
            )
        self._scores = np.zeros((len(task.metrics), rollout.rewards.size))

        batch, (step, begin, state) = task.batch, task.kernels()
        flags, matrix, noise = rollout.terminated[0], network.features[0], np.zeros(rollout.choices.shape[1:])
        clearance = features.clearance_layout()
        self._loop = _Loop(
            Linked(carry, matrix, matrix, flags),
            Linked(write_encoded, 0, 0.0, matrix, 0, matrix),
            Linked(write_clearance, clearance[0], matrix, 0, matrix),
            Linked(network.passes.forward, network.passes.buffers, 0, 0, 0, ONE_STEP),
            Linked(head.sample, head.ends, matrix, noise, rollout.choices[0]),
            Linked(step, batch, task.robot, state),
            Linked(take_slots, batch, flags, window.open, window.running, window.steps_left),
            Linked(begin, batch, task.robot, state, flags, True),
            readings=parts,
            reading_count=len(features.starts),
            clearance=clearance,
            network=network.passes.buffers,
            one_step=ONE_STEP,
            ends=head.ends,
            bounds=_command_bounds(task.action_space),
            window=(window.open, window.running, window.steps_left),
            activations=(*network.padded_states, network.features, network.outputs),
            record=(rollout.choices, rollout.rewards, rollout.terminated, rollout.truncated, self._scores),
        )
        compile_aside(_play, 0, 0, flags, noise[None], batch, task.robot, state, self._loop)

    def __call__(self, ended: np.ndarray, noise: np.ndarray) -> None:
        task, rollout, noise, first = self._task, self._rollout, self._head.own_noise(noise), 0
        rollout.valid.fill(True)
        while first < len(noise):
            end = min(len(noise), first + self._envs.steps_to_rotation())
            bundles = task.batch, task.robot, task.kernels().state  # a new scene may have replaced them
            began, finished = _play(first, end, ended, noise, *bundles, self._loop)
            self._episodes.add_scores(dict(zip(task.metrics, self._scores, strict=True)), slice(finished))
            counts, taken = rollout.truncated[first:end].sum(1), 0
            for t in counts.nonzero()[0].tolist():
                rows = slice(taken, taken := taken + counts[t])
                finals = {name: array[rows].copy() for name, array in self._finals.items()}
                rollout.final_observations[first + t] = finals
            self._envs.count_steps(end - first, began)
            first = end


def _command_bounds(space: Any) -> np.ndarray:
    """Rows for the centre, the reach, the lowest and the highest; with no columns for discrete actions."""
    if not isinstance(space, Box):
        return np.zeros((4, 0), np.float32)
    gaussian = Gaussian(space)
    return np.array([gaussian.centre, gaussian.reach, space.low, space.high], np.float32)


@lean_kernel
def _play(
    first: int,
    end: int,
    ended: np.ndarray,
    noise: np.ndarray,
    batch: Batch,
    robot: Any,
    state: Any,
    loop: _Loop,
) -> tuple[int, int]:
    """Play steps `first` to `end`, and update `ended`.

    Returns how many episodes began and how many ended. Each of the latter fills a column of the scores.
    """
    states_before, states_after, features, outputs = loop.activations
    choices, rewards, terminated, truncated, scores = loop.record
    tables, ranges, clearance_start = loop.clearance
    rows, episodes, finished, cut = len(ended), 0, 0, 0
    for t in range(first, end):
        call(loop.carry, (states_after[(t - 1) % len(noise)], states_before[t], ended))
        for index in range(loop.reading_count):
            part = loop.readings[index]
            call(loop.write_encoded, (part.kind, part.parameter, part.latest, part.start, features[t]))
        call(loop.write_clearance, (tables, loop.readings[ranges].latest, clearance_start, features[t]))
        call(loop.forward, (loop.network, t, t + 1, rows, loop.one_step))
        call(loop.sample, (loop.ends, outputs[t], noise[t], choices[t]))
        _set_actions(batch, choices[t], loop.bounds)
        call(loop.step, (batch, robot, state))
        for row in range(rows):
            rewards[t, row] = batch.rewards[row]
            terminated[t, row], truncated[t, row] = batch.terminated[row], batch.truncated[row]
            ended[row] = batch.terminated[row] | batch.truncated[row]
            for metric in range(len(scores) * ended[row]):
                scores[metric, finished] = batch.scores[metric, row]
            for index in range(loop.reading_count * batch.truncated[row]):
                _copy_rows(loop.readings[index].latest[row : row + 1], loop.readings[index].finals[cut:])
            finished, cut = finished + ended[row], cut + batch.truncated[row]
        episodes += call(loop.take_slots, (batch, ended, *loop.window))
        call(loop.begin, (batch, robot, state, ended, True))
        for index in range(loop.reading_count):
            _copy_rows(loop.readings[index].latest, loop.readings[index].stored[(t + 1) * rows :])
    return episodes, finished


@lean_kernel
def _set_actions(batch: Batch, choices: np.ndarray, bounds: np.ndarray) -> None:
    """The twin of `Distribution.to_action`."""
    for row in range(len(choices)):
        if not bounds.shape[1]:
            batch.actions[row] = choices[row, 0]
        for column in range(bounds.shape[1]):
            choice = np.float32(choices[row, column])
            command = bounds[0, column] + bounds[1, column] * (choice if choice == choice else np.float32(0))
            batch.commands[row, column] = min(max(command, bounds[2, column]), bounds[3, column])


@lean_kernel
def _copy_rows(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(source)):
        for column in range(source.shape[1]):
            out[row, column] = source[row, column]
