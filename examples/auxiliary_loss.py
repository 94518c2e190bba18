"""Add a term to A3C's or PPO's loss: from its hidden state and its action, predict how the scan will change.

python examples/auxiliary_loss.py
cd examples; hogwild train --algo ppo --losses auxiliary_loss:ScanChange --scan-change.weight 0.3
"""

import argparse
from dataclasses import dataclass

import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

import hogwild


@dataclass(frozen=True, kw_only=True)
class ScanChangeConfig(hogwild.Section):
    """The loss that predicts the next scan."""

    section = "scan_change"  # so the flags are --scan-change.weight and so on

    weight: float = hogwild.setting(1.0, "The weight of the loss.", ge=0)
    width: int = hogwild.setting(64, "The width of its hidden layer.", ge=1)


class ScanChange(hogwild.Loss):
    """It is logged as loss/scan_change."""

    Config = ScanChangeConfig

    def __init__(self, context: hogwild.LossContext) -> None:
        super().__init__(context)
        self.actions, width = flatdim(context.action_space), self.settings.width
        rays = flatdim(context.observation_space["scan"])
        self.head = nn.Sequential(
            nn.Linear(context.hidden_size + self.actions, width), nn.ReLU(), nn.Linear(width, rays)
        )

    def forward(self, batch: hogwild.LossBatch) -> Tensor:
        change = batch.observations["scan"].sqrt().diff(dim=0)
        action = nn.functional.one_hot(batch.actions[..., 0], self.actions)
        errors = (self.head(torch.cat([batch.hidden, action], 2)) - change).square().mean(2)
        goes_on = batch.valid & ~batch.terminated & ~batch.truncated  # or the next scan is another episode's
        return self.settings.weight * (errors * goes_on).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PointNav with an auxiliary loss.")
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--eval-episodes", type=int)
    parser.add_argument("--run-dir")
    summary = hogwild.train(losses=[ScanChange], scan_change={"weight": 0.5}, **vars(parser.parse_args()))
    print(f"spl {summary['eval']['spl']:.3f}")
