"""A new algorithm with settings of its own, the shared replay and a target network: a plain DQN.

python examples/own_off_policy.py
cd examples; hogwild train --algo own_off_policy:SPEC --task CartPole-v1 --mine.gamma 0.9
"""

import argparse
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

import hogwild


@dataclass(frozen=True, kw_only=True)
class MyConfig(hogwild.Section):
    """A plain DQN."""

    section = "mine"  # so the flags are --mine.gamma and so on, and the TOML table is [mine]

    gamma: float = hogwild.setting(0.99, "The discount.", ge=0, le=1)
    epsilon: float = hogwild.setting(0.1, "The share of random actions.", ge=0, le=1, resumable=True)
    target_period: int = hogwild.setting(25, "Updates between copies to the target network.", ge=1)


class QModel(nn.Module):
    """All that a checkpoint holds. Scoring, videos and export call it as they would any --model."""

    def __init__(self, context: hogwild.BuildContext) -> None:
        super().__init__()
        features = context.features()  # the task's own first layer, from observations to a vector
        self.online, size = nn.Sequential(features), features.size
        for width in context.network.widths:
            self.online.extend([nn.Linear(size, width), nn.LayerNorm(width), nn.ReLU()])
            size = width
        self.online.append(nn.Linear(size, flatdim(context.spaces.action)))
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def forward(self, observation: dict[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q = self.online(observation)
        return 30 * q, q.amax(1), state  # sharp logits, the value, and no memory


class QLearner(hogwild.OffPolicyLearner):
    """Each worker has one, with its own copy of the model."""

    def act(self, observation: dict[str, Tensor]) -> np.ndarray:
        q = self.model.online(observation).numpy()
        explores = self.random.random(len(q)) < self.algorithm.get(MyConfig).epsilon
        return np.where(explores, self.random.integers(q.shape[1], size=len(q)), q.argmax(1))

    def update(self) -> Iterator[str]:
        batch = self.transitions(self.algorithm.get(MyConfig).gamma)
        with torch.no_grad():
            targets = batch.returns + batch.discounts * self.model.target(batch.next_observations).amax(1)
        errors = targets - self.model.online(batch.observations).gather(1, batch.actions).squeeze(1)
        self.set_priorities(batch, errors)
        loss = (batch.weights * errors**2).mean()
        loss.backward()
        self.log("loss/total", loss)
        yield "q"  # the engine steps this group's optimizer, and copies to its target when that is due


class PlainDQN(hogwild.OffPolicyAlgorithm):
    def groups(self) -> dict[str, hogwild.Group]:
        target = hogwild.Target(module="target", every=self.get(MyConfig).target_period)
        return {"q": hogwild.Group(module="online", optimizer=self.optimizer, target=target)}

    def build_learner(self, model: QModel, context: Any) -> QLearner:
        return QLearner(self, model, context)


SPEC = hogwild.AlgorithmSpec(
    build_model=QModel,
    build=PlainDQN,
    sections=(MyConfig, hogwild.ReplayConfig),
    needs=(hogwild.Offer.ENVIRONMENT, hogwild.Offer.FEATURES, hogwild.Offer.DISCRETE_ACTIONS),
    presets=(hogwild.preset(model="mlp", steps=50_000, lr=2e-3, envs_per_worker=8),),
    models=("mlp",),  # it has a network of its own, so any other --model is refused
    acts_on_values=True,
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train CartPole with a plain DQN.")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--run-dir")
    summary = hogwild.train(task="CartPole-v1", algo="own_off_policy:SPEC", **vars(parser.parse_args()))
    print(f"return {summary['eval']['return']:.0f}")
