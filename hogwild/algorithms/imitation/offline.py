"""BatchSource forcing on stored demonstrations, for EQA's navigators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from hogwild.algorithms.common.on_policy import GROUP
from hogwild.algorithms.imitation.batches import EncodedWalk, WalkBatch, as_batch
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
from hogwild.tasks.eqa.navigators import EqaAgent

DAGGER_MEMORY = 0.25  # of --cache-mb


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `hogwild.config.ImitationConfig`, from which these come with every default filled in."""

    dagger: float
    inflection_weight: float
    batch_size: int
    window: int
    cache: bool
    curriculum: bool


@dataclass(frozen=True, kw_only=True)
class OfflineImitation(Algorithm):
    settings: Settings
    optimizer: Optimizer
    spaces: Spaces
    make_model: Callable[[], nn.Module]
    open_dataset: Callable[[], DemonstrationDataset]
    cache_mb: float
    disk_cache: Path | None
    windows: bool  # the model has no memory, and learns from one window of each walk
    steps_per_epoch: int

    def build_model(self) -> nn.Module:
        return self.make_model()

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(module="navigator", optimizer=self.optimizer)}

    def build_policy(self, model: nn.Module, *, greedy: bool) -> ModelPolicy:
        return ModelPolicy(model, distribution_for(self.spaces.action), greedy=greedy)

    def build_worker(
        self, model: nn.Module, context: WorkerContext
    ) -> tuple["BatchSource", "CloningLearner"]:
        assert isinstance(model, EqaAgent)
        teacher = BatchSource(self, model, context)
        return teacher, CloningLearner(model.navigator, self.settings.inflection_weight, context.telemetry)


class BatchSource:
    """The `Source`: epoch after epoch of demonstrations. With DAgger, its walks make every other batch."""

    def __init__(self, algorithm: OfflineImitation, agent: EqaAgent, context: WorkerContext) -> None:
        self._algorithm, self._agent, self._context = algorithm, agent, context
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        settings, dataset, budget = algorithm.settings, algorithm.open_dataset(), algorithm.cache_mb * 2**20
        spare = DAGGER_MEMORY * budget * bool(settings.dagger)
        cache_bytes = (budget - spare) * settings.cache
        disk = FeatureFiles(algorithm.disk_cache, agent.encoder) if algorithm.disk_cache else None
        self._loader = DemonstrationLoader(
            dataset, agent.encoder, context, window=settings.window, cache_bytes=cache_bytes, disk=disk
        )
        shown = self._loader.demonstrations
        self._aggregate = DaggerBuffer(
            dataset, shown, agent, context, share=settings.dagger, limit_bytes=spare
        )
        self._batches = self._forever()

    def collect(self) -> WalkBatch:
        lessons = next(self._batches)
        epochs = self._context.env_steps() / self._algorithm.steps_per_epoch
        self._context.telemetry.mean("epochs", epochs)
        if self._algorithm.settings.curriculum:
            lessons = [lesson.scoring_last(curriculum_steps(int(epochs))) for lesson in lessons]
        if self._algorithm.windows:
            lessons = list(map(EncodedWalk.window, lessons, self._random.random(len(lessons))))
        return as_batch(lessons, self._agent.tokens([lesson.question for lesson in lessons]))

    def close(self) -> None:
        pass

    def _forever(self) -> Iterator[list[EncodedWalk]]:
        settings = self._algorithm.settings
        while True:
            for lessons in self._loader.epoch(settings.batch_size):
                yield lessons
                if settings.dagger:
                    yield self._aggregate.sample(len(lessons))


@dataclass(frozen=True)
class CloningLearner:
    """The `Learner`."""

    navigator: nn.Module
    inflection_weight: float
    telemetry: Telemetry

    def learn(self, batch: WalkBatch) -> Iterator[str]:
        walks = batch.walks
        with self.telemetry.stage("backward pass"):
            heads = self.navigator(walks)
            weights = inflection_weights(walks.labels, walks.previous, self.inflection_weight)
            losses = {name: masked_loss(choices, weights) for name, choices in heads.items()}
            losses["total"] = sum(losses.values())  # type: ignore[assignment]
            losses["total"].backward()
        scored = int(walks.scored.sum())
        for name, loss in losses.items():
            self.telemetry.mean(f"loss/{name}", loss.item(), weight=scored)
        self.telemetry.mean("action_accuracy", action_accuracy(heads.values(), walks.scored), weight=scored)
        yield GROUP
