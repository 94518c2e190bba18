"""Rollouts of PointNav and of robots, with the network and the simulator in one compiled loop.

`RolloutCollector`'s own loop is its slow twin. That plays the steps at which a time limit or a change of
scene may fall, and every step of a rollout whose stages are timed.
"""

from typing import Any

import numpy as np

from hogwild.algorithms.common.actors import Actor, FusedActor, sample
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.episode_log import EpisodeLog
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.fused.network import FusedNetwork, carry, forward
from hogwild.networks.clearance import write_clearance
from hogwild.networks.navigation_features import NavigationFeatures, write_encoded
from hogwild_envs.jit import kernel
from hogwild_envs.sim.body import DiscreteBody
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.steps import take_slots
from hogwild_envs.tasks.pointnav import PointNavRules, PointNavVectorEnv
from hogwild_envs.tasks.robot.environments import RobotVectorEnv


def fused_rollout_for(
    environments: Environments, actor: Actor, rollout: RolloutBuffer
) -> "FusedRollout | None":
    """None unless the fused network plays the plain task, with discrete actions and no camera."""
    envs = environments.batch
    if not (isinstance(actor, FusedActor) and type(envs) in (PointNavVectorEnv, RobotVectorEnv)):
        return None
    assert isinstance(envs, NavigationVectorEnv)
    if envs.observers or envs.task.camera or not isinstance(envs.task.body, DiscreteBody):
        return None
    if isinstance(envs.task, PointNavRules) and (envs.task.own_map or envs.task.sketcher):
        return None
    features = actor.network.fixed_features
    if not isinstance(features, NavigationFeatures):
        return None
    return FusedRollout(envs, environments.episodes, actor.network, features, rollout)


class FusedRollout:
    def __init__(
        self,
        envs: NavigationVectorEnv,
        episodes: EpisodeLog,
        network: FusedNetwork,
        features: NavigationFeatures,
        rollout: RolloutBuffer,
    ) -> None:
        assert isinstance(envs.task, PointNavRules)
        self._envs, self._task, self._episodes = envs, envs.task, episodes
        self._network, self._rollout = network, rollout
        readings = tuple(envs.task.observation[name] for name in features.starts)
        observations = tuple(rollout.observations[name] for name in features.starts)
        self._seen = (readings, observations, *features.layout(), *features.clearance_layout())
        scores = np.zeros((len(envs.task.metrics), rollout.rewards.size))
        self._record = (rollout.choices, rollout.rewards, rollout.terminated, scores)
        self._scores = dict(zip(envs.task.metrics, scores, strict=True))

    def __call__(self, first: int, ended: np.ndarray, noise: np.ndarray) -> int:
        """Play on from step `first` for as long as it can, and return the step that it has reached."""
        task, window = self._task, self._envs.window
        end = min(len(noise), first + self._envs.uneventful_steps())
        if end > first:
            world = (task.batch, task.robot, task.kernels, window.open, window.running, window.steps_left)
            began, finished = _play(
                first, end, ended, noise, *world, *self._seen, *self._network.buffers, *self._record
            )
            self._rollout.truncated[first:end], self._rollout.valid[first:end] = False, True
            self._envs.count_steps(end - first, began)
            self._episodes.add_scores(self._scores, slice(finished))
        return end


@kernel
def _play(
    first: int,
    end: int,
    ended: np.ndarray,
    noise: np.ndarray,
    batch: Any,
    robot: Any,
    rules: Any,
    is_open: np.ndarray,
    running: np.ndarray,
    steps_left: np.ndarray,
    readings: tuple[np.ndarray, ...],
    observations: tuple[np.ndarray, ...],
    kinds: np.ndarray,
    parameters: np.ndarray,
    starts: np.ndarray,
    clearance: tuple[Any, ...],
    clearance_part: int,
    clearance_start: int,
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
        for part in range(len(kinds)):
            write_encoded(kinds[part], parameters[part], readings[part], starts[part], inputs[0][t])
        write_clearance(clearance, readings[clearance_part], clearance_start, inputs[0][t])
        forward(sizes, weights, inputs, gates, outputs, scratch, pairs, t, rows)
        sample(outputs, t, batch.action_count, noise[t], choices[t])
        for row in range(rows):
            batch.actions[row] = choices[t, row, 0]
        rules.step(batch, robot, rules.state)
        for row in range(rows):
            rewards[t, row] = batch.rewards[row]
            terminated[t, row] = ended[row] = batch.terminated[row]
            for metric in range(len(scores) * ended[row]):
                scores[metric, finished] = batch.scores[metric, row]
            finished += ended[row]
        episodes += take_slots(batch, ended, is_open, running, steps_left)
        rules.begin(batch, robot, rules.state, ended, np.bool_(True))
        for part in range(len(kinds)):
            _copy(readings[part], observations[part][t + 1])
    return episodes, finished


@kernel(_nrt=False)
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            out[row, column] = source[row, column]
