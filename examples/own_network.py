"""Train a network of your own on PointNav: a convolution along the row of depths, and a GRU.

From the command line: cd examples; hogwild train --model own_network:ScanNet
"""

import argparse

import torch
from gymnasium.spaces import Dict, Discrete
from torch import Tensor, nn

import hogwild


class ScanNet(nn.Module):
    state_size = 64  # leave it out for a model with no memory

    def __init__(self, observation_space: Dict, action_space: Discrete) -> None:
        super().__init__()
        (rays,), actions = observation_space["scan"].shape or (), int(action_space.n)
        self.eye = nn.Sequential(nn.Conv1d(1, 8, 4, stride=4), nn.ReLU(), nn.Flatten())
        self.core = nn.GRUCell(8 * (rays // 4) + 3 + actions, self.state_size)
        self.head = nn.Linear(self.state_size, actions + 1)
        with torch.no_grad():
            self.head.bias[0] = -3  # action 0 ends the episode, so begin by taking it rarely

    def forward(self, observation: dict[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distance, bearing = observation["goal"].split(1, 1)
        seen = self.eye(observation["scan"].sqrt()[:, None])
        inputs = [seen, (distance + 0.05).log(), bearing.sin(), bearing.cos(), observation["previous_action"]]
        state = self.core(torch.cat(inputs, 1), state)
        outputs = self.head(state)
        return outputs[:, :-1], outputs[:, -1], state  # logits, values, next state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--eval-episodes", type=int)
    parser.add_argument("--run-dir")
    summary = hogwild.train(model="__main__:ScanNet", **vars(parser.parse_args()))
    print(f"soft_spl {summary['eval']['soft_spl']:.3f}")
