"""`--model mlp`: the imagined state is a vector, whatever the observation is."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from hogwild.algorithms.efficientzero.networks.parts import (
    Consistency,
    Networks,
    Sizes,
    ValuePrefix,
    output_layer,
)
from hogwild.networks.features import Features


class MlpNetworks(Networks):
    """The representation has a layer for each of `sizes.widths`, and the others one as wide as the last."""

    representation: "Representation"
    dynamics: "Dynamics"
    prediction: nn.Sequential

    def __init__(self, features: Features, sizes: Sizes) -> None:
        super().__init__(sizes.actions)
        latent, width = sizes.latent, sizes.widths[-1]
        self.representation = Representation(features, sizes.widths, latent)
        self.dynamics = Dynamics(latent, sizes.actions, width)
        self.prediction = nn.Sequential(
            *_hidden(latent, width), output_layer(width, sizes.bins + sizes.actions)
        )
        head = nn.Sequential(output_layer(sizes.memory, sizes.bins))
        self.prefix = ValuePrefix(nn.Identity(), latent, sizes.memory, head)
        self.consistency = Consistency(latent, sizes.projector)


class Representation(nn.Module):
    def __init__(self, features: Features, widths: Sequence[int], latent: int) -> None:
        super().__init__()
        self.features = features
        self.layers = nn.Sequential(
            *_hidden(features.size, *widths), nn.Linear(widths[-1], latent), _norm(latent)
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.layers(self.features(observation))


class Dynamics(nn.Module):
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
