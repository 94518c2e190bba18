"""The compiled searches against their plain twins, and on problems that are solved on paper."""

import numpy as np
import pytest
import scipy.special

from algorithms.efficientzero import plain_search
from hogwild.algorithms.efficientzero.search import Gumbel, Puct, SearchStep, halving

BATCH = 12
SIZES = [(1, 3), (2, 1), (2, 9), (5, 3), (5, 24), (18, 50)]  # actions, simulations


class Tables:
    """A deterministic problem as [state, action] tables, and a model of it that starts in `roots`."""

    def __init__(self, following, rewards, roots, values=None, logits=None):
        self.following, self.rewards = np.array(following), np.float32(rewards)
        self.values = np.zeros(len(rewards), np.float32) if values is None else np.float32(values)
        self.logits = np.zeros_like(self.rewards) if logits is None else np.float32(logits)
        self.states, self.calls = [np.array(roots)], 0

    @classmethod
    def drawn(cls, actions, seed):
        random, shape = np.random.default_rng(seed), (40, actions)
        rewards, logits = random.normal(size=(2, *shape))
        return cls(random.integers(40, size=shape), rewards, range(BATCH), random.normal(size=40), logits)

    def __call__(self, new, parents, actions):
        before = np.array(self.states)[parents, np.arange(len(parents))]
        after = self.following[before, actions]
        self.states[new:], self.calls = [after], self.calls + 1
        return SearchStep(self.rewards[before, actions], self.values[after], self.logits[after])

    def plan(self, planner, *noise):
        return planner.plan(self, self.values[self.states[0]], self.logits[self.states[0]], *noise)

    def plain(self, root):
        states = {0: root}

        def step(new, parent, action):
            after = states[new] = self.following[states[parent], action]
            return float(self.rewards[states[parent], action]), *self.prediction(after)

        return step

    def prediction(self, state):
        return float(self.values[state]), self.logits[state].tolist()


@pytest.mark.parametrize(("actions", "simulations"), SIZES)
@pytest.mark.parametrize("noisy", [False, True])
def test_puct_matches_its_twin(actions, simulations, noisy):
    problem, settings = Tables.drawn(actions, simulations), {"simulations": simulations, "discount": 0.9}
    plan = problem.plan(Puct(**settings), np.random.default_rng(1) if noisy else None)
    assert problem.calls == simulations
    same = np.random.default_rng(1)
    noise, ties = same.dirichlet([0.3] * actions, BATCH), same.random((BATCH, simulations + 1, actions))
    for root in range(BATCH):
        value, logits = problem.prediction(root)
        if noisy:
            logits = np.log(0.75 * scipy.special.softmax(logits) + 0.25 * noise[root]).tolist()
        tied = ties[root].tolist() if noisy else None
        visits, worth = plain_search.puct(problem.plain(root), value, logits, ties=tied, **settings)
        assert plan.visits[root].tolist() == visits
        assert plan.values[root] == pytest.approx(worth)
        assert plan.policy[root] == pytest.approx(np.array(visits) / simulations)


@pytest.mark.parametrize(("actions", "simulations"), SIZES)
@pytest.mark.parametrize("temperature", [0.0, 0.5])
def test_gumbel_matches_its_twin(actions, simulations, temperature):
    problem, settings = Tables.drawn(actions, simulations), {"simulations": simulations, "discount": 0.9}
    plan = problem.plan(Gumbel(**settings), np.random.default_rng(1) if temperature else None, temperature)
    assert problem.calls == simulations
    noise = temperature * np.random.default_rng(1).gumbel(size=(BATCH, actions))
    for root in range(BATCH):
        action, policy, worth, visits = plain_search.gumbel(
            problem.plain(root), *problem.prediction(root), noise=noise[root], **settings
        )
        assert (plan.actions[root], plan.visits[root].tolist()) == (action, visits)
        assert plan.policy[root] == pytest.approx(policy, abs=1e-5)
        assert plan.values[root] == pytest.approx(worth, abs=1e-5)


def test_halving_spends_each_round_on_half_as_many():
    assert halving(4, 16) == (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5)
    assert halving(1, 3) == (0, 1, 2)


@pytest.mark.parametrize("kind", [Puct, Gumbel])
@pytest.mark.parametrize(("discount", "best"), [(0.9, 1), (0.3, 0)])
def test_waiting_pays_only_if_the_discount_is_mild(kind, discount, best):
    """Take 1 and stop, or take 4 two steps later: 3.24 at a discount of 0.9, and 0.36 at 0.3."""
    problem = Tables([[3, 1], [2, 2], [3, 3], [3, 3]], [[1, 0], [0, 0], [4, 4], [0, 0]], roots=[0])
    plan = problem.plan(kind(simulations=200, discount=discount))
    assert plan.actions[0] == plan.policy[0].argmax() == best
    assert plan.values[0] == pytest.approx(max(1, 4 * discount**2), rel=0.25)


@pytest.mark.parametrize("planner", [Puct(simulations=50, discount=1), Gumbel(simulations=8, discount=1)])
def test_bait_before_a_cliff_is_refused_against_the_prior(planner):
    """The likelier action gives 1 and then −5; the other gives nothing."""
    problem = Tables([[1, 2], [2, 2], [2, 2]], [[1, 0], [-5, -5], [0, 0]], [0], logits=[[1, 0]] * 3)
    assert problem.plan(planner).actions[0] == 1


@pytest.mark.parametrize("kind", [Puct, Gumbel])
def test_a_corridor_is_walked_towards_its_nearer_end(kind):
    """Cells 0 to 5; leaving by either end pays 1, and cell 6 is outside."""
    following = [[6 if cell == 0 else cell - 1, cell + 1] for cell in range(6)] + [[6, 6]]
    rewards = [[cell == 0, cell == 5] for cell in range(7)]
    plan = Tables(following, rewards, roots=range(6)).plan(kind(simulations=100, discount=0.8))
    assert plan.actions.tolist() == [0, 0, 0, 1, 1, 1]


def test_gumbel_finds_an_unlikely_arm_with_one_pull_each_and_puct_does_not():
    def bandit():
        return Tables([[1] * 4] * 2, [[0.5, 0.4, 0.4, 1], [0] * 4], [0], logits=[[2, 1, 1, 0], [0] * 4])

    assert bandit().plan(Gumbel(simulations=4, discount=1)).actions[0] == 3
    assert bandit().plan(Puct(simulations=4, discount=1)).actions[0] == 0


@pytest.mark.parametrize(("temperature", "share"), [(1.0, 0.75), (0.5, 0.9)])
def test_among_equal_arms_gumbel_samples_the_tempered_prior(temperature, share):
    problem = Tables([[0, 0]], [[0, 0]], [0] * 4000, logits=[[np.log(3), 0]])
    plan = problem.plan(Gumbel(simulations=2, discount=1), np.random.default_rng(0), temperature)
    assert np.mean(plan.actions == 0) == pytest.approx(share, abs=0.02)


def test_puct_samples_tempered_visits():
    problem = Tables([[0, 0]], [[0, 0]], [0] * 4000, logits=[[np.log(3), 0]])
    plan = problem.plan(Puct(simulations=8, discount=1, noise_share=0), np.random.default_rng(0), 0.5)
    squares = plan.visits**2
    assert np.mean(plan.actions == 0) == pytest.approx(np.mean(squares[:, 0] / squares.sum(1)), abs=0.02)
