import numpy as np
import pytest
import torch

from algorithms.imitation.workers import context
from hogwild.algorithms.imitation.dagger import mix_actions
from hogwild.config.request import Request
from hogwild.training.preparation import prepare
from hogwild_envs.errors import InputError

STOP = 0


def test_the_learner_takes_over_gradually_and_never_stops():
    expert, own, draws = np.array([1, 1, 1, STOP]), np.array([2, 2, STOP, 2]), np.array([0.1, 0.6, 0.1, 0.1])
    assert mix_actions(expert, own, draws, 1.0, 0.0).tolist() == [1, 1, 1, STOP]
    assert mix_actions(expert, own, draws, 1.0, 0.25).tolist() == [2, 1, 1, STOP]
    assert mix_actions(expert, own, draws, 1.0, 0.9).tolist() == [2, 2, 1, STOP]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "fused"), [("pointnav", True), ("pointnav", False), ("objectnav", True)])
def test_navigation_is_imitated_online_by_cross_entropy(task, fused):
    chosen = {"task": task, "algo": "imitation", "fused": fused, "mode": "train", "envs_per_worker": 4}
    setup = prepare(
        Request.of(chosen | {"scenes": "generated:train:6", "imitation": {"rollout_steps": 200}}), None
    )
    for parameter in setup.model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    source, learner = setup.algorithm.build_worker(setup.model, context())
    rollout = source.collect()
    assert rollout.rewards[rollout.terminated].min() > 2  # at first only the expert acts, and it succeeds
    errors = torch.tensor(learner.actor.outputs()).softmax(-1)
    errors -= torch.eye(errors.shape[-1])[rollout.choices[..., 0]]
    next(learner.learn(rollout))
    assert torch.allclose(setup.model.heads.policy.bias.grad, errors.sum(0).mean(0), atol=1e-2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task": "CartPole-v1"}, "has no expert"),
        ({"task": "pointnav", "imitation": {"curriculum": True}}, "--imitation.curriculum"),
        pytest.param({"task": "pointnav", "epochs": 1}, "--epochs", marks=pytest.mark.slow),
    ],
)
def test_what_needs_an_expert_or_demonstrations_is_refused_without(changes, cause):
    with pytest.raises(InputError, match=cause):
        prepare(Request.of({"algo": "imitation"} | changes), None)
