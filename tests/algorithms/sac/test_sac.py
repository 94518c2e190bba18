import math

import pytest
import torch
from torch import tensor
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from algorithms.helpers import ManualRun, clock
from hogwild.algorithms.sac import loss
from hogwild.algorithms.sac.networks import FeatureNormaliser, SquashedGaussianActor
from hogwild.networks.features import FlatFeatures

STATES = torch.linspace(-2, 2, 12).view(6, 2)


def imagined(ending, alpha):
    """J, for H = 3, γ = 0.5, rewards of 1, Q = 4 and log densities of -1."""
    ones = torch.ones(len(STATES))
    value, _ = loss.imagined_actor_loss(
        STATES,
        lambda state: (state, -ones),
        lambda *_: torch.stack([7 * ones, 4 * ones], 1),
        alpha,
        dynamics=lambda state, *_: (state, None),
        outcomes=lambda *_: (ones, ending * ones),
        horizon=3,
        gamma=0.5,
    )
    return -3 * value.item()


def test_worked_imagined_returns():
    assert imagined(-math.inf, 0) == pytest.approx(2.5)
    assert imagined(0, 0) == pytest.approx(1 + 0.5 * 0.5 + 0.25 * 0.25 * 4)  # the first reward is certain
    assert imagined(-math.inf, 0.1) == pytest.approx(2.5 + 0.1 * 1.75)


def actor_gradient(model, function, **keywords):
    torch.manual_seed(0)
    value, _ = function(STATES, model.actor, model.critic, 0.2, **keywords)
    return value, torch.autograd.grad(value, list(model.actor.parameters()))


def test_a_horizon_of_one_is_sacs_actor_loss():
    model = ManualRun("svg").model
    world = {"dynamics": model.world.dynamics, "outcomes": model.world.outcomes, "gamma": 0.9}
    plain = actor_gradient(model, loss.actor_loss)
    torch.testing.assert_close(actor_gradient(model, loss.imagined_actor_loss, horizon=1, **world), plain)
    assert actor_gradient(model, loss.imagined_actor_loss, horizon=2, **world)[0] != plain[0]


def test_the_actors_gradient_passes_through_imagined_steps():
    """With s' = s + a and Q = s, the loss at H = 3 is -γ²(s + 2a) / 3."""
    action = torch.zeros(1, 1, requires_grad=True)
    value, _ = loss.imagined_actor_loss(
        torch.zeros(1, 1),
        lambda _: (action, torch.zeros(1)),
        lambda state, _: state.expand(1, 2),
        0,
        dynamics=lambda state, action, _: (state + action, None),
        outcomes=lambda *_: (torch.zeros(1), tensor([-math.inf])),
        horizon=3,
        gamma=0.5,
    )
    value.backward()
    assert action.grad.item() == pytest.approx(-0.25 * 2 / 3)


def test_the_actor_and_critics_use_the_lesser_twin_and_the_entropy():
    twins, log_density = tensor([[3.0, 5], [8, 6]]), tensor([-1.0, 2])
    assert loss.soft_targets(tensor([1.0, 1]), tensor([0.5, 0]), twins, log_density, 2).tolist() == [3.5, 1]
    value, _ = loss.actor_loss(twins, lambda state: (state, log_density), lambda *_: twins, 2)
    assert value.item() == ((-2 - 3) + (4 - 6)) / 2


def test_the_critics_learn_from_their_targets_and_not_from_themselves():
    run = ManualRun("sac", sac={"temperature": 1e-9}).work(38)
    learner, model = run.learner()
    for twin, value in zip(model.target.twins, (20, 10), strict=True):
        twin[-1].weight.zero_()
        twin[-1].bias.fill_(value)
    next(learner.update())
    assert run.means()["value"] == pytest.approx(1 + 0.5 * 10)


@pytest.mark.slow
def test_values_settle_on_the_discounted_return():
    settings = {"lr": 1e-2, "optimizer": {"schedule": "linear"}, "replay": {"updates_per_step": 1}}
    run = ManualRun("sac", task=clock("sac", terminates=True), sac={"temperature": 1e-6}, **settings).work(
        200
    )
    _, found, _ = run.model({"observation": tensor([[tick, 0.5] for tick in (0, 3, 4)])}, torch.zeros(3, 0))
    assert found.tolist() == pytest.approx([1.9375, 1.5, 1], abs=0.2)


def test_log_densities_include_the_slope_of_tanh():
    torch.manual_seed(0)
    actor, states = SquashedGaussianActor(2, 3, (8,)).double(), STATES.double()
    action, log_density = actor(states)
    mean, log_std = actor.gaussian(states)
    squashed = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_density, squashed.log_prob(action).sum(1))
    _, log_std = actor.gaussian(1e6 * states)
    assert (log_std.min(), log_std.max()) == (-5, 2) and actor(1e6 * states)[1].isfinite().all()


def test_the_dynamics_are_judged_open_loop_on_real_steps_with_fed_back_states_detached():
    gain = tensor(2.0, requires_grad=True)
    states, known = tensor([1.0, 1, 1, 99]).view(4, 1, 1), tensor([[True], [True], [False]])
    value = loss.dynamics_loss(states, torch.zeros(3, 1, 1), known, lambda state, *_: (gain * state, None))
    value.backward()
    assert (value.item(), gain.grad.item()) == ((1 + 9) / 2, (2 * 1 * 1 + 2 * 3 * 2) / 2)


@pytest.mark.parametrize(("terminal", "weight"), [([1, 0, 0, 0], 1.5), ([0, 0], 1), ([1, 1], 1)])
def test_rare_terminal_steps_weigh_as_much_as_the_rest(terminal, weight):
    value = loss.termination_loss(torch.zeros(len(terminal)), tensor(terminal).bool())
    assert value.item() == pytest.approx(weight * math.log(2))


def test_deviations_are_clamped_on_use():
    normaliser = FeatureNormaliser(FlatFeatures({"x": (3,)}), adapts=True)
    normaliser.mean[:], normaliser.variance[:] = 1, tensor([0, 4, 1e6])
    assert normaliser({"x": torch.full((1, 3), 3.0)})[0].tolist() == pytest.approx([20, 1, 0.2])


def test_the_entropy_aim_follows_its_schedule_for_each_dimension():
    schedule = {"entropy_start": 0.5, "entropy_end": -1.5, "entropy_decay": 2}
    run, aims = ManualRun("sac", sac=schedule, replay={"updates_per_step": 0.5}), []
    for steps in (100, 200):
        run.work(steps - 2).means()
        aims.append(run.work(steps).means()["target_entropy"])
    assert aims == pytest.approx([2 * (-1.5 + 2 * 0.5**2), 2 * -1.5])


@pytest.mark.parametrize(("aim", "rises"), [(0.69, True), (-20, False)])
def test_the_temperature_rises_while_the_entropy_is_below_its_aim(aim, rises):
    run = ManualRun("sac", sac={"entropy_start": aim, "entropy_end": aim, "temperature_lr": 0.05}).work(60)
    assert run.model.temperature().item() > 0.11 if rises else run.model.temperature().item() < 0.09


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("image", [False, True])
def test_each_loss_trains_its_own_group_and_no_other(fused, image):
    run = ManualRun("svg", task=clock("svg", image=image), fused=fused, svg={"dynamics_updates": 2}).work(38)
    (learner, model), groups, order = run.learner(), run.algorithm.groups(), []
    for group in learner.update():
        order.append(group)
        trained = {name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
        assert trained == set(run.store.layout.members(group)), groups[group].module
        model.zero_grad(set_to_none=False)
    assert order == ["critic", "actor", "temperature", "dynamics", "dynamics", "outcomes"]


def test_the_actor_ignores_the_model_for_the_model_free_steps(monkeypatch):
    run, horizons, real = ManualRun("svg", svg={"model_free_steps": 50}), [], loss.imagined_actor_loss
    monkeypatch.setattr(
        loss, "imagined_actor_loss", lambda *a, **k: horizons.append(k["horizon"]) or real(*a, **k)
    )
    run.work(56)
    assert horizons == [1, 1, 3, 3] and run.updates("dynamics") == 4


@pytest.mark.slow
def test_the_world_model_learns_ticks_rewards_and_ends():
    task = clock("svg", terminates=True, faults={("reward", 2): -1.0})
    settings = {"optimizer": {"schedule": "linear"}, "replay": {"updates_per_step": 1}}
    model = ManualRun("svg", task=task, svg={"lr": 2e-2, "width": 16}, **settings).work(200).model
    states, actions = model.state({"observation": tensor([[t, 0.5] for t in range(5)])}), torch.zeros(5, 2)
    rewards, endings = model.world.outcomes(states, actions)
    assert rewards.tolist() == pytest.approx([1, -1, 1, 1, 1], abs=0.4)
    assert (endings > 0).tolist() == [False] * 4 + [True]
    torch.testing.assert_close(
        model.world.dynamics(states, actions, None)[0][:4], states[1:], atol=0.2, rtol=0
    )
