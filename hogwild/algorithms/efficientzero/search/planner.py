"""What a search needs and gives, and its loop: one call of the model for each simulation of a batch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from hogwild.algorithms.efficientzero.search.tree import Trees, expand


class Outcome(NamedTuple):
    """A model's prediction of one step in each tree."""

    rewards: np.ndarray  # [B]
    values: np.ndarray  # [B], of the states reached
    logits: np.ndarray  # [B, A], the priors there


class Model(Protocol):
    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> Outcome:
        """In each tree, take an action from the state numbered in `parents`, and number the result `new`.

        The model keeps the states, and the roots are number 0. An ended episode gives zeros from then on.
        """
        ...


class Plan(NamedTuple):
    actions: np.ndarray  # [B]
    policy: np.ndarray  # [B, A], an improvement on the priors
    values: np.ndarray  # [B]
    visits: np.ndarray  # [B, A]


class Planner(Protocol):
    @property
    def simulations(self) -> int: ...

    def plan(
        self,
        model: Model,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> Plan:
        """Search from roots with these [B] values and [B, A] logits; without `random`, with no noise."""
        ...


def grow(
    model: Model,
    values: np.ndarray,
    logits: np.ndarray,
    select: Callable[[Trees, int], None],
    *,
    simulations: int,
    discount: float,
) -> Trees:
    """`select` sets the parent and the action of the next node of each tree."""
    trees = Trees.empty(len(logits), simulations + 1, logits.shape[1])
    parents, actions = trees.nodes["parent"].T, trees.nodes["action"].T
    outcome = Outcome(np.zeros(len(values)), values, logits)
    for new in range(simulations + 1):
        if new:
            select(trees, new)
            outcome = model(new, parents[new], actions[new])
        expand(*trees, new, *(np.ascontiguousarray(part, np.float32) for part in outcome), float(discount))
    return trees
