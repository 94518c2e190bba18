"""On-policy experience: collecting a few steps of each of a worker's environments, and their advantages."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hogwild.algorithms.common.actors import Actor
from hogwild.algorithms.common.environments import Arrays, Environments
from hogwild.engine.protocols import WorkerContext
from hogwild.networks.distributions import Distribution
from hogwild_envs.jit import kernel


@dataclass
class RolloutBuffer:
    """T steps of B environments. The next collection overwrites its arrays."""

    observations: Arrays  # [T + 1, B, ...]
    choices: np.ndarray  # [T, B, parts]: actions as sampled, before `Distribution.to_action`
    rewards: np.ndarray  # [T, B]
    terminated: np.ndarray  # [T, B]
    truncated: np.ndarray  # [T, B], never where terminated
    valid: np.ndarray  # [T, B], false for steps not to learn from
    final_observations: dict[int, Arrays] = field(default_factory=dict)  # by step, of its truncated rows
    reset_steps: int = 0  # that only reset their environment

    @property
    def env_steps(self) -> int:
        return self.rewards.size - self.reset_steps

    def observation(self, t: int) -> Arrays:
        return {name: array[t] for name, array in self.observations.items()}


class FusedSteps(Protocol):
    """Acts and simulates in one compiled loop. `EnvFactory.fused_rollout_for` makes it."""

    def __call__(self, ended: np.ndarray, noise: np.ndarray) -> None:
        """Fill the rollout, and update `ended`."""
        ...


class RolloutCollector:
    """The `Source` of rollouts."""

    def __init__(
        self,
        environments: Environments,
        actor: Actor,
        distribution: Distribution,
        steps: int,
        context: WorkerContext,
    ) -> None:
        self._environments, self._actor, self._distribution = environments, actor, distribution
        self._telemetry = context.telemetry
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        with self._telemetry.stage("simulation"):
            first = environments.reset()
        shape = (steps, environments.count)
        self._noise_shape = (*shape, distribution.noise_size)
        self._ended = np.zeros(environments.count, bool)  # whose last step ended an episode
        self._rollout = RolloutBuffer(
            observations={name: np.stack([array] * (steps + 1)) for name, array in first.items()},
            choices=np.zeros(self._noise_shape, distribution.choice_type),
            rewards=np.zeros(shape, np.float32),
            terminated=np.zeros(shape, bool),
            truncated=np.zeros(shape, bool),
            valid=np.ones(shape, bool),
        )
        self._observations = [self._rollout.observation(t) for t in range(steps + 1)]
        make = environments.fused_rollout_for
        self._fused_steps: FusedSteps | None = make(environments, actor, self._rollout) if make else None

    def collect(self) -> RolloutBuffer:
        rollout, staged = self._rollout, self._telemetry.staged
        act, simulate = staged("acting", self._actor.act), staged("simulation", self._simulate)
        rollout.final_observations.clear()
        for array in rollout.observations.values():
            array[0] = array[-1]  # go on from where the last rollout ended
        with self._telemetry.stage("acting"):
            self._actor.begin()
        noise = self._random.random(self._noise_shape)  # for sampling the actions
        if self._fused_steps and not self._telemetry.timing:  # they cannot time their stages
            self._fused_steps(self._ended, noise)
        else:
            for t in range(len(noise)):
                simulate(t, act(t, self._observations[t], self._ended, noise[t]))
        rollout.reset_steps = self._environments.take_reset_steps()
        self._environments.episodes.add_steps(rollout.rewards, rollout.terminated, rollout.truncated)
        if self._environments.clip_rewards:  # only now, so that the logged returns are raw
            rollout.rewards.clip(-1, 1, out=rollout.rewards)
        return rollout

    def _simulate(self, t: int, choices: np.ndarray) -> None:
        """Step the environments, and store the result as step `t`."""
        rollout = self._rollout
        step = self._environments.step(self._distribution.to_action(choices))
        for name, array in self._observations[t + 1].items():
            array[...] = step.observation[name]
        rollout.choices[t], rollout.rewards[t], rollout.valid[t] = choices, step.reward, step.valid
        rollout.terminated[t], rollout.truncated[t] = step.terminated, step.truncated
        self._ended = step.terminated | step.truncated
        if step.final_observation:
            rollout.final_observations[t] = step.final_observation

    def close(self) -> None:
        self._environments.close()


def next_values(rollout: RolloutBuffer, actor: Actor, values: np.ndarray) -> np.ndarray:
    """[T, B]: the value of what followed each step; at a time limit, of the episode's final observation."""
    steps, batch = values.shape
    following = np.empty_like(values)
    following[:-1] = values[1:]
    following[-1] = actor.values_after(
        np.full(batch, steps - 1), np.arange(batch), rollout.observation(steps)
    )
    if finals := list(rollout.final_observations.values()):
        t, rows = rollout.truncated.nonzero()
        joined = {name: np.concatenate([final[name] for final in finals]) for name in finals[0]}
        for start in range(0, len(t), batch):
            part = slice(start, start + batch)
            observation = {name: array[part] for name, array in joined.items()}
            following[t[part], rows[part]] = actor.values_after(t[part], rows[part], observation)
    return following


@kernel
def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al., 2016). Every array is [T, B].

    Only termination drops the future; at a time limit, `next_values` is the final observation's.
    Invalid steps get zero, so the step before one is bootstrapped. With `gae_lambda` 1, adding
    `values` gives the n-step returns.
    """
    steps, batch = rewards.shape
    result = np.zeros((steps + 1, batch), np.float32)
    for t in range(steps - 1, -1, -1):
        for row in range(batch):
            if valid[t, row]:
                future = 0.0
                if not terminated[t, row]:
                    future = next_values[t, row]
                    if not truncated[t, row]:
                        future += gae_lambda * result[t + 1, row]
                result[t, row] = rewards[t, row] + gamma * future - values[t, row]
    return result[:steps]


def explained_variance(errors: np.ndarray, targets: np.ndarray) -> float:
    """1 for values that predict their targets, and 0 for a constant; NaN if the targets do not vary."""
    spread = _variance(targets)
    return 1 - _variance(errors) / spread if spread > 0 else np.nan


def _variance(values: np.ndarray) -> float:
    """Measuring from the first value keeps a large mean from swamping it."""
    offsets = values.ravel().astype(np.float64) - values.flat[0]
    return float(offsets @ offsets / len(offsets) - (offsets.sum() / len(offsets)) ** 2)
