"""Weighted rewards, blended with a task's own: r = (1 − s) r_task + s Σ w_i r_i."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from torch import nn

from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.common.environments import Arrays, EnvFactory
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.algorithms.rewards.concept_predictor import CURE, read_predictor
from hogwild.algorithms.rewards.config import (
    CuriosityConfig,
    ReconstructionConfig,
    RewardConfig,
    reward_weights,
)
from hogwild.algorithms.rewards.curiosity import CURIOSITY, Curiosity
from hogwild.algorithms.rewards.reconstruction import Reconstruction
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.networks.distributions import Distribution
from hogwild.specs import Offer
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.explore.coverage import REWARD_TERMS
from hogwild_envs.tasks.explore.environments import exploration_rewards

log = logging.getLogger("hogwild")

RECONSTRUCTION = "reconstruction"


@dataclass(frozen=True, kw_only=True)
class RewardMixture:
    """What --reward asks for, with the predictor loaded."""

    weights: dict[str, float]
    scale: float
    curiosity_optimizer: Optimizer | None = None
    make_reconstruction: Callable[..., Reconstruction] | None = None  # from an environment's task and a seed

    def groups(self) -> dict[str, Group]:
        optimizer = self.curiosity_optimizer
        return {CURIOSITY: Group(module=CURIOSITY, optimizer=optimizer)} if optimizer else {}

    def blend(self, own: np.ndarray, terms: Mapping[str, np.ndarray]) -> np.ndarray:
        return (1 - self.scale) * own + self.scale * sum(w * terms[name] for name, w in self.weights.items())


def build_mixture(context: BuildContext) -> RewardMixture | None:
    """None without --reward."""
    rewards = context.get(RewardConfig)
    if not (weights := reward_weights(rewards.reward)):
        return None
    if Offer.SCENES not in context.offers and (others := [name for name in weights if name != CURIOSITY]):
        raise InputError(f"--reward {others[0]} is for navigation; this task can have only curiosity.")
    if rewards.reward_scale == 1 and Offer.GOAL in context.offers:
        log.warning("--reward-scale is 1, so reaching the goal earns nothing; lower it for a bonus")
    optimizer = make_reconstruction = None
    if CURIOSITY in weights:
        optimizer = Optimizer(kind="adam", lr=context.get(CuriosityConfig).lr)
    if RECONSTRUCTION in weights:
        settings = context.get(ReconstructionConfig)
        if settings.predictor is None:
            raise InputError(f"--reward reconstruction needs a pretrained predictor. {CURE}")
        predictor = read_predictor(settings.predictor)
        make_reconstruction = functools.partial(Reconstruction, predictor=predictor, settings=settings)
    return RewardMixture(
        weights=weights,
        scale=rewards.reward_scale,
        curiosity_optimizer=optimizer,
        make_reconstruction=make_reconstruction,
    )


class RewardMixer:
    """A `Learner` that changes the rewards for another. The rollouts must come from its `recording`."""

    def __init__(
        self,
        mixture: RewardMixture,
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

    def learn(self, rollout: RolloutBuffer) -> Iterator[str]:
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
            reconstruction = make(envs.unwrapped.task, seed=seed)
            envs.unwrapped.observers.append(reconstruction)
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
