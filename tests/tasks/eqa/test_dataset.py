"""Imitation on EQA's demonstrations."""

import itertools

import pytest
import torch

from algorithms.imitation.workers import context
from hogwild.algorithms.imitation.dagger import DaggerBuffer
from hogwild.training.preparation import prepare
from tasks.eqa.small import request_of

STOP, FORWARD, LEFT, RIGHT = range(4)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("epochs", "scored"), [(0.9, 5), (2, 15)])
def test_the_curriculum_scores_five_more_actions_each_epoch(settings, epochs, scored):
    setup = prepare(request_of(settings, {"mode": "train", "imitation": {"curriculum": True}}), None)
    algorithm = setup.algorithm
    worker = context(env_steps=lambda: epochs * algorithm.steps_per_epoch)
    walks = algorithm.build_worker(setup.model, worker)[0].collect()
    for actions, mask in zip(walks.actions.T, walks.scored.T, strict=True):
        length = actions.tolist().index(STOP) + 1
        assert mask.nonzero()[:, 0].tolist() == list(range(max(0, length - scored), length))


def test_dagger_labels_the_learners_own_walks(settings):
    setup = prepare(request_of(settings, {"mode": "train"}), None)
    dataset, agent = setup.task.open_dataset(), setup.algorithm.build_model()
    demo = max(dataset.demonstrations, key=len)
    with torch.no_grad():
        agent.navigator.head.bias[LEFT] = 100

    def walk(share):
        buffer = DaggerBuffer(dataset, [demo], agent, context(progress=lambda: 1), share=share, limit_bytes=1)
        return buffer.sample(1)[0]

    guided, spinning = walk(0.0), walk(1.0)
    assert guided.actions.tolist() == guided.labels.tolist() == demo.actions[:12].tolist()
    assert spinning.actions.tolist() == [LEFT] * 12
    assert len(list(itertools.groupby(spinning.labels))) > 1  # as it turns, the expert's advice changes
