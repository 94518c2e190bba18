"""Each worker plays by search, and learns from windows of the replay that it has reanalysed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from torch import nn

from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.off_policy import Batches, OffPolicy
from hogwild.algorithms.common.replay.buffer import Sample
from hogwild.algorithms.efficientzero.diagnostics import Diagnostics, UpdateRecord
from hogwild.algorithms.efficientzero.loss import PLAYED_AT, POLICY, efficientzero_loss, make_targets
from hogwild.algorithms.efficientzero.model import EfficientZeroModel, Searcher
from hogwild.algorithms.efficientzero.networks import picture_axes
from hogwild.algorithms.efficientzero.passes import Course
from hogwild.algorithms.efficientzero.settings import Settings
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Group, Observation, Target, WorkerContext
from hogwild.networks.distributions import distribution_for
from hogwild.processes.shared_memory import Shape

GROUP = "model"
SHIFT_SHARE = 1 / 24  # of a side: 4 pixels of 96
BRIGHTNESS_DEVIATION = 0.05


@dataclass(frozen=True, kw_only=True)
class EfficientZero(OffPolicy):
    settings: Settings
    optimizer: Optimizer

    def groups(self) -> Mapping[str, Group]:
        target = Target(module="target", every=self.settings.target_period)
        return {GROUP: Group(module="online", optimizer=self.optimizer, target=target)}

    def fuses(self, model: nn.Module) -> bool:
        return isinstance(model, EfficientZeroModel) and model.planning.fuses(model.online)

    def extra_columns(self) -> Mapping[str, Shape]:
        return {
            POLICY: Shape((distribution_for(self.spaces.action).size,), "float32"),
            PLAYED_AT: Shape((), "int64"),
        }

    def build_student(self, model: nn.Module, batches: Batches, context: WorkerContext) -> "PlanningStudent":
        assert isinstance(model, EfficientZeroModel)
        return PlanningStudent(self, model, batches, context)


class PlanningStudent:
    def __init__(
        self, algorithm: EfficientZero, model: EfficientZeroModel, batches: Batches, context: WorkerContext
    ) -> None:
        self._settings, self._model, self._batches, self._context = (
            algorithm.settings,
            model,
            batches,
            context,
        )
        self._online, self._target = (Searcher(part, model.planning) for part in (model.online, model.target))
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self._diagnostics = Diagnostics(context, model.online, self._online, algorithm.optimizer.weight_decay)

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        searcher, played_at = self._online, np.array(self._context.env_steps())
        if seeding:
            return None, {POLICY: np.array(1 / searcher.actions), PLAYED_AT: played_at}
        temperature = self._settings.temperature(self._context.progress())
        searcher.passes.load_weights()
        latent = searcher.passes.encode(observation)
        plan = searcher.plan(latent, self._random, temperature)
        self._diagnostics.acted(plan, searcher.values(latent), temperature)
        return plan.actions[:, None], {POLICY: plan.policy, PLAYED_AT: played_at}

    def update(self) -> Iterator[str]:
        settings, searcher, stage = self._settings, self._online, self._context.telemetry.stage
        sample = self._batches.draw(settings.unroll_steps + settings.td_steps)
        with stage("reanalyse"):
            self._model.update_target_statistics()
            self._target.passes.load_weights()
            targets = make_targets(sample, self._target, settings, self._context.env_steps(), self._random)
        self._context.heartbeat()
        with stage("forward pass"):
            course = self._course(sample)
            searcher.passes.load_weights()
            unrolled = searcher.passes.unroll(course, searcher.prefix_steps)
            losses, gradients = efficientzero_loss(
                unrolled,
                targets,
                course.compared,
                sample.weights,
                searcher.support,
                value_weight=settings.value_weight,
                consistency_weight=settings.consistency_weight,
            )
        self._context.heartbeat()
        with stage("backward pass"):
            searcher.passes.backward(gradients)
        errors = np.abs(
            searcher.support.values(unrolled.predictions[: len(sample.weights)]) - targets.values[0]
        )
        self._batches.set_priorities(sample, errors)
        self._diagnostics.updated(UpdateRecord(sample, course, targets, unrolled, losses, errors))
        yield GROUP

    def _course(self, sample: Sample) -> Course:
        """Past a window's end the actions are random, so that the model learns that none of them pays."""
        steps = self._settings.unroll_steps
        real, anything = (
            sample.real[:steps],
            self._random.integers(self._online.actions, size=sample.real.shape),
        )
        actions = np.where(sample.real, sample.actions[..., 0], anything)[:steps]
        # The replay has no observation from after a termination.
        compared = np.where(sample.terminal, sample.real[1 : steps + 1], real) & bool(
            self._settings.consistency_weight
        )
        first = {name: seen[0] for name, seen in sample.observations.items()}
        results = {name: seen[1 : steps + 1][compared] for name, seen in sample.observations.items()}
        for observation in (first, results):
            observation |= {
                name: augmented(observation[name], self._random) for name in self._settings.augmented
            }
        return Course(first, actions, compared, results)


def augmented(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shift each of a batch, repeating its edges, and scale it. An image's stacked frames change alike."""
    result = np.empty_like(images)
    gains = 1 + BRIGHTNESS_DEVIATION * random.standard_normal(len(images), np.float32).clip(-2, 2)
    for index, image in enumerate(images):
        for axis in picture_axes(image.shape):
            side = image.shape[axis]
            reach = int(side * SHIFT_SHARE + 0.5)
            image = image.take(np.arange(side) + random.integers(-reach, reach + 1), axis, mode="clip")
        image = image * gains[index]
        result[index] = np.minimum(image + 0.5, 255) if images.dtype == np.uint8 else image
    return result
