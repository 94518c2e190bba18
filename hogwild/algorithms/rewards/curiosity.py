"""Curiosity (Pathak et al., 2017; Burda et al., 2019): the reward is a forward model's prediction error.

The model predicts fixed features of the next observation. They are not learned, since features that are
trained to be predictable collapse to a constant.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.algorithms.rewards.config import CuriosityConfig, RewardConfig, reward_weights
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.features import SMALLEST_IMAGE_SIDE
from hogwild.networks.pretrained import FrozenResNet18
from hogwild.networks.spaces import Spaces
from hogwild_envs.config import CAMERAS
from hogwild_envs.errors import InputError
from hogwild_envs.sim.sensors import LIDAR, SCAN

CURIOSITY = "curiosity"  # the reward, the model's submodule and its parameter group
MAP = "map_fine"
RANGE_SENSORS = (SCAN.name, LIDAR.name)
VIEWS = (*RANGE_SENSORS, *CAMERAS)
RING_RADII = (0.0, 0.25, 0.5, 0.75)  # as shares of half a map's side
RING_WIDTH = 0.2
MAP_GAIN = 80.0  # brings a step's error near the other rewards' size
WALL_MARGIN = 2.0  # what lies behind a wall in the same pixel is no frontier
IMAGE_GRID = 4


def actor_critic_with_curiosity(context: BuildContext) -> nn.Module:
    """Curiosity's forward model is a part of the policy's model, and so is shared and saved with it."""
    model, settings, spaces = context.actor_critic(), context.get(CuriosityConfig), context.spaces
    if CURIOSITY not in reward_weights(context.get(RewardConfig).reward):
        return model
    if settings.features == "sensors":
        features: SensorSummary | ImageNetSummary = SensorSummary(spaces)
    elif "rgb" in spaces.shapes:
        features = ImageNetSummary(context.network.pretrained)
    else:
        raise InputError(
            f"--curiosity.features {settings.features} reads colour images; add rgb to --sensors."
        )
    actions = distribution_for(spaces.action).encoded_size
    model.add_module(CURIOSITY, ForwardModel(features, actions, width=settings.width, blocks=settings.blocks))
    return model


def prediction_error(model: nn.Module, features: Tensor, actions: Tensor, counted: Tensor) -> Tensor:
    """[T, B]: ‖f(φ_t, a_t) − φ_t+1‖² where `counted`, and else 0. `features` is [T + 1, B, size]."""
    return (model(features[:-1], actions) - features[1:]).square().sum(2) * counted


class Curiosity:
    """A rollout is rewarded first and fitted afterwards, so that the model has not yet seen its steps."""

    def __init__(self, model: nn.Module, distribution: Distribution, heartbeat: Callable[[], None]) -> None:
        self._model, self._features = model, model.get_submodule("features")
        self._distribution, self._heartbeat = distribution, heartbeat

    @torch.no_grad()
    def rewards(self, rollout: RolloutBuffer) -> np.ndarray:
        features = []
        for t in range(len(rollout.rewards) + 1):
            features.append(self._features(as_tensors(rollout.observation(t))))
            self._heartbeat()
        # After an episode's last step comes another episode's first observation.
        counted = rollout.valid & ~(rollout.terminated | rollout.truncated)
        actions = self._distribution.encode(torch.from_numpy(rollout.choices))
        self._steps = torch.stack(features), actions, torch.from_numpy(counted)
        return prediction_error(self._model, *self._steps).numpy()

    def fit(self) -> None:
        """Leave the gradient of the last rollout's mean prediction error in the model."""
        prediction_error(self._model, *self._steps).mean().backward()


class ForwardModel(nn.Module):
    """f(φ, a), as a residual MLP that begins by expecting no change. `features` gives φ."""

    def __init__(
        self, features: "SensorSummary | ImageNetSummary", actions: int, *, width: int, blocks: int
    ) -> None:
        super().__init__()
        self.features = features
        self.first, self.last = nn.Linear(features.size + actions, width), nn.Linear(width, features.size)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(blocks)
        )
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        hidden = self.first(torch.cat([features, action], -1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return features + self.last(hidden)


class SensorSummary(nn.Module):
    """Fixed features of the map if there is one, or else of the views, or else of the whole observation.

    A map becomes the amount of frontier, where free space meets the unknown, in rings around the agent.
    Turning in a known room or lapping it leaves those alone. It changes a view or a whole map as much as
    exploring does, and so would be rewarded as well.
    """

    rings: Tensor

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        shapes = spaces.shapes
        self._names = [MAP] if MAP in shapes else [name for name in VIEWS if name in shapes] or list(shapes)
        rings = _rings(shapes[MAP][0]) if MAP in shapes else None
        self.register_buffer("rings", rings, persistent=False)
        self.size = self({name: torch.zeros(1, *shapes[name]) for name in self._names}).shape[1]

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([self._summary(name, observation[name]).flatten(1) for name in self._names], 1)

    def _summary(self, name: str, reading: Tensor) -> Tensor:
        reading = reading.float() / 255 if reading.dtype == torch.uint8 else reading
        if name == MAP:
            free, occupied = reading.flatten(1, 2).unbind(2)
            unknown = (1 - free - WALL_MARGIN * occupied).relu()
            return (free * unknown) @ self.rings
        if name in RANGE_SENSORS:
            return reading.relu().sqrt() / math.sqrt(reading.shape[1])
        if name == "semantic":
            reading = reading[..., :1].sin()  # tells categories apart without ranking them
        if reading.ndim > 2 and sorted(reading.shape[1:])[-2] >= SMALLEST_IMAGE_SIDE:
            channels_last = reading.ndim == 4 and reading.shape[3] <= reading.shape[1]
            image = reading.permute(0, 3, 1, 2) if channels_last else reading
            return nn.functional.adaptive_avg_pool2d(image, IMAGE_GRID)
        return reading.nan_to_num(posinf=0, neginf=0)


def _rings(side: int) -> Tensor:
    """[side², rings]: soft edges keep a ring's mean steady as a map's pixels are resampled."""
    along = (torch.arange(side) + 0.5) * 2 / side - 1
    radius = torch.hypot(along[:, None], along).reshape(-1, 1)
    weights = (-0.5 * ((radius - torch.tensor(RING_RADII)) / RING_WIDTH).square()).exp()
    return MAP_GAIN * weights / weights.sum(0)


class ImageNetSummary(nn.Module):
    """A frozen ResNet-18's features of the colour image."""

    def __init__(self, pretrained: str | None) -> None:
        super().__init__()
        self.resnet, self.size = FrozenResNet18(pretrained), FrozenResNet18.size

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.resnet(observation["rgb"])
