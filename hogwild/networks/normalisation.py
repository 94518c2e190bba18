"""Observations less their running mean, over their running deviation, in front of a built-in network."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from hogwild.engine.statistics import Moments
from hogwild.networks.config import NormaliseConfig
from hogwild.networks.features import Features, FixedFeatures, channels_last, is_image
from hogwild.networks.spaces import Spaces
from hogwild_envs.jit import kernel

MOST_DEVIATIONS = 10.0  # infinity reads as this
BYTE_LEVELS = 255
# A reading that has never varied still gets a deviation, well above the rounding of its mean.
LEAST_VARIANCE, LEAST_RELATIVE_DEVIATION = 1e-30, 1e-6


class _Part(NamedTuple):
    columns: slice
    grid: tuple[int, int, int]  # one observation as [before, columns, after]


class Normaliser(Moments):
    """Each number of a vector has statistics of its own, and so has each channel of an image.

    Categories, truth values and the action mask pass unchanged.
    """

    def __init__(self, spaces: Spaces, deviation: float = 1.0) -> None:
        parts, least = {}, [np.zeros(0)]
        for name, space in spaces.parts.items():
            if isinstance(space, Box) and space.dtype != bool and name != spaces.mask:
                grid, first = _grid(spaces, name), sum(map(len, least))
                parts[name] = _Part(slice(first, first + grid[1]), grid)
                least.append(_least_deviation(space, grid) ** 2)
        super().__init__(sum(map(len, least)))
        self._parts, self._gain, self.least_variance = parts, float(deviation), np.concatenate(least)

    def samples(self, observation: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
        for name, (_, grid) in self._parts.items():
            cells = observation[name].reshape(-1, *grid)
            yield cells[:, 0] if grid[0] == 1 else cells.swapaxes(1, 2).reshape(len(cells), grid[1], -1)

    def forward(self, observation: Mapping[str, Tensor]) -> dict[str, Tensor]:
        given = [observation[name] for name in self._parts]
        if self.training and all(part.is_cpu and not part.requires_grad for part in (self.mean, *given)):
            arrays = self.arrays({name: observation[name].numpy() for name in self._parts})
            return {**observation, **{name: torch.from_numpy(array) for name, array in arrays.items()}}
        result = dict(observation)
        deviation = (self.variance + LEAST_VARIANCE).sqrt() + LEAST_RELATIVE_DEVIATION * self.mean.abs()
        for (name, (columns, grid)), values in zip(self._parts.items(), given, strict=True):
            scaled = (values.float().reshape(-1, *grid) - self.mean[columns, None]) / deviation[columns, None]
            result[name] = self._gain * scaled.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS).reshape(values.shape)
        return result

    def arrays(self, observation: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The compiled twin of `forward`."""
        result, mean, variance = dict(observation), self.mean.numpy(), self.variance.numpy()
        for name, (columns, grid) in self._parts.items():
            cells = np.ascontiguousarray(observation[name]).reshape(-1, grid[1] * grid[2])
            scaled = _standardised(cells, mean[columns], variance[columns], self._gain)
            result[name] = scaled.reshape(result[name].shape)
        return result


class NormalisedFeatures(Features):
    def __init__(self, normaliser: Normaliser, features: Features) -> None:
        super().__init__()
        self.normaliser, self.features, self.size = normaliser, features, features.size

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.features(self.normaliser(observation))


class NormalisedFixedFeatures(NormalisedFeatures, FixedFeatures):
    features: FixedFeatures

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray, first: int = 0) -> None:
        self.features.write(self.normaliser.arrays(observation), out, first)


def normalised(features: Features, spaces: Spaces, settings: NormaliseConfig) -> Features:
    """`features` themselves, unless the settings ask for more."""
    if not settings.observations:
        return features
    kind = NormalisedFixedFeatures if isinstance(features, FixedFeatures) else NormalisedFeatures
    return kind(Normaliser(spaces, settings.deviation), features)


def _grid(spaces: Spaces, name: str) -> tuple[int, int, int]:
    shape = spaces.shapes[name]
    size = math.prod(shape)
    if not is_image(spaces, name):
        return 1, size, 1
    if len(shape) == 2:
        return 1, 1, size
    return (size // shape[-1], shape[-1], 1) if channels_last(shape) else (1, shape[0], size // shape[0])


def _least_deviation(space: Any, grid: tuple[int, int, int]) -> np.ndarray:
    """Bytes are measured against their declared bounds: a 255th of that range is never magnified."""
    if space.dtype != np.uint8:
        return np.zeros(grid[1])
    return (space.high.astype(float) - space.low).reshape(grid).max((0, 2)) / BYTE_LEVELS


@kernel
def _standardised(cells: np.ndarray, mean: np.ndarray, variance: np.ndarray, gain: float) -> np.ndarray:
    """A row of `cells` has all the values of one column, then those of the next."""
    after, limit = cells.shape[1] // len(mean), np.float32(MOST_DEVIATIONS)
    deviation = np.sqrt(variance + np.float32(LEAST_VARIANCE)) + np.float32(
        LEAST_RELATIVE_DEVIATION
    ) * np.abs(mean)
    means, inverses = np.repeat(mean, after), np.repeat(np.float32(1) / deviation, after)
    out = np.empty(cells.shape, np.float32)
    for row in range(len(cells)):
        for k in range(cells.shape[1]):
            value = (np.float32(cells[row, k]) - means[k]) * inverses[k]
            out[row, k] = np.float32(gain) * (limit if value > limit else -limit if value < -limit else value)
    return out
