"""A batch of search trees as two arrays, and the steps that every selection rule shares.

Node 0 is the root, and simulation `n` adds node `n` to each tree. `nodes` is [B, N] and `edges` is
[B, N, A]; the helpers take one tree's rows.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild_envs.jit import kernel

NARROWEST_RANGE = 0.01  # of action values; a smaller one would blow rounding errors up into preferences

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("action", np.int32),  # the one that leads here
        ("reward", np.float64),  # for that action
        ("estimate", np.float64),  # the model's own value
        ("total", np.float64),  # of the estimate and every return backed up through here
        ("visits", np.float64),
        ("q", np.float64),  # reward + discount × total / visits
    ]
)
EDGE = np.dtype(
    [
        ("child", np.int32),  # 0 until the action is tried
        ("visits", np.int32),
        ("q", np.float64),
        ("prior", np.float64),
        ("logit", np.float64),
    ]
)


class Trees(NamedTuple):
    nodes: np.ndarray
    edges: np.ndarray
    ranges: np.ndarray  # [B, 2]: each tree's least action value, and 1 / their range

    @classmethod
    def empty(cls, batch: int, nodes: int, actions: int) -> "Trees":
        return cls(
            np.zeros((batch, nodes), NODE), np.zeros((batch, nodes, actions), EDGE), np.zeros((batch, 2))
        )


@kernel(_nrt=False)
def expand(
    nodes: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    new: int,
    rewards: np.ndarray,
    values: np.ndarray,
    logits: np.ndarray,
    discount: float,
) -> None:
    """Fill node `new` of every tree with the model's prediction, and back its value up to the root."""
    for tree in range(len(nodes)):
        node = nodes[tree, new]
        node.reward, node.estimate = rewards[tree], values[tree]
        _set_priors(edges[tree, new], logits[tree])
        _back_up(nodes[tree], edges[tree], new, discount)
        if new:
            low = high = node.q
            for other in range(1, new):
                q = nodes[tree, other].q
                low, high = min(low, q), max(high, q)
            ranges[tree, 0], ranges[tree, 1] = low, 1 / max(high - low, NARROWEST_RANGE)


@kernel(_nrt=False, inline="always")
def _set_priors(edges: np.ndarray, logits: np.ndarray) -> None:
    top, total = -math.inf, 0.0
    for action in range(len(edges)):
        top = max(top, logits[action])
    for action in range(len(edges)):
        edge = edges[action]
        edge.logit = logits[action] - top
        edge.prior = math.exp(edge.logit)
        total += edge.prior
    for action in range(len(edges)):
        edges[action].prior /= total


@kernel(_nrt=False, inline="always")
def _back_up(nodes: np.ndarray, edges: np.ndarray, leaf: int, discount: float) -> None:
    index, value = leaf, nodes[leaf].estimate
    while True:
        node = nodes[index]
        node.total += value
        node.visits += 1
        if not index:
            return
        node.q = node.reward + discount * node.total / node.visits
        edge = edges[node.parent, node.action]
        edge.child, edge.q = index, node.q
        edge.visits += 1
        index, value = node.parent, node.reward + discount * value


@kernel(_nrt=False, inline="always")
def normalised(q: float, low: float, inverse_range: float) -> float:
    return min(1.0, max(0.0, (q - low) * inverse_range))
