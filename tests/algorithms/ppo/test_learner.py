"""One worker's epochs, with the test in the place of the engine and of the other workers."""

import copy

import numpy as np
import pytest
import torch

from algorithms.helpers import build
from hogwild.algorithms.ppo.algorithm import PPOAutogradPass, PPOFusedPass
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry

SHORT = {"rollout_steps": 6, "epochs": 3, "minibatches": 2, "max_kl": 1e6}
SMALL = {"algo": "ppo", "envs_per_worker": 7, "network": {"widths": [32]}, "ppo": SHORT}
RECURRENT = SMALL | {"network": {"widths": [32], "memory": 16}}
NAVIGATION = RECURRENT | {"sim": {"max_steps": 8}}  # episodes both end in rollouts and outlast them


class OwnRecurrent(torch.nn.Module):
    state_size = 3

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.core = torch.nn.RNNCell(4, 3)

    def forward(self, observation, state):
        state = self.core(observation["observation"], state)
        return state[:, :2], state[:, 2], state


def shake(model, size, seed):
    random = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += size * torch.randn(parameter.shape, generator=random)


def untamed(algorithm):
    torch.manual_seed(0)
    model = algorithm.build_model()
    shake(model, 0.1, seed=0)
    return model


def learn(algorithm, model, *, drift, rollouts=3):
    """The learner, each update's gradients and the logged means, while the weights drift."""
    telemetry = Telemetry()
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(1), telemetry=telemetry, heartbeat=lambda: None
    )
    source, learner = algorithm.build_worker(model, context)
    gradients = []
    for _ in range(rollouts):
        for _ in learner.learn(source.collect()):
            gradients.append(
                {name: part.grad.clone() for name, part in model.named_parameters() if part.requires_grad}
            )
            model.zero_grad()
            shake(model, drift, seed=len(gradients))
    return learner, gradients, {name: total / n for name, (total, n) in telemetry.drain().means.items()}


@pytest.mark.parametrize(
    "settings",
    [
        NAVIGATION,
        NAVIGATION | {"task": "explore"},
        SMALL | {"task": "explore", "model": "mlp"},
        NAVIGATION | {"sim": {"max_steps": 8, "control": "velocity"}},
        SMALL | {"task": "Pendulum-v1"},
        SMALL | {"task": "CartPole-v1"},
        SMALL | {"task": "Taxi"},
        SMALL | {"task": "fused.helpers:Dials"},
        RECURRENT | {"task": "fused.helpers:Dials", "model": "gru", "envs_per_worker": 50},
    ],
    ids=["gru", "cnn", "cnn mlp", "gaussian gru", "gaussian mlp", "mlp", "masked", "parts", "parts gru"],
)
def test_fused_gradients_match_autograd_while_the_weights_move(settings):
    fused, plain = build(**settings), build(**settings, fused=False)
    model = untamed(fused)
    our_learner, ours, our_means = learn(fused, copy.deepcopy(model), drift=0.06)
    their_learner, theirs, their_means = learn(plain, model, drift=0.06)

    assert (type(our_learner.passes), type(their_learner.passes)) == (PPOFusedPass, PPOAutogradPass)
    assert our_means == pytest.approx(their_means, rel=2e-3, abs=1e-4)
    assert 0.05 < our_means["clip_fraction"] < 0.95 and len(ours) == 3 * 3 * 2
    for mine, reference in zip(ours, theirs, strict=True):
        for name, gradient in reference.items():
            torch.testing.assert_close(mine[name], gradient, rtol=0, atol=1e-3 * gradient.abs().max() + 1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        NAVIGATION,
        NAVIGATION | {"fused": False},
        NAVIGATION | {"model": "lstm"},
        SMALL | {"task": "CartPole-v1", "model": "algorithms.ppo.test_learner:OwnRecurrent", "network": {}},
        SMALL | {"task": "Pendulum-v1"},
        RECURRENT | {"task": "Pendulum-v1", "model": "gru"},
    ],
    ids=["fused", "gru", "lstm", "own", "continuous", "continuous gru"],
)
def test_with_unchanged_weights_the_sequences_replay_exactly(settings):
    algorithm = build(**settings)
    _, gradients, means = learn(algorithm, untamed(algorithm), drift=0)
    assert abs(means["kl"]) < 1e-7 and means["clip_fraction"] == 0 and means["epochs"] == 3
    assert all(gradient.any() for gradient in gradients[-1].values())


@pytest.mark.parametrize(("drift", "epochs"), [(1e-4, 3), (0.5, 1)])
def test_a_rollout_is_dropped_after_one_epoch_if_others_have_moved_the_policy_far(drift, epochs):
    algorithm = build(**NAVIGATION | {"ppo": SHORT | {"max_kl": 0.01}})
    _, gradients, means = learn(algorithm, untamed(algorithm), drift=drift, rollouts=1)
    assert means["epochs"] == epochs and len(gradients) == 2 * epochs


def test_there_are_never_more_minibatches_than_environments():
    algorithm = build(**SMALL | {"task": "CartPole-v1", "envs_per_worker": 1})
    assert len(learn(algorithm, untamed(algorithm), drift=0, rollouts=1)[1]) == 3
