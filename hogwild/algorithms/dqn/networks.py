"""The networks of DQN and Rainbow."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from hogwild.networks.actor_critic import Step
from hogwild.networks.blocks import MLP, frozen_copy
from hogwild.networks.features import Features


class QNetwork(nn.Module):
    """Gives [B, actions, atoms]: logits over the returns, or with one atom, the values themselves."""

    def __init__(
        self,
        features: Features,
        actions: int,
        *,
        widths: Sequence[int],
        atoms: int,
        dueling: bool,
        noise_scale: float | None,
    ) -> None:
        super().__init__()
        self.features = features
        self.layers = MLP(
            features.size, widths, (actions + dueling) * atoms, norm=True, noise_scale=noise_scale
        )
        self._dueling, self._shape = dueling, (actions + dueling, atoms)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        outputs = self.layers(self.features(observation)).view(-1, *self._shape)
        if not self._dueling:
            return outputs
        actions = self._shape[0] - 1
        value, advantage = outputs.split_with_sizes([1, actions], 1)
        # At this size, `mean` costs much more than a sum.
        return advantage + value.sub(advantage.sum(1, keepdim=True), alpha=1 / actions)


def expected_returns(outputs: Tensor, support: Tensor | None) -> Tensor:
    """[B, actions], from a `QNetwork`'s outputs."""
    return outputs.squeeze(2) if support is None else (outputs.softmax(2) * support).sum(2)


class QModel(nn.Module):
    """As a policy, its logits are the online network's values over a temperature."""

    def __init__(self, online: QNetwork, support: Tensor | None, *, temperature: float) -> None:
        super().__init__()
        self.online, self.target = online, frozen_copy(online)
        self.support = support  # not a buffer: it stays on the CPU, where the losses are
        self._temperature = temperature

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        values = expected_returns(self.online(observation), self.support)
        return values / self._temperature, torch.amax(values, 1), state
