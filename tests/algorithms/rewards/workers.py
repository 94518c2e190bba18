"""A worker whose learner only keeps what it is given."""

import copy
from pathlib import Path

import numpy as np
import torch

from algorithms.helpers import build
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry

HOUSES = str(Path(__file__).parents[3] / "data/samples/houses.h5")


def rewarded(rollouts=1, *, always=None, **settings):
    """The rollouts that a learner gets, and the logged means. `always` is the only action taken."""
    kept, telemetry = [], Telemetry()

    class Keeper:
        def learn(self, rollout):
            kept.append(copy.deepcopy(rollout))
            yield from ()

    algorithm = build(**settings)
    algorithm.build_learner = lambda *_: Keeper()
    torch.manual_seed(0)
    model = algorithm.build_model()
    if always is not None:
        model.heads.policy.bias.data[always] = 100
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(1), telemetry=telemetry, heartbeat=lambda: None
    )
    source, learner = algorithm.build_worker(model, context)
    for _ in range(rollouts):
        list(learner.learn(source.collect()))
    return kept, {name: total / count for name, (total, count) in telemetry.drain().means.items()}
