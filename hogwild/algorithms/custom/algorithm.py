"""A user's algorithm as one generator function, which leaves gradients and yields the steps they took."""

import inspect
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import AutogradActor, as_tensors
from hogwild.algorithms.common.context import BaseAlgorithm, BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Environments, StepCount
from hogwild.algorithms.common.on_policy import GROUP
from hogwild.algorithms.common.rollout import RolloutCollector, advantages, next_values
from hogwild.engine.protocols import Group, WorkerContext
from hogwild.imports import import_user_module
from hogwild.specs import Offer
from hogwild_envs.errors import InputError, check_range


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """T steps of B environments; [T, B] unless noted. The next rollout overwrites it."""

    observations: dict[str, Tensor]  # [T + 1, B, ...]
    first_state: Tensor  # [B, state_size]
    actions: Tensor  # [T, B, parts]: indices from 0, or unclipped numbers with ±1 for the bounds
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor  # by a time limit; never where terminated
    valid: Tensor  # false for steps not to learn from
    next_values: Tensor  # of what followed; at a time limit, of the episode's final observation
    # Gradients flow from these four to the model.
    outputs: Tensor  # [T, B, size]
    values: Tensor
    log_probs: Tensor
    entropies: Tensor
    env_steps: int  # T × B, less the steps that only reset an environment

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        """Generalised advantage estimates, without a gradient."""
        steps = self.rewards, self.values, self.next_values, self.terminated, self.truncated, self.valid
        return torch.from_numpy(advantages(*(part.detach().numpy() for part in steps), gamma, gae_lambda))


class Worker:
    """What an algorithm's function is given, besides the worker's own copy of the model."""

    def __init__(self, algorithm: "GeneratorAlgorithm", model: nn.Module, context: WorkerContext) -> None:
        self.index, self.count = context.index, context.count
        self._algorithm, self._model, self._context = algorithm, model, context

    @property
    def progress(self) -> float:
        """The share of the run's steps or minutes that is spent."""
        return self._context.progress()

    def log(self, name: str, value: float | Tensor) -> None:
        """Logged as the mean over the workers and the logging interval."""
        self._context.telemetry.mean(name, float(value.detach() if isinstance(value, Tensor) else value))

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Names a `with` block for --trace. Do not yield inside one."""
        return self._context.telemetry.stage(name)

    def rollouts(self, steps: int) -> Iterator[Rollout]:
        """Play the task without end, by sampling the model's outputs, `steps` steps at a time."""
        check_range("A rollout's steps", steps, 1)
        algorithm, batch = self._algorithm, self._algorithm.envs_per_worker
        if algorithm.envs is None:
            raise InputError("--task none has no environment to play. Choose a --task that has one.")
        distribution = algorithm.distribution
        actor = AutogradActor(self._model, distribution, batch)
        environments = Environments(algorithm.envs, batch, self._context)
        collector = RolloutCollector(environments, actor, distribution, steps, self._context)
        try:
            while True:
                played = collector.collect()
                outputs, values = actor.graph()
                actions = torch.from_numpy(played.choices)
                log_probs, entropies = distribution.score(outputs, actions)
                yield Rollout(
                    observations=as_tensors(played.observations),
                    first_state=torch.from_numpy(actor.first_state()),
                    actions=actions,
                    rewards=torch.from_numpy(played.rewards),
                    terminated=torch.from_numpy(played.terminated),
                    truncated=torch.from_numpy(played.truncated),
                    valid=torch.from_numpy(played.valid),
                    next_values=torch.from_numpy(next_values(played, actor, actor.values())),
                    outputs=outputs,
                    values=values,
                    log_probs=log_probs,
                    entropies=entropies,
                    env_steps=played.env_steps,
                )
        finally:
            collector.close()


class GeneratorAlgorithm(BaseAlgorithm):
    """Only this imports the function, so a checkpoint can be scored without it."""

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        super().__init__(context, make_model)
        module, _, name = context.algo.partition(":")
        function: Any = getattr(import_user_module(module, f"--algo {context.algo}"), name, None)
        if not inspect.isgeneratorfunction(function):
            raise InputError(
                f"--algo {context.algo}: {module} has no generator function called {name!r}, and no such "
                f"AlgorithmSpec. Write `def {name}(model, worker)`, and after each backward pass, yield the "
                "steps that it took."
            )
        self._function = function
        self.envs = context.training_envs() if Offer.ENVIRONMENT in context.offers else None

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(optimizer=self.optimizer)}

    def build_worker(
        self, model: nn.Module, context: WorkerContext
    ) -> tuple["_GeneratorRunner", "_GeneratorRunner"]:
        runner = _GeneratorRunner(self._function(model, Worker(self, model, context)))
        return runner, runner


class _GeneratorRunner:
    """Both the source and the learner: by the time the function yields, its gradient is ready."""

    def __init__(self, gradients: Generator[int, None, None]) -> None:
        self._gradients = gradients

    def collect(self) -> StepCount:
        try:
            steps = next(self._gradients)
        except StopIteration:
            raise InputError(
                "The --algo function returned. Loop without end: --steps or --minutes ends the run."
            ) from None
        if not isinstance(steps, int | np.integer) or steps < 0:
            raise InputError(f"The --algo function yielded {steps!r:.80}; yield the steps that it took.")
        return StepCount(int(steps))

    def learn(self, experience: StepCount) -> Iterator[str]:
        yield GROUP

    def close(self) -> None:
        self._gradients.close()
