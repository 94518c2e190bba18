"""EfficientZero's networks, as MLPs or as ResNets, and the bins in which they predict values."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features
from hogwild_envs.jit import FAST_MATH, kernel

SLOPE = 0.001  # of the linear term in `squashed`
LARGEST_SIDE = 10  # of a state; 96 and 84 pixels are both halved to 6
HEAD_CHANNELS = 16
Dims = tuple[int, ...]


class EfficientZeroNetworks(nn.Module):
    """The five networks of either kind. States are [B, D], whatever their shape inside."""

    representation: nn.Module  # observations → state
    dynamics: nn.Module  # state, one-hot action → state
    prediction: nn.Module  # state → the value's logits, then the policy's
    prefix: "ValuePrefix"
    consistency: "Consistency"

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions


class ValuePrefix(nn.Module):
    """An LSTM over imagined states, that predicts the sum of the rewards since its memory was zero."""

    def __init__(self, reader: nn.Module, inputs: int, memory: int, head: nn.Sequential) -> None:
        super().__init__()
        self.reader, self.gates, self.head = reader, nn.Linear(inputs + memory, 4 * memory), head
        self.size = memory

    def forward(self, latent: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """`memory` is [B, 2 × size]: the hidden state, then the cell."""
        hidden, cell = memory.chunk(2, 1)
        input_gate, forget_gate, output_gate, new = self.gates(
            torch.cat([self.reader(latent), hidden], 1)
        ).chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * new.tanh()
        hidden = output_gate.sigmoid() * cell.tanh()
        return self.head(hidden), torch.cat([hidden, cell], 1)


class Consistency(nn.Module):
    """SimSiam's projector and predictor (Chen and He, 2021).

    They only ever train, so their batch norm keeps no statistics. Without it, the cosine is nearly 1 for
    any two states, and teaches nothing.
    """

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        hidden = max(1, widths[-1] // 2)
        self.projector = nn.Sequential(*_normalised_layers([inputs, *widths])[:-1])
        self.predictor = nn.Sequential(
            *_normalised_layers([widths[-1], hidden]), nn.Linear(hidden, widths[-1])
        )

    def forward(self, imagined: Tensor, real: Tensor) -> Tensor:
        """[N] cosines from two [N, D] batches of states. No gradient reaches `real`."""
        with torch.no_grad():
            target = self.projector(real)
        return torch.cosine_similarity(self.predictor(self.projector(imagined)), target)


def _normalised_layers(widths: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        norm = nn.BatchNorm1d(after, affine=False, track_running_stats=False)
        layers += [nn.Linear(before, after), norm, nn.ReLU()]
    return layers


def _output_layer(inputs: int, outputs: int) -> nn.Linear:
    """Zero at first, so that early searches see even priors and no values, and not noise."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class MlpNetworks(EfficientZeroNetworks):
    """`--model mlp`: the imagined state is a vector, whatever the observation is.

    The representation has a layer for each of `network.widths`, and the others one as wide as the last.
    """

    representation: "_MlpRepresentation"
    dynamics: "_MlpDynamics"
    prediction: nn.Sequential

    def __init__(
        self, features: Features, actions: int, settings: EfficientZeroConfig, network: NetworkConfig
    ) -> None:
        super().__init__(actions)
        latent, width = settings.latent, network.widths[-1]
        self.representation = _MlpRepresentation(features, network.widths, latent)
        self.dynamics = _MlpDynamics(latent, actions, width)
        self.prediction = nn.Sequential(
            *_hidden(latent, width), _output_layer(width, settings.bins + actions)
        )
        head = nn.Sequential(_output_layer(network.memory, settings.bins))
        self.prefix = ValuePrefix(nn.Identity(), latent, network.memory, head)
        self.consistency = Consistency(latent, settings.projector)


class _MlpRepresentation(nn.Module):
    def __init__(self, features: Features, widths: Sequence[int], latent: int) -> None:
        super().__init__()
        self.features = features
        self.layers = nn.Sequential(
            *_hidden(features.size, *widths), nn.Linear(widths[-1], latent), _norm(latent)
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.layers(self.features(observation))


class _MlpDynamics(nn.Module):
    def __init__(self, latent: int, actions: int, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(*_hidden(latent + actions, width), nn.Linear(width, latent))
        self.norm = _norm(latent)
        # At the usual scale, one action among a whole state's inputs would hardly change the result.
        nn.init.normal_(self.change.get_parameter("0.weight")[:, latent:])

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        return self.norm(latent + self.change(torch.cat([latent, action], 1)))


def _hidden(*widths: int) -> list[nn.Module]:
    return [layer for before, after in pairwise(widths) for layer in (nn.Linear(before, after), nn.ReLU())]


def _norm(size: int) -> nn.LayerNorm:
    """Keeps real and imagined states on one scale, however deep a search goes."""
    return nn.LayerNorm(size, elementwise_affine=False)


def picture_axes(shape: Dims) -> tuple[int, int]:
    """Where the rows and columns are in an [H, W], [..., H, W] or [..., H, W, C] image."""
    channels_last = len(shape) > 2 and shape[-1] <= shape[-3]
    return (-3, -2) if channels_last else (-2, -1)


class ResNetworks(EfficientZeroNetworks):
    """`--model resnet`: the imagined state is a small image, as in the paper's Atari agent.

    Each network has one residual block, besides the downsampling; `network.widths` are the heads'.
    """

    def __init__(
        self, name: str, shape: Dims, actions: int, settings: EfficientZeroConfig, network: NetworkConfig
    ) -> None:
        super().__init__(actions)
        self.representation = representation = _ResNetRepresentation(name, shape, settings.latent)
        state = representation.state_shape
        reduced = HEAD_CHANNELS * state[1] * state[2]
        self.dynamics = _ResNetDynamics(state, actions)
        self.prediction = _ResNetPrediction(state, reduced, network.widths, settings.bins, actions)
        reader = nn.Sequential(nn.Unflatten(1, state), *_reducer(settings.latent))
        head = nn.Sequential(
            nn.BatchNorm1d(network.memory), nn.ReLU(), *_head(network.memory, network.widths, settings.bins)
        )
        self.prefix = ValuePrefix(reader, reduced, network.memory, head)
        self.consistency = Consistency(math.prod(state), settings.projector)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_convolution(channels, channels), nn.ReLU(), *_convolution(channels, channels)
        )

    def forward(self, image: Tensor) -> Tensor:
        return (image + self.layers(image)).relu()


class _ResNetRepresentation(nn.Module):
    """Two strided convolutions and then pools halve the image, with a block after each."""

    def __init__(self, name: str, shape: Dims, channels: int) -> None:
        super().__init__()
        self._name, self._axes = name, picture_axes(shape)
        sides = [shape[axis] for axis in self._axes]
        self._planes = (-1, math.prod(shape) // math.prod(sides), *sides)
        halvings = max(0, math.ceil(math.log2(max(sides) / LARGEST_SIDE)))
        width = channels // 2 if halvings > 1 else channels
        layers = [
            *_convolution(self._planes[1], width, stride=2 if halvings else 1),
            nn.ReLU(),
            _ResidualBlock(width),
        ]
        if halvings > 1:
            layers += [*_convolution(width, channels, stride=2), nn.ReLU(), _ResidualBlock(channels)]
        for _ in range(2, halvings):
            layers += [nn.AvgPool2d(3, 2, padding=1), _ResidualBlock(channels)]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.state_shape = (channels, *(math.ceil(side / 2**halvings) for side in sides))

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        image = observation[self._name]
        if self._axes[1] != -1:
            image = image.transpose(-1, -2).transpose(-2, -3)
        image = image.reshape(self._planes)
        return self.layers(image / 255 if image.dtype == torch.uint8 else image)


class _ResNetDynamics(nn.Module):
    """The action comes as one more plane, filled with its number over the number of actions."""

    levels: Tensor

    def __init__(self, state: Dims, actions: int) -> None:
        super().__init__()
        self._state = state
        self.register_buffer("levels", torch.arange(actions) / actions, persistent=False)
        self.change = nn.Sequential(*_convolution(state[0] + 1, state[0]))
        self.block = _ResidualBlock(state[0])

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        image = latent.unflatten(1, self._state)
        plane = (action @ self.levels).view(-1, 1, 1, 1).expand(-1, 1, *self._state[1:])
        return self.block((image + self.change(torch.cat([image, plane], 1))).relu()).flatten(1)


class _ResNetPrediction(nn.Module):
    def __init__(self, state: Dims, reduced: int, widths: Dims, bins: int, actions: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Unflatten(1, state), _ResidualBlock(state[0]))
        self.value, self.policy = (
            nn.Sequential(*_reducer(state[0]), *_head(reduced, widths, outputs))
            for outputs in (bins, actions)
        )

    def forward(self, latent: Tensor) -> Tensor:
        image = self.trunk(latent)
        return torch.cat([self.value(image), self.policy(image)], 1)


def _convolution(inputs: int, outputs: int, *, side: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, bias=False), nn.BatchNorm2d(outputs)]


def _reducer(channels: int) -> list[nn.Module]:
    return [*_convolution(channels, HEAD_CHANNELS, side=1), nn.ReLU(), nn.Flatten()]


def _head(inputs: int, widths: Dims, outputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width in widths:
        layers += [nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU()]
        inputs = width
    return [*layers, _output_layer(inputs, outputs)]


def squashed(x: Any) -> Any:
    """h(x) = sign(x)(√(|x| + 1) − 1) + 0.001x (Pohlen et al., 2018), of an array or a tensor."""
    return x / ((abs(x) + 1) ** 0.5 + 1) + SLOPE * x


def unsquashed(y: Any) -> Any:
    """The inverse of h, arranged to subtract no two close numbers: float32 would lose small values."""
    root = 2 * y / (1 + 2 * SLOPE + ((1 + 2 * SLOPE) ** 2 + 4 * SLOPE * abs(y)) ** 0.5)
    return root * (abs(root) + 2)


@dataclass(frozen=True)
class Support:
    """Squashed values are distributions over `bins` evenly spaced points from −`limit` to `limit`."""

    limit: float
    bins: int

    @functools.cached_property
    def points(self) -> np.ndarray:
        return np.linspace(-self.limit, self.limit, self.bins, dtype=np.float32)

    @property
    def largest_value(self) -> float:
        return unsquashed(self.limit)

    def two_hot(self, values: np.ndarray) -> np.ndarray:
        """[..., bins]: each value shared between its two nearest points, or given to the last."""
        place = (squashed(values.ravel()) + self.limit) * ((self.bins - 1) / (2 * self.limit))
        place = place.clip(0, self.bins - 1)
        below, rows = np.minimum(place.astype(int), self.bins - 2), np.arange(values.size)
        shares = np.zeros((values.size, self.bins), np.float32)
        shares[rows, below + 1] = upper = place - below
        shares[rows, below] = 1 - upper
        return shares.reshape(*values.shape, self.bins)

    def values(self, logits: np.ndarray) -> np.ndarray:
        """[N] from the first `bins` columns of [N, ...] logits."""
        return _values(logits, self.points)

    def traced_values(self, logits: Tensor) -> Tensor:
        """The same in torch."""
        points = torch.linspace(-self.limit, self.limit, self.bins, device=logits.device)
        return unsquashed((logits[:, : self.bins].softmax(1) * points).sum(1))


compiled_unsquashed = kernel(unsquashed)


@kernel(fastmath=FAST_MATH)
def _values(logits: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        top, total, weighted = logits[row, 0], 0.0, 0.0
        for column in range(len(points)):
            top = max(top, logits[row, column])
        for column in range(len(points)):
            share = math.exp(logits[row, column] - top)
            total, weighted = total + share, weighted + share * points[column]
        values[row] = compiled_unsquashed(weighted / total)
    return values
