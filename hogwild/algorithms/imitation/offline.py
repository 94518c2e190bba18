"""Behaviour cloning by teacher forcing, on a task's stored demonstrations."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from hogwild.algorithms.common.demonstrations import DemonstrationDataset
from hogwild.algorithms.common.on_policy import GROUP
from hogwild.algorithms.imitation.batches import EncodedWalk, WalkBatch, WalkModel, pad_walks
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.imitation.dagger import DaggerBuffer
from hogwild.algorithms.imitation.loader import DemonstrationLoader, FeatureFiles
from hogwild.algorithms.imitation.loss import (
    action_accuracy,
    curriculum_steps,
    inflection_weights,
    masked_loss,
)
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry

DAGGER_MEMORY = 0.25  # of --cache-mb


class DemonstrationBatches:
    """The `Source`: epoch after epoch of demonstrations. With DAgger, its walks make every other batch."""

    def __init__(
        self,
        config: ImitationConfig,
        dataset: DemonstrationDataset,
        agent: WalkModel,
        context: WorkerContext,
        *,
        memory_bytes: float,
        features_folder: Path | None,
        window_frames: int | None,  # a model with no memory learns from one window of each walk
        steps_per_epoch: int,
    ) -> None:
        self._config, self._agent, self._context = config, agent, context
        self._window_frames, self._steps_per_epoch = window_frames, steps_per_epoch
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        dagger_bytes = DAGGER_MEMORY * memory_bytes if config.dagger else 0
        cache_bytes = memory_bytes - dagger_bytes if config.cache else 0
        disk = FeatureFiles(features_folder, agent.encoder) if features_folder else None
        self._loader = DemonstrationLoader(
            dataset, agent.encoder, context, window=config.window, cache_bytes=cache_bytes, disk=disk
        )
        self._dagger = DaggerBuffer(
            dataset,
            self._loader.demonstrations,
            agent,
            context,
            share=config.dagger,
            limit_bytes=dagger_bytes,
        )
        self._batches = self._forever()

    def collect(self) -> WalkBatch:
        walks = next(self._batches)
        epochs = self._context.env_steps() / self._steps_per_epoch
        self._context.telemetry.mean("epochs", epochs)
        if self._config.curriculum:
            walks = [walk.scoring_last(curriculum_steps(int(epochs))) for walk in walks]
        if frames := self._window_frames:
            walks = [walk.window(frames, self._random.random()) for walk in walks]
        return pad_walks(walks, self._agent.tokens([walk.question for walk in walks]))

    def close(self) -> None:
        pass

    def _forever(self) -> Iterator[list[EncodedWalk]]:
        while True:
            for walks in self._loader.epoch(self._config.batch_size):
                yield walks
                if self._config.dagger:
                    yield self._dagger.sample(len(walks))


@dataclass(frozen=True)
class CloningLearner:
    """The `Learner`: the cross-entropy of each of the navigator's heads."""

    navigator: nn.Module
    inflection_weight: float
    telemetry: Telemetry

    def learn(self, batch: WalkBatch) -> Iterator[str]:
        with self.telemetry.stage("backward pass"):
            heads = self.navigator(batch)
            weights = inflection_weights(batch.labels, batch.previous, self.inflection_weight)
            losses = {name: masked_loss(head, weights) for name, head in heads.items()}
            losses["total"] = sum(losses.values())  # type: ignore[assignment]
            losses["total"].backward()
        scored = int(batch.scored.sum())
        for name, loss in losses.items():
            self.telemetry.mean(f"loss/{name}", loss.item(), weight=scored)
        self.telemetry.mean("action_accuracy", action_accuracy(heads.values(), batch.scored), weight=scored)
        yield GROUP
