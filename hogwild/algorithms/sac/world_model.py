"""SVG's models of what follows a state and an action."""

import torch
from torch import Tensor, nn

from hogwild.networks.layers import MLP, GRUCell

GRU_LAYERS = 2


class Dynamics(nn.Module):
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


class Outcomes(nn.Module):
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
        self.dynamics, self.outcomes = Dynamics(state, actions, width), Outcomes(state, actions, width)
