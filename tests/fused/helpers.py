import gymnasium
import numpy as np


class Dials(gymnasium.Env):
    """An action has three parts, and is paid for those that match the signs of the observation."""

    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.MultiDiscrete([3, 2, 14])

    def __init__(self, masked=False):
        self._masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw()

    def step(self, action):
        reward = float((action % 2 == (self._shown > 0)).sum())
        observation, info = self._draw()
        return observation, reward, self.np_random.random() < 0.1, self.np_random.random() < 0.1, info

    def _draw(self):
        self._shown = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        # Now and then, a part has no legal action at all.
        return self._shown, {"action_mask": self.np_random.random(19) < 0.6} if self._masked else {}
