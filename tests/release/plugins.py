"""Algorithms and models, as users might write them."""

import gymnasium
import numpy as np
import torch
from torch import nn

SEEN = []


class Level(nn.Module):
    def __init__(self):
        super().__init__()
        self.height = nn.Parameter(torch.zeros(()))


class Wide(nn.Linear):
    pass


class Ticks(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.tick = 0
        return np.float32([0]), {}

    def step(self, action):
        self.tick += 1
        return np.float32([self.tick]), 1.0, False, False, {}


class TickValue(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(2))

    def forward(self, observation, state):
        tick = observation["observation"][:, 0]
        return self.logits.expand(len(tick), 2), 10 * tick, state


gymnasium.register("Ticks-v0", entry_point=Ticks, max_episode_steps=2)


def climb(model, worker):
    while True:
        (-model.height).backward()
        yield 10


def look(model, worker):
    for rollout in worker.rollouts(3):
        SEEN.append(rollout)
        rollout.log_probs.sum().backward()
        yield rollout.env_steps


def stop(model, worker):
    yield 1


def yield_loss(model, worker):
    yield 0.5


def plain(model, worker):
    return 1
