"""MuZero's selection rule (Schrittwieser et al., 2020), with EfficientZero's value for untried actions."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.special

from hogwild.algorithms.efficientzero.search.planner import Model, Plan, grow
from hogwild.algorithms.efficientzero.search.tree import Trees, normalised
from hogwild_envs.jit import kernel

EXPLORATION, EXPLORATION_VISITS = 1.25, 19652.0


@dataclass(frozen=True, kw_only=True)
class Puct:
    simulations: int
    discount: float
    noise_share: float = 0.25
    noise_concentration: float = 0.3

    def plan(
        self,
        model: Model,
        values: np.ndarray,
        logits: np.ndarray,
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> Plan:
        """The policy is the share of the root's visits, and actions follow visits^(1 / temperature).

        Without `random`, ties go to the greater prior and the most visited action is taken.
        """
        batch, actions = logits.shape
        ties = np.zeros((batch, self.simulations + 1, actions))
        if random:
            noise = random.dirichlet(np.full(actions, self.noise_concentration), batch)
            priors = (1 - self.noise_share) * scipy.special.softmax(logits, 1) + self.noise_share * noise
            logits = np.log(np.maximum(priors, 1e-30))
            random.random(out=ties)
        counts = np.arange(self.simulations + 1)
        urges = np.sqrt(counts) * (
            EXPLORATION + np.log((counts + EXPLORATION_VISITS + 1) / EXPLORATION_VISITS)
        )

        def select(trees: Trees, new: int) -> None:
            _select(*trees, new, urges, ties)

        trees = grow(model, values, logits, select, simulations=self.simulations, discount=self.discount)
        root, edges = trees.nodes[:, 0], trees.edges[:, 0]
        visits = edges["visits"]
        if random:
            with np.errstate(divide="ignore"):
                scores = np.log(visits) + temperature * random.gumbel(size=visits.shape)
        else:
            scores = visits + edges["prior"] / 2
        return Plan(scores.argmax(1), visits / self.simulations, root["total"] / root["visits"], visits)


@kernel(_nrt=False)
def _select(
    nodes: np.ndarray, edges: np.ndarray, ranges: np.ndarray, new: int, urges: np.ndarray, ties: np.ndarray
) -> None:
    """Descend each tree to an untried action. `urges` holds the weight of the priors, by visit count."""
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
            urge = urges[int(nodes[tree, index].visits) - 1]
            best, best_score = 0, -math.inf
            for action in range(actions):
                edge = choices[action]
                score = normalised(edge.q if edge.visits else mean_q, low, inverse_range)
                score += edge.prior * urge / (1 + edge.visits)
                if score == best_score:
                    rival = (ties[tree, index, best], choices[best].prior)
                    best = action if (ties[tree, index, action], edge.prior) > rival else best
                elif score > best_score:
                    best, best_score = action, score
            if not choices[best].child:
                break
            index = choices[best].child
        nodes[tree, new].parent, nodes[tree, new].action = index, best
