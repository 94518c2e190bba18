"""Behaviour cloning by teacher forcing, on a task's stored demonstrations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from torch import nn

from hogwild.algorithms.common.on_policy import GROUP
from hogwild.algorithms.imitation.batches import EncodedWalk, WalkBatch, WalkModel, pad_walks
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.imitation.dagger import DaggerBuffer
from hogwild.algorithms.imitation.loader import DemonstrationDataset, DemonstrationLoader, FeatureFiles
from hogwild.algorithms.imitation.loss import (
    action_accuracy,
    curriculum_steps,
    inflection_weights,
    masked_loss,
)
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Algorithm, Group, WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.actor_critic import ModelPolicy
from hogwild.networks.distributions import distribution_for
from hogwild.networks.spaces import Spaces

DAGGER_MEMORY = 0.25  # of --cache-mb


@dataclass(frozen=True, kw_only=True)
class OfflineImitation(Algorithm):
    settings: ImitationConfig
    optimizer: Optimizer
    spaces: Spaces
    make_model: Callable[[], nn.Module]
    open_dataset: Callable[[], DemonstrationDataset]
    cache_mb: float
    features_folder: Path | None  # if features are kept on disk
    window_frames: int | None  # a model with no memory learns from one window of each walk
    steps_per_epoch: int

    def build_model(self) -> nn.Module:
        return self.make_model()

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(module="navigator", optimizer=self.optimizer)}

    def build_policy(self, model: nn.Module, *, greedy: bool) -> ModelPolicy:
        return ModelPolicy(model, distribution_for(self.spaces.action), greedy=greedy)

    def build_worker(
        self, model: nn.Module, context: WorkerContext
    ) -> tuple["DemonstrationBatches", "CloningLearner"]:
        agent = cast(WalkModel, model)
        source = DemonstrationBatches(self, agent, context)
        return source, CloningLearner(agent.navigator, self.settings.inflection_weight, context.telemetry)


class DemonstrationBatches:
    """The `Source`: epoch after epoch of demonstrations. With DAgger, its walks make every other batch."""

    def __init__(self, algorithm: OfflineImitation, agent: WalkModel, context: WorkerContext) -> None:
        self._algorithm, self._agent, self._context = algorithm, agent, context
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        settings, dataset, budget = algorithm.settings, algorithm.open_dataset(), algorithm.cache_mb * 2**20
        dagger_bytes = DAGGER_MEMORY * budget * bool(settings.dagger)
        cache_bytes = (budget - dagger_bytes) * settings.cache
        disk = FeatureFiles(algorithm.features_folder, agent.encoder) if algorithm.features_folder else None
        self._loader = DemonstrationLoader(
            dataset, agent.encoder, context, window=settings.window, cache_bytes=cache_bytes, disk=disk
        )
        self._dagger = DaggerBuffer(
            dataset,
            self._loader.demonstrations,
            agent,
            context,
            share=settings.dagger,
            limit_bytes=dagger_bytes,
        )
        self._batches = self._forever()

    def collect(self) -> WalkBatch:
        walks = next(self._batches)
        epochs = self._context.env_steps() / self._algorithm.steps_per_epoch
        self._context.telemetry.mean("epochs", epochs)
        if self._algorithm.settings.curriculum:
            walks = [walk.scoring_last(curriculum_steps(int(epochs))) for walk in walks]
        if frames := self._algorithm.window_frames:
            walks = [walk.window(frames, self._random.random()) for walk in walks]
        return pad_walks(walks, self._agent.tokens([walk.question for walk in walks]))

    def close(self) -> None:
        pass

    def _forever(self) -> Iterator[list[EncodedWalk]]:
        settings = self._algorithm.settings
        while True:
            for walks in self._loader.epoch(settings.batch_size):
                yield walks
                if settings.dagger:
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
