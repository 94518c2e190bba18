"""SAC-SVG(H): SAC, a world model, and an actor that looks H steps ahead through it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.off_policy import Batches
from hogwild.algorithms.common.replay.buffer import Sample
from hogwild.algorithms.sac import algorithm as sac
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.algorithm import SAC, SoftStudent
from hogwild.algorithms.sac.config import SVGConfig
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.engine.protocols import Group, WorkerContext

DYNAMICS, OUTCOMES = "dynamics", "outcomes"
DYNAMICS_MAX_NORM = 1.0


def build_model(context: BuildContext) -> SoftActorCritic:
    return sac.build_model(context, world_width=context.get(SVGConfig).width)


def build(context: BuildContext, make_model: ModelMaker) -> "SVG":
    return SVG.of(context, make_model, world=context.get(SVGConfig))


@dataclass(frozen=True, kw_only=True)
class SVG(SAC):
    world: SVGConfig

    def groups(self) -> dict[str, Group]:
        optimizer = dataclasses.replace(self.optimizer, lr=self.world.lr)
        clipped = dataclasses.replace(optimizer, max_norm=DYNAMICS_MAX_NORM)
        return super().groups() | {
            DYNAMICS: Group(module="world.dynamics", optimizer=clipped),
            OUTCOMES: Group(module="world.outcomes", optimizer=optimizer),
        }

    def build_student(self, model: Any, batches: Batches, context: WorkerContext) -> "ImaginingStudent":
        return ImaginingStudent(self, model, batches, context)


class ImaginingStudent(SoftStudent):
    """The critics still learn from real steps alone."""

    def __init__(
        self, algorithm: SVG, model: SoftActorCritic, batches: Batches, context: WorkerContext
    ) -> None:
        super().__init__(algorithm.settings, model, batches, context)
        assert model.world
        self._own, self._world = algorithm.world, model.world

    def update(self) -> Iterator[str]:
        yield from super().update()
        steps = self._own.horizon - 1
        if not steps:
            return
        for _ in range(self._own.dynamics_updates):
            sample = self._batches.draw(steps, count=self._own.batch_size)
            with self._telemetry.stage("dynamics update"):
                states, actions = self._states(sample), torch.from_numpy(sample.actions)
                terminal = _terminal_steps(sample)
                known = torch.from_numpy(sample.real & ~terminal)  # no observation follows a terminal step
                value = loss.dynamics_loss(states, actions, known, self._world.dynamics)
                value.backward()
            self._telemetry.mean("loss/dynamics", value.item())
            yield DYNAMICS

        with self._telemetry.stage("reward update"):
            real = torch.from_numpy(sample.real)
            reward, ending = self._world.outcomes(states[:-1][real], actions[real])
            errors = torch.nn.functional.mse_loss(reward, torch.from_numpy(sample.rewards[sample.real]))
            surprise = loss.termination_loss(ending, torch.from_numpy(terminal[sample.real]))
            (errors + surprise).backward()
        self._telemetry.mean("loss/reward", errors.item())
        self._telemetry.mean("loss/termination", surprise.item())
        yield OUTCOMES

    def _actor_loss(self, state: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        return loss.imagined_actor_loss(
            state,
            self._model.actor,
            self._model.critic,
            alpha,
            dynamics=self._world.dynamics,
            outcomes=self._world.outcomes,
            horizon=self._own.horizon if self._context.env_steps() >= self._own.model_free_steps else 1,
            gamma=self._settings.gamma,
        )

    def _states(self, sample: Sample) -> Tensor:
        """[T + 1, B, S]."""
        flat = {name: torch.from_numpy(array).flatten(0, 1) for name, array in sample.observations.items()}
        with torch.no_grad():
            return self._model.state(flat).unflatten(0, (len(sample.real) + 1, -1))


def _terminal_steps(sample: Sample) -> np.ndarray:
    """[T, B]."""
    return (np.arange(len(sample.real))[:, None] == sample.real.sum(0) - 1) & sample.terminal
