"""PointNav's rollouts with the network and the simulator in one compiled loop.

`Collector`'s own loop is its slow twin. That plays the steps at which a time limit or a change of scene may
fall, and every step of a rollout whose stages are timed.
"""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from hogwild.algorithms.common.actors import Actor, FusedActor, sample
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.rollout import Rollout, Stretch
from hogwild.fused.network import carry, forward
from hogwild.networks.navigation_features import NavigationFeatures, write_part
from hogwild_envs.jit import kernel
from hogwild_envs.tasks.core.steps import take_slots
from hogwild_envs.tasks.pointnav import PointNavRules, PointNavVectorEnv
from hogwild_envs.tasks.pointnav.rules import begin, step


def stretch_for(environments: Environments, actor: Actor, rollout: Rollout) -> Stretch | None:
    """None unless the fused network plays the plain task without a camera."""
    envs: VectorEnv = environments.batch
    if not (isinstance(actor, FusedActor) and type(envs) is PointNavVectorEnv):
        return None
    task, network, features = envs.task, actor.network, actor.network.fixed_features
    if envs.observers or task.camera or task.wheels or not isinstance(features, NavigationFeatures):
        return None
    assert isinstance(task, PointNavRules)
    observations = tuple(rollout.observations[name] for name in features.starts)
    seen = (tuple(task.observation[name] for name in features.starts), observations)
    reading = (features.parts(), features.success_m)
    record = (rollout.choices, rollout.rewards, rollout.terminated)
    scores = np.zeros((len(task.metrics), rollout.rewards.size))
    scores_by_name = dict(zip(task.metrics, scores, strict=True))

    def play(first: int, ended: np.ndarray, noise: np.ndarray) -> int:
        end = min(len(noise), first + envs.uneventful_steps())
        if end > first:
            window = envs.window
            world = (task.batch, task.goals, window.open, window.running, window.steps_left)
            episodes, finished = _play(
                first, end, ended, noise, *world, *seen, *reading, *network.buffers, *record, scores
            )
            rollout.truncated[first:end], rollout.valid[first:end] = False, True
            envs.count_steps(end - first, episodes)
            environments.episodes.add_scores(scores_by_name, slice(finished))
        return end

    return play


@kernel
def _play(
    first: int,
    end: int,
    ended: np.ndarray,
    noise: np.ndarray,
    batch: Any,
    goals: Any,
    is_open: np.ndarray,
    running: np.ndarray,
    steps_left: np.ndarray,
    readings: tuple[np.ndarray, ...],
    observations: tuple[np.ndarray, ...],
    parts: np.ndarray,
    success_m: float,
    sizes: np.ndarray,
    weights: tuple[np.ndarray, ...],
    inputs: tuple[np.ndarray, ...],
    gates: np.ndarray,
    outputs: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    pairs: tuple[np.ndarray, ...],
    choices: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int]:
    """Play steps `first` to `end`, and update `ended`.

    Returns how many episodes began and how many ended. Each of the latter fills a column of `scores`.
    """
    rows, episodes, finished = len(ended), 0, 0
    for t in range(first, end):
        carry(inputs[-1][(t - 1) % len(noise)], inputs[-2][t], ended)
        for part in range(len(parts)):
            write_part(parts[part, 0], readings[part], success_m, parts[part, 1], inputs[0][t])
        forward(sizes, weights, inputs, gates, outputs, scratch, pairs, t, rows)
        sample(outputs, t, len(batch.moves), noise[t], choices[t])
        for row in range(rows):
            batch.actions[row] = choices[t, row, 0]
        step(batch, goals)
        for row in range(rows):
            rewards[t, row] = batch.rewards[row]
            terminated[t, row] = ended[row] = batch.terminated[row]
            for metric in range(len(scores) * ended[row]):
                scores[metric, finished] = batch.scores[metric, row]
            finished += ended[row]
        episodes += take_slots(batch, ended, is_open, running, steps_left)
        begin(batch, goals, ended, np.bool_(True))
        for part in range(len(parts)):
            _copy(readings[part], observations[part][t + 1])
    return episodes, finished


@kernel(_nrt=False)
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            out[row, column] = source[row, column]
