"""Monte Carlo tree search of a batch of roots, with two selection rules: Gumbel and PUCT.

The model is any function, called once for each simulation of the whole batch; nothing here needs torch.
The trees are two arrays: `nodes` is [B, N] and `edges` is [B, N, A]. Node 0 is the root, and simulation
`n` adds node `n` to each tree.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from hogwild_envs.jit import kernel

ILLEGAL_BELOW = -1e8  # such a logit at a root marks an action that may not be taken
NARROWEST_RANGE = 0.01  # of action values; a smaller one would blow rounding errors up into preferences
BASE_VISITS = 50
EXPLORATION, EXPLORATION_VISITS = 1.25, 19652.0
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


class SearchStep(NamedTuple):
    """A model's prediction of one step in each tree."""

    rewards: np.ndarray  # [B]
    values: np.ndarray  # [B], of the states reached
    logits: np.ndarray  # [B, A], the priors there


class SearchModel(Protocol):
    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> SearchStep:
        """In each tree, take an action from the state numbered in `parents`, and number the result `new`.

        The model keeps the states, and the roots are number 0. An ended episode gives zeros from then on.
        """
        ...


class SearchResult(NamedTuple):
    actions: np.ndarray  # [B]
    policy: np.ndarray  # [B, A], an improvement on the priors
    values: np.ndarray  # [B]
    visits: np.ndarray  # [B, A]


class Planner(Protocol):
    """`Gumbel` or `Puct`."""

    @property
    def simulations(self) -> int: ...

    def plan(
        self,
        model: SearchModel,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> SearchResult:
        """Search from roots with these [B] values and [B, A] logits; without `random`, with no noise."""
        ...


class Trees(NamedTuple):
    nodes: np.ndarray
    edges: np.ndarray
    ranges: np.ndarray  # [B, 2]: each tree's least action value, and 1 / their range

    @classmethod
    def empty(cls, batch: int, nodes: int, actions: int) -> "Trees":
        return cls(
            np.zeros((batch, nodes), NODE), np.zeros((batch, nodes, actions), EDGE), np.zeros((batch, 2))
        )


def grow_trees(
    model: SearchModel,
    values: np.ndarray,
    logits: np.ndarray,
    select: Callable[[Trees, int], None],
    *,
    simulations: int,
    discount: float,
) -> Trees:
    """The search's loop. `select` sets the parent and the action of the next node of each tree."""
    trees = Trees.empty(len(logits), simulations + 1, logits.shape[1])
    parents, actions = trees.nodes["parent"].T, trees.nodes["action"].T
    outcome = SearchStep(np.zeros(len(values)), values, logits)
    for new in range(simulations + 1):
        if new:
            select(trees, new)
            outcome = model(new, parents[new], actions[new])
        expand(*trees, new, *(np.ascontiguousarray(part, np.float32) for part in outcome), float(discount))
    return trees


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


@dataclass(frozen=True, kw_only=True)
class Gumbel:
    """Planning with Gumbel (Danihelka et al., 2022), which improves on the priors with few simulations.

    The root's actions are sampled without replacement and then halved, round by round. The policy is
    softmax(logits + σ(q)), where σ(q) = (50 + the most visits) × value_scale × q, with q scaled to 0–1.
    """

    simulations: int
    discount: float
    candidates: int = 16
    value_scale: float = 0.1

    def plan(
        self,
        model: SearchModel,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> SearchResult:
        """The action is the one that survives the halving. `temperature` scales the Gumbel noise."""
        batch, actions = logits.shape
        noise = temperature * random.gumbel(size=logits.shape) if random else np.zeros(logits.shape)
        due = halving(min(self.candidates, actions, self.simulations), self.simulations)
        policy, scale = np.empty((batch, actions)), float(self.value_scale)

        def select(trees: Trees, new: int) -> None:
            _select_gumbel(*trees, new, due[new - 1], noise, scale, policy)

        trees = grow_trees(
            model, values, logits, select, simulations=self.simulations, discount=self.discount
        )
        chosen, improved_values = np.empty(batch, np.int64), np.empty(batch)
        _conclude(*trees, noise, scale, chosen, policy, improved_values)
        return SearchResult(chosen, policy, improved_values, trees.edges[:, 0]["visits"])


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
def _select_gumbel(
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


@dataclass(frozen=True, kw_only=True)
class Puct:
    """MuZero's rule (Schrittwieser et al., 2020), with EfficientZero's value for untried actions."""

    simulations: int
    discount: float
    noise_share: float = 0.25
    noise_concentration: float = 0.3

    def plan(
        self,
        model: SearchModel,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> SearchResult:
        """The policy is the share of the root's visits, and actions follow visits^(1 / temperature).

        Without `random`, ties go to the greater prior and the most visited action is taken.
        """
        batch, actions = logits.shape
        ties = np.zeros((batch, self.simulations + 1, actions))
        if random:
            noise = random.dirichlet(np.full(actions, self.noise_concentration), batch)
            priors = (1 - self.noise_share) * scipy.special.softmax(logits, 1) + self.noise_share * noise
            logits = np.where(logits < ILLEGAL_BELOW, logits, np.log(np.maximum(priors, 1e-30)))
            random.random(out=ties)
        counts = np.arange(self.simulations + 1)
        exploration = np.sqrt(counts) * (
            EXPLORATION + np.log((counts + EXPLORATION_VISITS + 1) / EXPLORATION_VISITS)
        )

        def select(trees: Trees, new: int) -> None:
            _select_puct(*trees, new, exploration, ties)

        trees = grow_trees(
            model, values, logits, select, simulations=self.simulations, discount=self.discount
        )
        root, edges = trees.nodes[:, 0], trees.edges[:, 0]
        visits = edges["visits"]
        if random:
            with np.errstate(divide="ignore"):
                scores = np.log(visits) + temperature * random.gumbel(size=visits.shape)
        else:
            scores = visits + edges["prior"] / 2
        return SearchResult(
            scores.argmax(1), visits / self.simulations, root["total"] / root["visits"], visits
        )


@kernel(_nrt=False)
def _select_puct(
    nodes: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    new: int,
    exploration: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Descend each tree to an untried action. `exploration` is the priors' weight, by visit count."""
    actions = edges.shape[2]
    for tree in range(len(nodes)):
        low, inverse_range = ranges[tree, 0], ranges[tree, 1]
        index, mean_q = 0, 0.0
        while True:
            choices = edges[tree, index]
            count = 1 if index else 0  # below the root, the parent's mean counts as one more sibling
            for action in range(actions):
                mean_q += choices[action].q
                count += choices[action].visits > 0
            mean_q /= max(count, 1)
            weight = exploration[int(nodes[tree, index].visits) - 1]
            best, best_score = 0, -math.inf
            for action in range(actions):
                edge = choices[action]
                if edge.logit < ILLEGAL_BELOW:
                    continue
                score = normalised(edge.q if edge.visits else mean_q, low, inverse_range)
                score += edge.prior * weight / (1 + edge.visits)
                if score == best_score:
                    rival = (ties[tree, index, best], choices[best].prior)
                    best = action if (ties[tree, index, action], edge.prior) > rival else best
                elif score > best_score:
                    best, best_score = action, score
            if not choices[best].child:
                break
            index = choices[best].child
        nodes[tree, new].parent, nodes[tree, new].action = index, best
