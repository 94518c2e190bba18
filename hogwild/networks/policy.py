"""An actor-critic model as a `Policy`."""

import numpy as np
import torch
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.networks.actor_critic import state_size
from hogwild.networks.distributions import Distribution


class ModelPolicy:
    def __init__(self, model: nn.Module, distribution: Distribution, *, greedy: bool) -> None:
        self.model, self.distribution = model.eval(), distribution
        self.noise_size = distribution.noise_size
        self._greedy = greedy

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, state_size(self.model)), np.float32)

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad():
            tensors = {name: torch.from_numpy(array) for name, array in observation.items()}
            outputs, _, next_state = self.model(tensors, torch.from_numpy(state))
        choices = self.distribution.choose(outputs.numpy(), None if self._greedy else noise)
        return self.distribution.to_action(choices), next_state.numpy()
