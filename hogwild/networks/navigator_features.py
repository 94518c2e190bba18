"""Features for any mix of a navigator's sensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import NavigationFeatures
from hogwild.networks.pretrained import ImageNetFeatures
from hogwild.networks.spaces import Spaces
from hogwild.networks.vision import (
    MAPS,
    PATCH_CNN_CHANNELS,
    RESNET_CHANNELS,
    PatchCNN,
    Pixels,
    ResNetFeatures,
)
from hogwild_envs.config import CAMERAS
from hogwild_envs.errors import InputError


class ImageAndVectorFeatures(Features):
    """Each image network's result, and then the other sensors."""

    def __init__(self, networks: Sequence[Features], vectors: NavigationFeatures) -> None:
        super().__init__()
        self.images, self.vectors = nn.ModuleList(networks), vectors
        self.size = sum(network.size for network in networks) + vectors.size

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        parts = [network(observation) for network in self.images]
        return torch.cat([*parts, self.vectors(observation)] if self.vectors.size else parts, 1)


def navigator_features(
    spaces: Spaces, network: NetworkConfig, *, success_m: float = 0.0, goal_categories: Sequence[int] = ()
) -> Features:
    """`goal_categories` has the semantic id of each entry of `object_goal`."""
    shapes = spaces.shapes
    images = [name for name in (*CAMERAS, *MAPS) if name in shapes]
    vectors = NavigationFeatures({name: shapes[name] for name in shapes if name not in images}, success_m)
    networks: list[Features] = []
    if network.encoder == "resnet18-imagenet":
        if "rgb" not in images:
            raise InputError("--network.encoder resnet18-imagenet reads colour images; add rgb to --sensors.")
        images.remove("rgb")
        networks.append(ImageNetFeatures(network.pretrained))
    elif (network.encoder or network.channels) and not images:
        raise InputError(
            f"--network.encoder and channels are for images; add one of {', '.join(CAMERAS)} to --sensors."
        )
    for names in (CAMERAS, *([name] for name in MAPS)):
        if stacked := {name: shapes[name] for name in names if name in images}:
            pixels = Pixels(stacked, goal_categories)
            if network.encoder == "resnet":
                networks.append(ResNetFeatures(pixels, network.channels or RESNET_CHANNELS))
            else:
                networks.append(PatchCNN(pixels, network.channels or PATCH_CNN_CHANNELS))
    return ImageAndVectorFeatures(networks, vectors) if networks else vectors
