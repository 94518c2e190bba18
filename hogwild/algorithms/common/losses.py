"""A user's extra terms of A3C's or PPO's loss."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Dict, Space
from torch import Tensor, nn

from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.fused.network import FusedNetwork
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.actor_critic import hidden_size
from hogwild_envs.errors import InputError
from hogwild_envs.settings import Section

LOSSES = "losses"  # their place in the model
BUILT_IN_TERMS = ("policy", "value", "entropy", "total")


@dataclass(frozen=True, kw_only=True)
class LossContext:
    """What a `Loss` is built from."""

    observation_space: Dict  # as a model gets it
    action_space: Space
    hidden_size: int
    settings: Any  # this run's values of its `Config`


class LossBatch(NamedTuple):
    """T steps of B environments; [T, B] unless noted."""

    observations: dict[str, Tensor]  # [T + 1, B, ...]; after an episode's end comes another's first
    actions: Tensor  # [T, B, parts]
    rewards: Tensor  # in the task's own units
    terminated: Tensor
    truncated: Tensor
    valid: Tensor  # false for steps not to learn from
    # Gradients flow from these three to the model.
    hidden: Tensor  # [T, B, hidden_size]: what the policy's head reads
    outputs: Tensor  # [T, B, size]
    values: Tensor


class Loss(nn.Module):
    """A subclass gives `forward`. Its parameters are shared, trained and saved with the model's."""

    Config: ClassVar[type[Section] | None] = None

    def __init__(self, context: LossContext) -> None:
        super().__init__()
        self.settings = context.settings

    def forward(self, batch: LossBatch) -> Tensor:
        """One number, which is a mean over steps and includes the term's weight."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, batch).")


def add_losses(model: nn.Module, context: BuildContext) -> None:
    losses = nn.ModuleDict()
    for kind in context.losses:
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()
        if name in BUILT_IN_TERMS or hasattr(losses, name):
            raise InputError(f"--losses: the name {name} is taken. Give the class {kind.__name__} another.")
        losses[name] = kind(
            LossContext(
                observation_space=context.spaces.observation,
                action_space=context.spaces.action,
                hidden_size=hidden_size(model),
                settings=context.get(kind.Config) if kind.Config else None,
            )
        )
    if losses:
        if hasattr(model, LOSSES):
            raise InputError(f"--losses are kept in the model as {LOSSES!r}, so rename its own member.")
        model.add_module(LOSSES, losses)


class ExtraLosses:
    """A worker's. `scale` brings a mean over steps to the units of the algorithm's own loss."""

    def __init__(
        self, losses: Mapping[str, Callable[[LossBatch], Tensor]], telemetry: Telemetry, *, scale: float = 1.0
    ) -> None:
        self._losses, self._telemetry, self._scale = losses, telemetry, scale
        self.latest = 0.0  # their sum, for loss/total

    def total(
        self, rollout: RolloutBuffer, rows: np.ndarray, hidden: Tensor, outputs: Tensor, values: Tensor
    ) -> Tensor:
        """Of these rows of the rollout, from a pass of the model over them."""

        def taken(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array.take(rows, 1))

        steps = rollout.choices, rollout.rewards, rollout.terminated, rollout.truncated, rollout.valid
        observations = {name: taken(array) for name, array in rollout.observations.items()}
        batch = LossBatch._make([observations, *map(taken, steps), hidden, outputs, values])
        total = torch.zeros(())
        for name, loss in self._losses.items():
            term = loss(batch)
            if not isinstance(term, Tensor) or term.numel() != 1:
                found = f"a tensor of shape {list(term.shape)}" if isinstance(term, Tensor) else repr(term)
                raise InputError(
                    f"{type(loss).__name__} returned {found:.80}; return one number as a tensor."
                )
            self._telemetry.mean(f"loss/{name}", term.item())
            total = total + term.reshape(())
        self.latest = total.item()
        return self._scale * total

    def backward_into(self, network: FusedNetwork, rollout: RolloutBuffer, rows: np.ndarray) -> np.ndarray:
        """For the fused path: add to `d_outputs`, and return the gradient of the hidden states."""
        steps, actions = len(rollout.rewards), network.size
        hidden = torch.tensor(network.hidden[:steps], requires_grad=True)
        heads = torch.tensor(network.outputs[:steps, :, : actions + 1], requires_grad=True)
        total = self.total(rollout, rows, hidden, heads[..., :actions], heads[..., actions])
        if total.requires_grad:
            total.backward()
        if heads.grad is not None:
            network.d_outputs[:steps, :, : actions + 1] += heads.grad.numpy()
        return (torch.zeros_like(hidden) if hidden.grad is None else hidden.grad).contiguous().numpy()
