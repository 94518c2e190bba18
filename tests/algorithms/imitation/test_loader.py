"""The loader, on made-up demonstrations that belong to no task."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from algorithms.imitation.workers import context
from hogwild.algorithms.imitation.loader import DemonstrationLoader, FeatureFiles

HOUSES, WALKS = 7, 25


@dataclass(frozen=True, eq=False)
class Walk:
    scene: str
    question: str
    actions: np.ndarray
    poses: np.ndarray


class Dataset:
    """A frame is one pixel, which depends on the house and the pose."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.demonstrations = [
            Walk(str(k * HOUSES // WALKS), f"question {k}", random.integers(4, size=n), random.random((n, 3)))
            for k, n in enumerate(random.integers(1, 30, WALKS))
        ]

    def load_house(self, name):
        return int(name)

    def frames(self, house, poses):
        return (house + 200 * poses[:, None, None]).astype(np.uint8)


class Encoder(nn.Linear):
    def __init__(self, seed=0):
        torch.manual_seed(seed)
        super().__init__(3, 8)

    def forward(self, rgb):
        return super().forward(rgb.flatten(1).float())


def loader(worker, cache_bytes, disk=None):
    return DemonstrationLoader(Dataset(), Encoder(), worker, window=2, cache_bytes=cache_bytes, disk=disk)


def name(walk):
    return walk.question, walk.actions.tobytes()


@pytest.mark.parametrize("workers", [1, 3, 7])
def test_an_epoch_covers_every_episode_once(workers):
    loaders = [loader(context(index, workers), 0) for index in range(workers)]
    served = [encoded for one in loaders for batch in one.epoch(3) for encoded in batch]
    assert Counter(map(name, served)) == Counter(map(name, Dataset().demonstrations))


def test_the_cache_changes_no_batch_and_ends_the_loading():
    served, reports = {}, {}
    for limit in (0, 2000, 10**9):
        worker = context()
        one = loader(worker, limit)
        served[limit] = [batch for _ in range(3) for batch in one.epoch(3)]
        reports[limit] = worker.telemetry.drain()
        assert reports[limit].levels["cache/bytes"] <= limit
        for ours, theirs in zip(served[0], served[limit], strict=True):
            assert [(name(one), one.features.tobytes()) for one in ours] == [
                (name(one), one.features.tobytes()) for one in theirs
            ]
    none, some, everything = (report.levels["cache/cached_episodes"] for report in reports.values())
    assert 0 == none < some < everything == WALKS == reports[0].levels["cache/total_episodes"]
    assert (reports[0].counts["cache/loads"], reports[10**9].counts["cache/loads"]) == (3 * HOUSES, HOUSES)


def test_features_on_disk_serve_later_runs_of_the_same_encoder(tmp_path):
    def epoch(encoder):
        worker = context()
        batches = loader(worker, 0, FeatureFiles(tmp_path, encoder)).epoch(3)
        features = [encoded.features.tobytes() for batch in batches for encoded in batch]
        return features, worker.telemetry.drain().counts["cache/loads"]

    features, loads = epoch(Encoder())
    assert epoch(Encoder()) == (features, 0)
    next(tmp_path.glob("*/*.npy")).write_bytes(b"spoilt")
    assert epoch(Encoder()) == (features, 1)
    assert epoch(Encoder(seed=1))[1] == loads > 1
