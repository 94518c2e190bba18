import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from algorithms.helpers import ManualRun, clock
from hogwild.algorithms.common.off_policy import Transitions
from hogwild.algorithms.common.replay.sum_tree import leaves_of
from hogwild.algorithms.dqn.config import DQNConfig
from hogwild.algorithms.dqn.loss import cross_entropies, huber_losses, project
from hogwild.algorithms.dqn.networks import expected_returns
from hogwild.builders import build_policy
from hogwild.config.resolve import with_defaults
from hogwild.config.run import TrainConfig
from hogwild.networks.blocks import NoisyLinear

ATOMS = np.float32([-1, 0, 1])
SEEN = {"observation": tensor([[1.0, 0.5]])}


def projected(chances, reward, discount, support=ATOMS):
    return project(np.float32([chances]), np.float32([reward]), np.float32([discount]), support)[0]


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.5, 0, [0, 0.5, 0.5]),
        (0, 0, [0, 1, 0]),
        (0, 1, [0.2, 0.3, 0.5]),
        (1, 1, [0, 0.2, 0.8]),
        (-9, 1, [1, 0, 0]),
        (0, 0.5, [0.1, 0.65, 0.25]),
    ],
)
def test_worked_projections(reward, discount, expected):
    assert projected([0.2, 0.3, 0.5], reward, discount) == pytest.approx(expected)


@given(st.integers(2, 51), st.floats(-12, 12), st.floats(0, 1))
def test_the_projection_agrees_with_the_papers_formula(atoms, reward, discount):
    support = np.linspace(-10, 10, atoms, dtype=np.float32)
    chances = np.random.default_rng(atoms).dirichlet(np.ones(atoms))
    moved = (reward + discount * support).clip(-10, 10)
    shares = (1 - abs(moved - support[:, None]) / (20 / (atoms - 1))).clip(0, 1)
    assert projected(chances, reward, discount, support) == pytest.approx(shares @ chances, abs=1e-5)


def test_the_huber_loss_is_square_and_then_linear():
    value, following = torch.zeros(2, requires_grad=True), tensor([1.0, 4], requires_grad=True)
    losses, errors = huber_losses(value, following, tensor([0.0, 1]), tensor([0.5, 0.5]), 1.0)
    losses.sum().backward()
    assert (losses.tolist(), errors.tolist()) == ([0.125, 2.5], [0.5, 3])
    assert value.grad.tolist() == [-0.5, -1] and following.grad is None


def test_the_cross_entropy_is_against_the_projection():
    logits = tensor([[0.25, 0.25, 0.5]]).log()
    losses, _ = cross_entropies(logits, torch.zeros(1, 3), tensor([0.5]), tensor([0.0]), tensor(ATOMS))
    assert losses.item() == pytest.approx(1.5 * math.log(2))


def test_rainbow_is_dqn_with_all_six_switches_on():
    for algo, on in (("dqn", False), ("rainbow", True)):
        config = with_defaults(TrainConfig(task="ALE/Pong-v5", algo=algo))
        dqn = config.get(DQNConfig)
        six = (
            dqn.double,
            dqn.dueling,
            dqn.distributional,
            dqn.noisy,
            dqn.n_step > 1,
            config.values["replay.prioritised"],
        )
        assert six == (on,) * 6


def test_dqn_sums_three_rewards_on_a_gymnasium_task():
    assert with_defaults(TrainConfig(task="CartPole-v1", algo="dqn")).get(DQNConfig).n_step == 3


def answer(network, outputs):
    """Make the last layer give `outputs`, whatever it sees."""
    with torch.no_grad():
        network.layers[-1].weight.zero_()
        network.layers[-1].bias.copy_(tensor(outputs).flatten())


@pytest.mark.parametrize(("double", "following"), [(False, 30), (True, 20)])
def test_double_lets_the_online_network_choose(double, following):
    learner, model = ManualRun("dqn", dqn={"double": double}).learner()
    answer(model.online, [1.0, 3, 2])
    answer(model.target, [10.0, 20, 30])
    _, error = learner.losses(
        Transitions(SEEN, tensor([[2]]), tensor([1.0]), tensor([0.5]), SEEN, None, None)
    )
    assert error.item() == 1 + 0.5 * following - 2


def test_dueling_adds_a_value_to_centred_advantages_for_each_atom():
    network = ManualRun("dqn", dqn={"dueling": True, "distributional": True, "atoms": 2}).model.online
    answer(network, [[10.0, 20], [1, 0], [2, 0], [6, 3]])
    assert network(SEEN).tolist() == [[[8, 19], [9, 19], [13, 22]]]


def test_distributional_acts_on_the_mean_of_its_atoms():
    settings = {"distributional": True, "atoms": 3, "return_range": (-1, 3), "epsilon": 0, "epsilon_steps": 1}
    learner, model = ManualRun("dqn", dqn=settings).work(2).learner()
    answer(model.online, np.log(np.float32([[0.5, 0.1, 0.4], [0.1, 0.8, 0.1], [0.8, 0.1, 0.1]])))
    assert expected_returns(model.online(SEEN), model.support)[0].tolist() == pytest.approx([0.8, 1, -0.4])
    assert learner.choose({"observation": np.ones((1, 2), np.float32)}, False)[0] == 1


@pytest.mark.parametrize("n_step", [1, 3])
def test_n_step_sums_that_many_rewards(n_step, monkeypatch):
    run, given = ManualRun("dqn", task=clock("dqn", terminates=True), dqn={"n_step": n_step}), set()
    learner, _ = run.work(38).learner()
    losses = learner.losses

    def spying(batch):
        ticks = (each["observation"][:, 0].tolist() for each in (batch.observations, batch.next_observations))
        given.update(zip(*ticks, batch.returns.tolist(), batch.discounts.tolist(), strict=True))
        return losses(batch)

    monkeypatch.setattr(learner, "losses", spying)
    run.work(40)  # so that no episode is under way
    given.clear()
    for _ in range(10):
        list(learner.update())
    assert given == (
        {(0, 1, 1, 0.5), (1, 2, 1, 0.5), (2, 3, 1, 0.5), (3, 4, 1, 0.5), (4, 4, 1, 0)}
        if n_step == 1
        else {(0, 3, 1.75, 0.125), (1, 4, 1.75, 0.125), (2, 4, 1.75, 0), (3, 4, 1.5, 0), (4, 4, 1, 0)}
    )


def test_prioritised_weighs_the_gradient_and_ranks_by_unweighted_errors(monkeypatch):
    replay = {"prioritised": True, "priority_exponent": 0.5, "priority_beta": 0.2, "seed_steps": 200}
    run, drawn = ManualRun("dqn", task=clock("dqn", faults={("reward", 1): 9.0}), replay=replay).work(50), []
    (learner, model), sample = run.learner(), run.replay.sample
    monkeypatch.setattr(run.replay, "sample", lambda *a, **k: drawn.append(sample(*a, **k)) or drawn[-1])
    answer(model.online, [0.0, 0, 0])
    answer(model.target, [0.0, 0, 0])
    for _ in range(20):
        model.online.layers[-1].bias.grad.zero_()
        list(learner.update())
    last = drawn[-1]
    priorities = leaves_of(run.replay.arrays["tree"])[last.indices]
    assert priorities == pytest.approx(np.sqrt(last.rewards[0]))
    beta = 0.2 + 0.8 * 50 / 200
    assert last.weights == pytest.approx(priorities**-beta, rel=1e-5) and last.weights.min() < 1
    assert model.online.layers[-1].bias.grad.sum().item() == pytest.approx(-last.weights.mean())
    assert not len(ManualRun("dqn").replay.arrays["tree"])


def test_noise_is_factorised_and_has_the_papers_scale():
    torch.manual_seed(0)
    layer = NoisyLinear(100, 50, scale=0.1)
    assert 0.099 < layer.weight.abs().max() <= 0.1 and layer.weight_deviation.unique() == 0.01
    inputs = torch.cat([torch.eye(100), torch.zeros(1, 100)])
    with torch.no_grad():
        noisy = torch.stack([layer(inputs) for _ in range(200)]) - layer.eval()(inputs)
    noise = (noisy[:, :-1] - noisy[:, -1:]) / 0.01
    assert torch.linalg.matrix_rank(noise[0], atol=1e-2) == 1
    assert noise.square().mean() == pytest.approx(2 / math.pi, rel=0.03)  # E|x| for each factor


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("noisy", [False, True])
def test_noisy_replaces_random_actions_and_is_off_in_evaluation(noisy, fused):
    run = ManualRun("dqn", fused=fused, dqn={"noisy": noisy})
    learner, model = run.learner()
    choices, _ = learner.choose({"observation": np.ones((50, 2), np.float32)}, False)
    assert len(np.unique(choices)) == (1 if noisy else 3)
    assert torch.equal(model.online(SEEN), model.online(SEEN)) != noisy
    build_policy(run.model, run.algorithm.spaces, greedy=True)
    assert torch.equal(run.model.online(SEEN), run.model.online(SEEN))


def test_epsilon_falls_with_the_steps_of_all_workers():
    run = ManualRun("dqn", 2)
    assert [run.work(steps).means()["epsilon"] for steps in (0, 50, 120)] == pytest.approx([1, 0.55, 0.1])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "rainbow"])
@pytest.mark.parametrize(("terminates", "values"), [(False, [2, 2]), (True, [1.9375, 1])])
def test_values_settle_on_the_discounted_return(algo, terminates, values):
    """Past a time limit the rewards would go on, and at γ = 0.5 they sum to 2."""
    settings = {"lr": 1e-2, "optimizer": {"schedule": "linear"}, "replay": {"updates_per_step": 2}}
    run = ManualRun(algo, task=clock(algo, terminates=terminates), **settings).work(200)
    _, found, _ = run.model.eval()({"observation": tensor([[0, 0.5], [4, 0.5]])}, torch.zeros(2, 0))
    assert found.tolist() == pytest.approx(values, abs=0.2)
