"""The networks of SAC, and SVG's world model.

All but the encoders work on a *state*: one vector for each observation.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.engine.protocols import ModelWithPolicy, Observation
from hogwild.engine.statistics import Moments
from hogwild.networks.actor_critic import Step
from hogwild.networks.blocks import MLP, GRUCell, frozen_copy
from hogwild.networks.distributions import LOG_STD_RANGE, Gaussian, standard_normal
from hogwild.networks.features import Features, FixedFeatures
from hogwild.networks.normalisation import NormalisedFeatures

DEVIATION_RANGE = (0.1, 10.0)
IMAGE_STATE = 64  # the size of a state that is learned from images
GRU_LAYERS = 2


class FeatureNormaliser(Moments):
    """For features that are not normalised yet, such as a navigator's. It learns only if it `adapts`."""

    def __init__(self, features: FixedFeatures, *, adapts: bool) -> None:
        super().__init__(features.size)
        self.features, self.size, self._adapts = features, features.size, adapts

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return (self.features(observation) - self.mean) / self.variance.sqrt().clamp(*DEVIATION_RANGE)

    def samples(self, observation: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
        if self._adapts:
            seen = np.empty((len(next(iter(observation.values()))), self.size), np.float32)
            self.features.write(observation, seen)
            yield seen[..., None]


class SquashedGaussianActor(nn.Module):
    """A Gaussian, squashed into ±1 by tanh."""

    def __init__(self, state: int, actions: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = MLP(state, widths, 2 * actions)

    def gaussian(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Its mean and log deviation."""
        mean, raw = self.layers(state).chunk(2, 1)
        low, high = LOG_STD_RANGE
        return mean, (low + high) / 2 + (high - low) / 2 * raw.tanh()

    def forward(self, state: Tensor, normal: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[B, actions] from the standard `normal` numbers or new ones, and their [B] log densities."""
        mean, log_std = self.gaussian(state)
        normal = torch.randn_like(mean) if normal is None else normal
        drawn = mean.addcmul(log_std.exp(), normal)
        # log(1 - tanh²), in a form that holds for large draws.
        log_slope = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))
        log_density = (-0.5 * (normal.square() + math.log(math.tau)) - log_std - log_slope).sum(1)
        return drawn.tanh(), log_density


class TwinCritic(nn.Module):
    """It holds the `encoder` of images, if there are any, because its loss alone trains that."""

    def __init__(self, state: int, actions: int, widths: Sequence[int], encoder: nn.Module | None) -> None:
        super().__init__()
        self.encoder = encoder
        self.twins = nn.ModuleList(MLP(state + actions, widths, 1, norm=True) for _ in range(2))

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """[B, 2]."""
        both = torch.cat([state, action], 1)
        return torch.cat([twin(both) for twin in self.twins], 1)


class Temperature(nn.Module):
    def __init__(self, first: float) -> None:
        super().__init__()
        self.logarithm = nn.Parameter(torch.tensor([math.log(first)]))

    def forward(self) -> Tensor:
        return self.logarithm.exp()


class RecurrentDynamics(nn.Module):
    """An encoder, GRUs and a linear decoder of the change in state."""

    def __init__(self, state: int, actions: int, width: int) -> None:
        super().__init__()
        self.encoder = MLP(state + actions, (width,), width)
        self.cells = nn.ModuleList(GRUCell(width, width) for _ in range(GRU_LAYERS))
        self.decoder = nn.Linear(width, state)

    def forward(
        self, state: Tensor, action: Tensor, memory: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The next state and memory. A sequence begins with no memory, which stands for zeros."""
        hidden, after = self.encoder(torch.cat([state, action], 1)), []
        for layer, cell in enumerate(self.cells):
            hidden = cell(hidden, memory[layer]) if memory else cell(hidden)
            after.append(hidden)
        return state + self.decoder(hidden), after


class RewardAndTermination(nn.Module):
    def __init__(self, state: int, actions: int, width: int) -> None:
        super().__init__()
        self.reward = MLP(state + actions, (width, width), 1)
        self.termination = MLP(state + actions, (width, width), 1)

    def forward(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Both [B]: the reward, and the logit of the episode's terminating."""
        both = torch.cat([state, action], 1)
        return self.reward(both).squeeze(1), self.termination(both).squeeze(1)


class WorldModel(nn.Module):
    def __init__(self, state: int, actions: int, width: int) -> None:
        super().__init__()
        self.dynamics = RecurrentDynamics(state, actions, width)
        self.outcomes = RewardAndTermination(state, actions, width)


class SoftActorCritic(ModelWithPolicy):
    """With a `world_width`, it also has SVG's world model."""

    def __init__(
        self,
        features: Features,
        distribution: Gaussian,
        *,
        widths: Sequence[int],
        temperature: float,
        normalise: bool = True,
        world_width: int | None = None,
    ) -> None:
        super().__init__()
        self.distribution, actions = distribution, distribution.noise_size
        self.normaliser: nn.Module | None = None  # gives the state, unless that is learned from images
        size, encoder = features.size, None
        if isinstance(features, FixedFeatures):
            is_done = isinstance(features, NormalisedFeatures)
            self.normaliser = features if is_done else FeatureNormaliser(features, adapts=normalise)
        else:
            size = IMAGE_STATE
            encoder = nn.Sequential(features, nn.Linear(features.size, size), nn.LayerNorm(size), nn.Tanh())
        self.actor = SquashedGaussianActor(size, actions, widths)
        self.critic = TwinCritic(size, actions, widths, encoder)
        self.target = frozen_copy(self.critic)
        self.temperature = Temperature(temperature)
        self.world = WorldModel(size, actions, world_width) if world_width else None

    def state(self, observation: Mapping[str, Tensor], *, target: bool = False) -> Tensor:
        encoder = self.normaliser or (self.target if target else self.critic).encoder
        assert encoder
        return encoder(observation)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        """For export: the likeliest action, and the log deviation around it to first order."""
        seen = self.state(observation)
        mean, log_std = self.actor.gaussian(seen)
        action = mean.tanh()
        outputs = torch.cat([action, log_std + (1 + 1e-6 - action.square()).log()], 1)
        return outputs, torch.amin(self.critic(seen, action), 1), state

    def own_policy(self, *, greedy: bool) -> "SquashedPolicy":
        return SquashedPolicy(self.eval(), greedy=greedy)


class SquashedPolicy:
    def __init__(self, model: SoftActorCritic, *, greedy: bool) -> None:
        self._model, self._greedy = model, greedy
        self.noise_size = model.distribution.noise_size

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        normal = np.zeros_like(noise) if self._greedy else standard_normal(noise)
        with torch.no_grad():
            seen = self._model.state({name: torch.from_numpy(array) for name, array in observation.items()})
            choices, _ = self._model.actor(seen, torch.from_numpy(normal).float())
        return self._model.distribution.to_action(choices.numpy()), state
