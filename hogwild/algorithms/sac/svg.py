"""SAC-SVG(H): SAC, a world model, and an actor that looks H steps ahead through it."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.common.replay.buffer import ReplayBatch
from hogwild.algorithms.sac import algorithm as sac
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.algorithm import SAC, SACLearner
from hogwild.algorithms.sac.config import SVGConfig
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.engine.protocols import Group, WorkerContext

DYNAMICS, OUTCOMES = "dynamics", "outcomes"
DYNAMICS_MAX_NORM = 1.0


def build_model(context: BuildContext) -> SoftActorCritic:
    return sac.build_model(context, world_width=context.get(SVGConfig).width)


class SVG(SAC):
    def groups(self) -> dict[str, Group]:
        optimizer = dataclasses.replace(self.optimizer, lr=self.get(SVGConfig).lr)
        clipped = dataclasses.replace(optimizer, max_norm=DYNAMICS_MAX_NORM)
        return super().groups() | {
            DYNAMICS: Group(module="world.dynamics", optimizer=clipped),
            OUTCOMES: Group(module="world.outcomes", optimizer=optimizer),
        }

    def build_learner(self, model: SoftActorCritic, context: WorkerContext) -> "SVGLearner":
        return SVGLearner(self, model, context)


class SVGLearner(SACLearner):
    """Only the actor learns from imagined steps; the critics learn from real ones, as in SAC."""

    def __init__(self, algorithm: SVG, model: SoftActorCritic, context: WorkerContext) -> None:
        super().__init__(algorithm, model, context)
        assert model.world
        self._svg, self._world = algorithm.get(SVGConfig), model.world

    def update(self) -> Iterator[str]:
        yield from super().update()
        steps = self._svg.horizon - 1
        if not steps:
            return
        for _ in range(self._svg.dynamics_updates):
            batch = self.windows(steps, count=self._svg.batch_size)
            with self.stage("dynamics update"):
                states, actions = self._states(batch), torch.from_numpy(batch.actions)
                terminal = _terminal_steps(batch)
                known = torch.from_numpy(batch.real & ~terminal)  # no observation follows a terminal step
                dynamics_loss = loss.dynamics_loss(states, actions, known, self._world.dynamics)
                dynamics_loss.backward()
            self.log("loss/dynamics", dynamics_loss)
            yield DYNAMICS

        with self.stage("reward update"):
            real = torch.from_numpy(batch.real)
            reward, ending = self._world.outcomes(states[:-1][real], actions[real])
            reward_loss = torch.nn.functional.mse_loss(reward, torch.from_numpy(batch.rewards[batch.real]))
            termination_loss = loss.termination_loss(ending, torch.from_numpy(terminal[batch.real]))
            (reward_loss + termination_loss).backward()
        self.log("loss/reward", reward_loss)
        self.log("loss/termination", termination_loss)
        yield OUTCOMES

    def _actor_loss(self, state: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        return loss.imagined_actor_loss(
            state,
            self.model.actor,
            self.model.critic,
            alpha,
            dynamics=self._world.dynamics,
            outcomes=self._world.outcomes,
            horizon=self._svg.horizon if self.env_steps >= self._svg.model_free_steps else 1,
            gamma=self._settings.gamma,
        )

    def _states(self, batch: ReplayBatch) -> Tensor:
        """[T + 1, B, S]."""
        flat = {name: torch.from_numpy(array).flatten(0, 1) for name, array in batch.observations.items()}
        with torch.no_grad():
            return self.model.state(flat).unflatten(0, (len(batch.real) + 1, -1))


def _terminal_steps(batch: ReplayBatch) -> np.ndarray:
    """[T, B]."""
    return (np.arange(len(batch.real))[:, None] == batch.real.sum(0) - 1) & batch.terminal
