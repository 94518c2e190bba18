"""The losses of SAC (Haarnoja et al., 2018) and SAC-SVG(H) (Amos et al., 2021).

Networks come in as plain functions of [B, ...] tensors. Which parameters a loss trains is left to the caller.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

ActorFn = Callable[[Tensor], tuple[Tensor, Tensor]]  # state → action, log density
CriticsFn = Callable[[Tensor, Tensor], Tensor]  # state, action → [B, 2]
DynamicsFn = Callable[[Tensor, Tensor, Any], tuple[Tensor, Any]]  # state, action, memory → state, memory
OutcomesFn = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # state, action → reward, logit of terminating


def soft_targets(
    returns: Tensor, discounts: Tensor, following: Tensor, log_density: Tensor, alpha: float
) -> Tensor:
    """[B], without a gradient. `following` is the target critics' [B, 2] for an action with `log_density`."""
    return returns.addcmul(discounts, following.amin(1) - alpha * log_density).detach()


def actor_loss(state: Tensor, actor: ActorFn, critics: CriticsFn, alpha: float) -> tuple[Tensor, Tensor]:
    """The loss, and the [B] log densities of the actions."""
    action, log_density = actor(state)
    return (alpha * log_density - critics(state, action).min(1).values).mean(), log_density


def imagined_actor_loss(
    state: Tensor,
    actor: ActorFn,
    critics: CriticsFn,
    alpha: float,
    *,
    dynamics: DynamicsFn,
    outcomes: OutcomesFn,
    horizon: int,
    gamma: float,
) -> tuple[Tensor, Tensor]:
    """-J / H through H - 1 imagined steps, and the log densities of the actions in the real states."""
    total, survival, memory = state.new_zeros(len(state)), state.new_ones(len(state)), None
    log_densities = []
    for t in range(horizon):
        action, log_density = actor(state)
        log_densities.append(log_density)
        if t == horizon - 1:
            gain = survival * critics(state, action).min(1).values
        else:
            reward, ending = outcomes(state, action)
            gain, survival = survival * reward, survival * torch.sigmoid(-ending)
            state, memory = dynamics(state, action, memory)
        total = total + gamma**t * (gain - alpha * log_density)
    return -total.mean() / horizon, log_densities[0]


def temperature_loss(alpha: Tensor, log_density: Tensor, target_entropy: float) -> Tensor:
    return (alpha * (-log_density.detach().mean() - target_entropy)).squeeze()


def scheduled_entropy(start: float, end: float, decay: float, progress: float) -> float:
    return end + (start - end) * max(0.0, 1 - progress) ** decay


def dynamics_loss(states: Tensor, actions: Tensor, known: Tensor, dynamics: DynamicsFn) -> Tensor:
    """Open-loop squared error on [T + 1, B, S] states; `known` is [T, B], true where the next one is real."""
    state, memory, errors = states[0], None, []
    for action, truth in zip(actions, states[1:], strict=True):
        state, memory = dynamics(state.detach(), action, memory)
        errors.append((state - truth).square().mean(1))
    return (torch.stack(errors) * known).sum() / known.sum().clamp(min=1)


def termination_loss(logits: Tensor, terminal: Tensor) -> Tensor:
    """Both [B]. The rare terminal steps together weigh as much as the others."""
    positives = int(terminal.sum())
    weight = (len(terminal) - positives) / positives if 0 < positives < len(terminal) else 1.0
    return torch.nn.functional.binary_cross_entropy_with_logits(
        logits, terminal.float(), pos_weight=torch.tensor(weight)
    )
