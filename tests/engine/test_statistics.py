import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn

from hogwild.engine.statistics import LargestReturn, SharedStatistics, WorkerStatistics
from hogwild.networks.normalisation import Normaliser
from hogwild.networks.spaces import Spaces

SPACE = Dict(
    vector=Box(-np.inf, np.inf, (2, 2)),
    last=Box(0, 255, (8, 9, 3), np.uint8),
    first=Box(0, 1e4, (2, 8, 8)),
    category=Discrete(3),
)


def batch(random, count):
    vector = random.normal([[1000, 0], [5, 0]], [[0.1, 1e-6], [0, 1e6]], (count, 2, 2))
    vector[random.random(count) < 0.3, 0, 0] = np.inf
    return {
        "vector": vector.astype(np.float32),
        "last": random.integers([10, 100, 256], size=(count, 8, 9, 3)).astype(np.uint8),
        "first": np.float32(random.random((count, 2, 8, 8)) * [[[1]], [[1e4]]]),
        "category": np.eye(3, dtype=np.float32)[random.integers(3, size=count)],
    }


def normaliser():
    return Normaliser(Spaces.of(SPACE, Discrete(2)))


@pytest.mark.parametrize("seed", range(3))
def test_all_workers_of_all_nodes_and_an_earlier_run_are_pooled(seed):
    random, model, seen = np.random.default_rng(seed), normaliser(), []
    for _ in ("the earlier run", "this one"):
        nodes = [SharedStatistics(model, 2) for _ in range(2)]
        for shared, worker in [(node, worker) for node in nodes for worker in range(2)] * 2:
            observation, counted = batch(random, 40), random.random(40) < 0.8
            WorkerStatistics(shared, model, worker).add_observations(observation, counted)
            seen.append({name: part[counted] for name, part in observation.items()})
        sent = []
        nodes[1].exchange(1, 2, lambda rows, sent=sent: sent.append(rows.clone()))
        nodes[0].exchange(0, 2, lambda rows, sent=sent: rows.add_(sent[0]))
        nodes[0].copy_into(model)
    everything = {name: np.concatenate([part[name] for part in seen]) for name in SPACE}
    scaled = model.arrays(everything)
    for name, axes in (("last", (0, 1, 2)), ("first", (0, 2, 3))):
        assert scaled[name].mean(axes) == pytest.approx(0, abs=1e-3)
        assert scaled[name].std(axes) == pytest.approx(1, abs=1e-3)
    vector, infinite = scaled["vector"].reshape(-1, 4), np.isinf(everything["vector"][:, 0, 0])
    assert (vector[infinite, 0] == 10).all() and vector[~infinite, 0].std() == pytest.approx(1, abs=0.03)
    assert vector[:, 1:].std(0) == pytest.approx([1, 0, 1], abs=1e-3)
    assert scaled["category"] is everything["category"]

    slow = model.eval()({name: torch.from_numpy(part) for name, part in everything.items()})
    torch.testing.assert_close(slow, {name: torch.from_numpy(part) for name, part in scaled.items()})


def test_both_forms_give_the_deviation_that_is_asked_for():
    model = Normaliser(Spaces.of(Box(-np.inf, np.inf, (2,)), Discrete(2)), 0.25)
    for training in (True, False):
        scaled = model.train(training)({"observation": torch.tensor([[2.0, np.inf]])})["observation"]
        assert scaled.tolist() == [[0.5, 2.5]]


def test_the_largest_return_restarts_only_at_a_termination_and_is_any_workers():
    model = nn.Sequential(LargestReturn(gamma=0.5, scaled_to=7.0))
    shared = SharedStatistics(model, 2)
    one, other = (WorkerStatistics(shared, model, worker) for worker in range(2))
    assert other.reward_factor == 1
    rewards, terminated = np.float32([[-2, 3], [-2, 3], [-2, 0]]), np.array([[0, 1], [0, 1], [0, 0]], bool)
    one.add_rewards(rewards, terminated)
    assert other.reward_factor == 7 / (2 + 1 + 0.5)
