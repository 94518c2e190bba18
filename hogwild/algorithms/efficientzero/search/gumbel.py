"""Planning with Gumbel (Danihelka et al., 2022), which improves on the priors with very few simulations.

The root's actions are sampled without replacement and then halved, round by round. The policy is
softmax(logits + σ(q)), where σ(q) = (50 + the most visits) × value_scale × q, scaled to 0–1 over the tree.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from hogwild.algorithms.efficientzero.search.planner import Model, Plan, grow
from hogwild.algorithms.efficientzero.search.tree import Trees, normalised
from hogwild_envs.jit import kernel

BASE_VISITS = 50


@dataclass(frozen=True, kw_only=True)
class Gumbel:
    simulations: int
    discount: float
    candidates: int = 16
    value_scale: float = 0.1

    def plan(
        self,
        model: Model,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> Plan:
        """The action is the one that survives the halving. `temperature` scales the Gumbel noise."""
        batch, actions = logits.shape
        noise = temperature * random.gumbel(size=logits.shape) if random else np.zeros(logits.shape)
        due = halving(min(self.candidates, actions, self.simulations), self.simulations)
        policy, scale = np.empty((batch, actions)), float(self.value_scale)

        def select(trees: Trees, new: int) -> None:
            _select(*trees, new, due[new - 1], noise, scale, policy)

        trees = grow(model, values, logits, select, simulations=self.simulations, discount=self.discount)
        chosen, improved_values = np.empty(batch, np.int64), np.empty(batch)
        _conclude(*trees, noise, scale, chosen, policy, improved_values)
        return Plan(chosen, policy, improved_values, trees.edges[:, 0]["visits"])


@functools.cache
def halving(candidates: int, simulations: int) -> tuple[int, ...]:
    """For each simulation, how many visits the root's action must have had so far.

    Taking the best action with that count drops the worse half after each round.
    """
    rounds = max(1, math.ceil(math.log2(candidates)))
    due: list[int] = []
    visits = 0
    while len(due) < simulations:
        for _ in range(max(1, simulations // (rounds * candidates))):
            due += [visits] * candidates
            visits += 1
        candidates = max(min(2, candidates), candidates // 2)
    return tuple(due[:simulations])


@kernel(_nrt=False)
def _select(
    nodes: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    new: int,
    due: int,
    noise: np.ndarray,
    value_scale: float,
    scratch: np.ndarray,
) -> None:
    """Below the root, take the action whose share of the visits lags furthest behind the policy."""
    for tree in range(len(nodes)):
        scores, index = scratch[tree], 0
        _improve(nodes[tree, 0].estimate, edges[tree, 0], ranges[tree], value_scale, scores)
        best = _best_with(due, edges[tree, 0], scores, noise[tree])
        while edges[tree, index, best].child:
            index = edges[tree, index, best].child
            node, choices = nodes[tree, index], edges[tree, index]
            if node.visits > 1:
                _improve(node.estimate, choices, ranges[tree], value_scale, scores)
                _softmax(scores)
            best, greatest_lag = 0, -math.inf
            for action in range(len(choices)):
                share = scores[action] if node.visits > 1 else choices[action].prior
                lag = share - choices[action].visits / node.visits
                if lag > greatest_lag:
                    best, greatest_lag = action, lag
        nodes[tree, new].parent, nodes[tree, new].action = index, best


@kernel(_nrt=False)
def _conclude(
    nodes: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    noise: np.ndarray,
    value_scale: float,
    actions: np.ndarray,
    policy: np.ndarray,
    values: np.ndarray,
) -> None:
    """The value is the policy's: a mean over visits would count the bad actions that halving must try."""
    for tree in range(len(nodes)):
        choices, scores = edges[tree, 0], policy[tree]
        untried_q, most = _improve(nodes[tree, 0].estimate, choices, ranges[tree], value_scale, scores)
        actions[tree] = _best_with(most, choices, scores, noise[tree])
        _softmax(scores)
        values[tree] = 0.0
        for action in range(len(choices)):
            values[tree] += scores[action] * (choices[action].q if choices[action].visits else untried_q)


@kernel(_nrt=False, inline="always")
def _improve(
    estimate: float, edges: np.ndarray, bounds: np.ndarray, value_scale: float, out: np.ndarray
) -> tuple[float, int]:
    """Write logits + σ(q), and return the q given to untried actions and the most visits."""
    visits, most, mass, weighted = 0, 0, 1e-30, 0.0
    for action in range(len(edges)):
        edge = edges[action]
        if edge.visits:
            visits, most = visits + edge.visits, max(most, edge.visits)
            mass, weighted = mass + edge.prior, weighted + edge.prior * edge.q
    untried_q = (estimate + visits * weighted / mass) / (1 + visits)
    weight = (BASE_VISITS + most) * value_scale
    for action in range(len(edges)):
        edge = edges[action]
        out[action] = edge.logit + weight * normalised(
            edge.q if edge.visits else untried_q, bounds[0], bounds[1]
        )
    return untried_q, most


@kernel(_nrt=False, inline="always")
def _best_with(visits: int, edges: np.ndarray, scores: np.ndarray, noise: np.ndarray) -> int:
    best, best_score = 0, -math.inf
    for action in range(len(edges)):
        if edges[action].visits == visits and scores[action] + noise[action] > best_score:
            best, best_score = action, scores[action] + noise[action]
    return best


@kernel(_nrt=False, inline="always")
def _softmax(scores: np.ndarray) -> None:
    top, total = -math.inf, 0.0
    for action in range(len(scores)):
        top = max(top, scores[action])
    for action in range(len(scores)):
        scores[action] = math.exp(scores[action] - top)
        total += scores[action]
    for action in range(len(scores)):
        scores[action] /= total
