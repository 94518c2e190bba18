"""Small environments and models with known answers, and faults planted in them."""

import itertools
import mmap
import time

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

CACHE_BYTES = 24 * 2**20


class Corridor(gymnasium.Env):
    """Episodes of 4 and 8 steps in turn, with a reward of 0.5 for each step."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self._lengths = itertools.cycle([4, 8])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = next(self._lengths)
        return np.ones(2, np.float32), {}

    def step(self, action):
        self._left -= 1
        return np.full(2, self._left / 8, np.float32), 0.5, self._left == 0, False, {}


class OnlySpaces(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


class Mixed(OnlySpaces):
    """An image, a vector and categories, with names that an exported graph also uses."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (12, 12, 3), np.uint8),
        action=spaces.Discrete(3, start=1),
        body=spaces.Dict(speed=spaces.Box(-5, 5, (2,)), gears=spaces.MultiDiscrete([2, 4])),
    )
    action_space = spaces.MultiDiscrete([3, 2])


class Throttle(OnlySpaces):
    observation_space = spaces.Box(-5, 5, (3,))
    action_space = spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf]))


class Forgetful(nn.Module):
    """A custom model that ignores all its observations but one."""

    state_size = 3

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(2 + self.state_size, 5 + 1 + self.state_size)

    def forward(self, observation, state):
        outputs = self.layer(torch.cat([observation["body/speed"], state], 1))
        return outputs[:, :5], outputs[:, 5], outputs[:, 6:].tanh()


class Branching(Forgetful):
    """Its path depends on a tensor's value, which a trace cannot follow."""

    def forward(self, observation, state):
        logits, value, next_state = super().forward(observation, state)
        return -logits if state.any() else logits, value, next_state


class Habits:
    """A learner with stages of its own around another: harmless habits, and if `faulty`, two faults."""

    def __init__(self, learner, telemetry, faulty):
        self._learner, self._telemetry, self._faulty = learner, telemetry, faulty
        self._table, self._cache, self._leaked = None, [], []
        self._woke = None

    def learn(self, experience):
        stage = self._telemetry.stage
        with stage("warm-up"):
            if self._table is None:
                self._table = _resident(32 * 2**20)
        with stage("replay sampling"):
            batch = _resident(2**20)
            if 2**17 * len(self._cache) < CACHE_BYTES:
                self._cache.append(_resident(2**17))
            self._telemetry.level("replay/bytes", 2**17 * len(self._cache))
        with stage("TD errors"):
            # On a busy machine the other stages are slower, and the slow one must keep ahead of them.
            elsewhere = time.monotonic() - self._woke if self._woke else 0
            time.sleep(np.clip(elsewhere, 0.08, 1) if self._faulty else 0.01)
            self._woke = time.monotonic()
        with stage("target update"):
            del batch
        with stage("n-step buffering"):
            if self._faulty:
                self._leaked.append(_resident(2**19))
        yield from self._learner.learn(experience)


def _resident(size):
    """Memory straight from the system, which goes straight back."""
    block = mmap.mmap(-1, size)
    np.frombuffer(block, np.uint8)[:] = 1
    return block


for _kind in (Corridor, Mixed, Throttle):
    gymnasium.register(f"Planted{_kind.__name__}-v0", entry_point=_kind)
