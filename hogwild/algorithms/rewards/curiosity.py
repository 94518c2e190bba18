"""Curiosity (Pathak et al., 2017; Burda et al., 2019): an action is paid for surprising a forward model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.rollout import Rollout
from hogwild.networks.distributions import Distribution

CURIOSITY = "curiosity"  # the reward, the model's submodule and its parameter group


def surprise(model: nn.Module, features: Tensor, actions: Tensor, counted: Tensor) -> Tensor:
    """[T, B]: ‖f(φ_t, a_t) − φ_t+1‖² where `counted`, and else 0. `features` is [T + 1, B, size]."""
    return (model(features[:-1], actions) - features[1:]).square().sum(2) * counted


class Curiosity:
    """A rollout is paid first and fitted afterwards, so that nothing is judged after it was learned."""

    def __init__(self, model: nn.Module, distribution: Distribution, heartbeat: Callable[[], None]) -> None:
        self._model, self._features = model, model.get_submodule("features")
        self._distribution, self._heartbeat = distribution, heartbeat

    @torch.no_grad()
    def pay(self, rollout: Rollout) -> np.ndarray:
        features = []
        for t in range(len(rollout.rewards) + 1):
            features.append(self._features(as_tensors(rollout.observation(t))))
            self._heartbeat()
        # After an episode's last step comes another episode's first observation.
        counted = rollout.valid & ~(rollout.terminated | rollout.truncated)
        actions = self._distribution.encode(torch.from_numpy(rollout.choices))
        self._steps = torch.stack(features), actions, torch.from_numpy(counted)
        return surprise(self._model, *self._steps).numpy()

    def fit(self) -> None:
        """Leave the gradient of the last rollout's mean surprise in the model."""
        surprise(self._model, *self._steps).mean().backward()
