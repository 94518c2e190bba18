"""Tiny tasks whose best returns are known, and a model of a user's own."""

import copy

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


class Quiz(gymnasium.Env):
    """Shows one of two cues, and pays for the matching answer."""

    def __init__(self, observation_space, cues, action_space, answers):
        self.observation_space, self.cues = observation_space, cues
        self.action_space, self.answers = action_space, answers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cues[self.cue], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        miss = float(np.abs(np.asarray(action, float) - self.answers[self.cue]).max())
        return copy.deepcopy(self.cues[self.cue]), 1 - min(miss, 4), True, False, {}


class Recall(gymnasium.Env):
    """Shows the cue on the first step only, and asks for it on the fourth."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.t += 1
        return np.float32([0]), float(self.t == 4 and action == self.cue), self.t == 4, False, {}


class Patience(gymnasium.Env):
    """Repeat the cue three times for 4, or else stop with 1: the start is worth 3.24 at a discount of 0.9."""

    observation_space, action_space = spaces.Box(-1, 2, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._tick = int(self.np_random.integers(2)), 0
        return self._seen(), {}

    def step(self, action):
        self._tick += 1
        reward = 1.0 if action != self._cue else 4.0 * (self._tick == 3)
        return self._seen(), reward, reward > 0, False, {}

    def _seen(self):
        return np.float32([2 * self._cue - 1, self._tick - 1])


class OwnModel(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.norm = nn.BatchNorm1d(observation_space["observation"].shape[0])
        self.head = nn.Linear(self.norm.num_features, action_space.n + 1)

    def forward(self, observation, state):
        outputs = self.head(self.norm(observation["observation"]))
        return outputs[:, :-1], outputs[:, -1], state


class WrongShape(OwnModel):
    def forward(self, observation, state):
        return torch.zeros(2, 2), torch.zeros(2, 1), state


def picture(side, shape=(20, 20, 3)):
    image = np.zeros(shape, np.uint8)
    image[:, 10 * side : 10 * side + 10] = 255
    return image


VECTOR = spaces.Box(-1, 1, (2,), np.float64), [np.array([1.0, 0]), np.array([0, 1.0])]
TWO = spaces.Discrete(2), [0, 1]
QUIZZES = {
    "Vector": (*VECTOR, spaces.Discrete(3, start=5), [7, 5]),
    "Continuous": (*VECTOR, spaces.Box(2, 6, (2,)), [[3, 5], [5, 4]]),
    "Several": (*VECTOR, spaces.MultiDiscrete([2, 3], start=[1, 0]), [[1, 2], [2, 1]]),
    "Switches": (spaces.Discrete(2, start=3), [3, 4], spaces.MultiBinary(2), [[0, 1], [1, 0]]),
    "Image": (spaces.Box(0, 255, (20, 20, 3), np.uint8), [picture(0), picture(1)], *TWO),
    "Nested": (
        spaces.Dict(
            {
                "camera.left": spaces.Box(0, 255, (12, 20), np.uint8),
                "body": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, ())]),
            }
        ),
        [{"camera.left": picture(0, (12, 20)), "body": (cue, np.array(0.5, np.float32))} for cue in (0, 1)],
        *TWO,
    ),
    "Text": (spaces.Text(5), ["a", "b"], *TWO),
}
for name, arguments in QUIZZES.items():
    gymnasium.register(f"{name}Quiz-v0", lambda arguments=arguments: Quiz(*arguments))
gymnasium.register("Recall-v0", Recall)
gymnasium.register("Patience-v0", Patience)
