"""Weighted rewards, blended with a task's own: r = (1 − s) r_task + s Σ w_i r_i."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from torch import nn

from hogwild.algorithms.common.environments import Arrays, EnvFactory
from hogwild.algorithms.common.rollout import Rollout
from hogwild.algorithms.rewards.curiosity import CURIOSITY, Curiosity
from hogwild.algorithms.rewards.reconstruction import Reconstruction
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.networks.distributions import Distribution
from hogwild_envs.tasks.explore.coverage import REWARD_TERMS
from hogwild_envs.tasks.explore.environments import exploration_rewards

RECONSTRUCTION = "reconstruction"


@dataclass(frozen=True, kw_only=True)
class Mixture:
    weights: dict[str, float]
    scale: float
    curiosity_optimizer: Optimizer | None = None
    make_reconstruction: Callable[..., Reconstruction] | None = None  # from an environment's task and a seed

    def groups(self) -> dict[str, Group]:
        optimizer = self.curiosity_optimizer
        return {CURIOSITY: Group(module=CURIOSITY, optimizer=optimizer)} if optimizer else {}

    def blend(self, own: np.ndarray, terms: Mapping[str, np.ndarray]) -> np.ndarray:
        return (1 - self.scale) * own + self.scale * sum(w * terms[name] for name, w in self.weights.items())


class Mixer:
    """A `Learner` that changes the rewards for another. The rollouts must come from its `recording`."""

    def __init__(
        self,
        mixture: Mixture,
        learner: Learner,
        model: nn.Module,
        distribution: Distribution,
        context: WorkerContext,
    ) -> None:
        self._mixture, self._learner, self._telemetry = mixture, learner, context.telemetry
        self._steps: dict[str, list[np.ndarray]] = {name: [] for name in mixture.weights if name != CURIOSITY}
        self._curiosity = None
        if CURIOSITY in mixture.weights:
            self._curiosity = Curiosity(model.get_submodule(CURIOSITY), distribution, context.heartbeat)

    def recording(self, factory: EnvFactory) -> EnvFactory:
        make = functools.partial(self._make_envs, factory)
        return dataclasses.replace(factory, make=make) if self._steps else factory

    def learn(self, rollout: Rollout) -> Iterator[str]:
        with self._telemetry.stage("rewards"):
            terms = {name: np.stack(steps) for name, steps in self._steps.items()}
            for steps in self._steps.values():
                steps.clear()
            if self._curiosity:
                terms[CURIOSITY] = self._curiosity.rewards(rollout)
            blended = self._mixture.blend(rollout.rewards, terms).astype(np.float32)
            for name, rewards in {**terms, "task": rollout.rewards, "total": blended}.items():
                self._telemetry.mean(f"reward/{name}", float(rewards.mean()))
        yield from self._learner.learn(dataclasses.replace(rollout, rewards=blended))
        if self._curiosity:
            with self._telemetry.stage("rewards"):
                self._curiosity.fit()
            yield CURIOSITY

    def _make_envs(self, factory: EnvFactory, count: int, context: WorkerContext) -> VectorEnv:
        envs: Any = factory.make(count, context)
        terms = {}
        if make := self._mixture.make_reconstruction:
            seed = int(context.seeds.generate_state(2)[1])  # spawning one would change the episodes
            reconstruction = make(envs.task, seed=seed)
            envs.observers.append(reconstruction)
            terms[RECONSTRUCTION] = reconstruction.rewards
        if any(name in self._steps for name in REWARD_TERMS):
            terms |= exploration_rewards(envs)
        return _TermRecorder(envs, terms, self._steps)


class _TermRecorder(VectorWrapper):
    """After each step, appends a copy of each of `terms`, which the step has overwritten, to `steps`."""

    def __init__(self, envs: Any, terms: Arrays, steps: dict[str, list[np.ndarray]]) -> None:
        super().__init__(envs)
        self._terms, self._steps = terms, steps

    def step(self, actions: Any) -> Any:
        outcome = self.env.step(actions)
        for name, steps in self._steps.items():
            steps.append(self._terms[name].astype(np.float32))
        return outcome
