"""The built-in actor-critic models, and the policy that acts with any such model.

Any `nn.Module` can take their place. It is called as `model(observation, state)` with a dict of
[B, ...] tensors and a [B, state_size] state (zeros at the start of an episode), and returns the
action distribution's [B, size] outputs, [B] values and the next state.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.engine.protocols import Observation
from hogwild.networks.distributions import Distribution, Gaussian
from hogwild.networks.features import Features

# Returns may be near 1 or 100. A critic that has to grow all its weights to reach them lags, and misleads
# the actor, so its output has a learned scale that moves this many times faster than a weight.
SCALE_PACE = 20.0

Step = tuple[Tensor, Tensor, Tensor]


@runtime_checkable
class HasMemory(Protocol):
    """A user's model is a plain `nn.Module`, which declares this only if it has a state."""

    state_size: int


def state_size(model: nn.Module) -> int:
    return int(model.state_size) if isinstance(model, HasMemory) else 0


def hidden_size(model: nn.Module) -> int:
    """The width of what the policy's head reads; for a user's model, of its state."""
    is_built_in = type(model) in (RecurrentActorCritic, FeedForwardActorCritic)
    return model.get_parameter("heads.policy.weight").shape[1] if is_built_in else state_size(model)


def _layers(inputs: int, widths: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in zip([inputs, *widths], widths, strict=False):
        layers += [_linear(before, after, gain=2**0.5), activation()]
    return nn.Sequential(*layers)


def _linear(inputs: int, outputs: int, *, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / max(inputs, outputs) ** 0.5)
    nn.init.zeros_(layer.bias)
    return layer


class _Heads(nn.Module):
    """A Gaussian's deviations are learned, but do not depend on the observation."""

    def __init__(self, inputs: int, distribution: Distribution) -> None:
        super().__init__()
        deviations = distribution.noise_size if isinstance(distribution, Gaussian) else 0
        self.policy = _linear(inputs, distribution.size - deviations, gain=0.01)
        self.value = _linear(inputs, 1, gain=1.0)
        self.log_std = nn.Parameter(torch.full((deviations,), -0.5)) if deviations else None

    def policy_parts(self) -> list[tuple[Tensor | None, Tensor]]:
        """The distribution's outputs as weights and biases. The deviations are a bias alone."""
        return [
            (self.policy.weight, self.policy.bias),
            *([] if self.log_std is None else [(None, self.log_std)]),
        ]

    def forward(self, for_policy: Tensor, for_value: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.policy(for_policy)
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand_as(outputs)], 1)
        return outputs, self.value(for_value).squeeze(1)


class RecurrentActorCritic(nn.Module):
    """Features, ReLU layers, a GRU or an LSTM, and linear heads."""

    def __init__(
        self,
        features: Features,
        distribution: Distribution,
        *,
        widths: Sequence[int],
        memory: int,
        lstm: bool = False,
    ) -> None:
        super().__init__()
        self.features = features
        self.encoder = _layers(features.size, widths, nn.ReLU)
        self.core = (nn.LSTMCell if lstm else nn.GRUCell)(widths[-1], memory)
        self.heads = _Heads(memory, distribution)
        self.state_size = 2 * memory if lstm else memory

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        encoded = self.encoder(self.features(observation))
        if isinstance(self.core, nn.LSTMCell):
            hidden, cell = self.core(encoded, state.chunk(2, 1))
            state = torch.cat([hidden, cell], 1)
        else:
            hidden = state = self.core(encoded, state)
        outputs, value = self.heads(hidden, hidden)
        return outputs, value, state


class FeedForwardActorCritic(nn.Module):
    """No memory. The critic has layers of its own, so that large returns do not drown the actor."""

    def __init__(self, features: Features, distribution: Distribution, *, widths: Sequence[int]) -> None:
        super().__init__()
        self.features = features
        self.actor = _layers(features.size, widths, nn.Tanh)
        self.critic = _layers(features.size, widths, nn.Tanh)
        self.heads = _Heads(widths[-1], distribution)
        self.log_value_scale = nn.Parameter(torch.zeros(()))

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        outputs, value, _ = self.with_hidden(observation)
        return outputs, value, state

    def with_hidden(self, observation: Mapping[str, Tensor]) -> Step:
        """The outputs, the values and the actor's last layer."""
        features = self.features(observation)
        hidden = self.actor(features)
        outputs, value = self.heads(hidden, self.critic(features))
        return outputs, (SCALE_PACE * self.log_value_scale.to(value.device)).exp() * value, hidden


class ModelPolicy:
    """An actor-critic model as the engine's `Policy`."""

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
