"""PACMAN: a recurrent planner picks an action, and a controller repeats it or hands back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hogwild.tasks.eqa.networks.parts import (
    ACTION_SIZE,
    QUESTION_SIZE,
    START,
    Choices,
    Navigator,
    Sizes,
    Walks,
    projection,
)
from hogwild_envs.sim.body import ACTIONS

HAND_BACK, REPEAT = range(2)
NEVER = -30.0  # a log-probability; minus infinity would make gradients NaN


class Pieces(NamedTuple):
    """Runs of one action, cut to a greatest length. Each is [T, B]."""

    starts: Tensor  # bool: the planner chose this action
    numbers: Tensor  # of the piece that the action is in
    free: Tensor  # bool: the controller had a say, since a piece was under way and not yet full


def split_into_pieces(actions: Tensor, max_repeats: int) -> Pieces:
    steps = torch.arange(len(actions), device=actions.device)[:, None]
    changes = actions != actions.roll(1, 0)
    place = (steps - (steps * changes).cummax(0).values) % max_repeats
    free = (place.roll(1, 0) < max_repeats - 1) & (steps > 0)
    return Pieces(place == 0, (place == 0).cumsum(0) - 1, free)


class Pacman(Navigator):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(QUESTION_SIZE, sizes.dropout)
        self._max_repeats = sizes.max_repeats
        # The planner's state, what it becomes if a piece starts, the piece's action and its length.
        self._state_parts = [sizes.memory, sizes.memory, 1, 1]
        self.hidden_size, self.state_size = sizes.memory, sum(self._state_parts)
        self.image = projection(sizes.features, sizes.image, sizes.dropout)
        self.action = nn.Embedding(ACTIONS, ACTION_SIZE)
        self.planner = nn.GRU(sizes.image + ACTION_SIZE + QUESTION_SIZE, sizes.memory)
        self.head = nn.Linear(sizes.memory, ACTIONS)
        self.controller = nn.Sequential(
            projection(sizes.image + ACTION_SIZE + sizes.memory, 2 * sizes.image, 0.0),
            nn.Linear(2 * sizes.image, 2),
        )

    def forward(self, walks: Walks) -> dict[str, Choices]:
        previous, pieces = walks.previous, split_into_pieces(walks.actions, self._max_repeats)
        seen = torch.cat([self.image(walks.features), self.action(previous)], -1)
        rows = torch.arange(seen.shape[1], device=seen.device)
        # Padding after the last scored step is cut into pieces too, and those are left out.
        count = int((pieces.numbers * walks.scored).max()) + 1
        first_steps = (~pieces.starts).to(torch.uint8).argsort(dim=0, stable=True)[:count]
        question = self.read(walks.tokens).expand(count, -1, -1)
        plans, _ = self.planner(torch.cat([seen[first_steps, rows], question], -1))
        plans = plans[pieces.numbers.clamp(max=count - 1), rows]
        control = self.controller(torch.cat([seen, plans.roll(1, 0)], -1))
        repeats = (walks.labels == previous).long()
        return {
            "planner": Choices(self.head(plans), walks.labels, walks.scored & pieces.starts),
            "controller": Choices(control, repeats, walks.scored & pieces.free),
        }

    def step(self, features: Tensor, question: Tensor, previous: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Pieces follow the actions really taken, so that an expert's history is split as in training."""
        plan, offered, action, length = state.split(self._state_parts, 1)
        taken = previous[:, None]
        started = (taken != action) | (length >= self._max_repeats)
        plan, length = torch.where(started, offered, plan), torch.where(started, 1, length + 1)

        seen = torch.cat([self.image(features), self.action(previous)], 1)
        offered = self.planner(torch.cat([seen, question], 1)[None], plan[None].contiguous())[1][0]
        control = self.controller(torch.cat([seen, plan], 1))
        if not self.training:  # the controller decides, where in training the two blend for sampling
            control = NEVER * (1.0 - functional.one_hot(control.argmax(1), 2))
        forced = (taken == START) | (length >= self._max_repeats)
        hand_back, repeat = control.log_softmax(1).split(1, 1)
        hand_back, repeat = hand_back.masked_fill(forced, 0), repeat.masked_fill(forced, NEVER)
        again = torch.where(functional.one_hot(previous, ACTIONS).bool(), repeat, NEVER)
        logits = torch.logaddexp(hand_back + self.head(offered).log_softmax(1), again)
        return logits, offered, torch.cat([plan, offered, taken, length], 1)
