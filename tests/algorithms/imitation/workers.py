"""A worker's context, without a run."""

import numpy as np

from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry


def context(index=0, count=1, **counts):
    seeds = np.random.SeedSequence(index)
    return WorkerContext(
        index=index, count=count, seeds=seeds, telemetry=Telemetry(), heartbeat=int, **counts
    )
