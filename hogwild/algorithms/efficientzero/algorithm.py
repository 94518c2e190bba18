"""Each worker plays by search, and learns from windows of the replay that it has reanalysed."""

from collections.abc import Iterator, Mapping

import numpy as np
from torch import nn

from hogwild.algorithms.common.config import ReplayConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.off_policy import OffPolicyAlgorithm, OffPolicyLearner
from hogwild.algorithms.common.replay.buffer import ReplayBatch
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.diagnostics import Diagnostics, UpdateRecord
from hogwild.algorithms.efficientzero.loss import PLAYED_AT, POLICY, efficientzero_loss, make_targets
from hogwild.algorithms.efficientzero.model import EfficientZeroModel, Searcher, picture_names
from hogwild.algorithms.efficientzero.networks import picture_axes
from hogwild.algorithms.efficientzero.passes import UnrollInputs
from hogwild.engine.protocols import Group, Observation, Target, WorkerContext
from hogwild.processes.shared_memory import ArraySpec
from hogwild_envs.errors import InputError

GROUP = "model"
SHIFT_SHARE = 1 / 24  # how far augmentation moves an image, of its side: 4 pixels of 96
BRIGHTNESS_DEVIATION = 0.05


class EfficientZero(OffPolicyAlgorithm):
    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        if context.model == "resnet" and context.get(ReplayConfig).batch_size == 1:
            raise InputError("--model resnet's batch norm needs a --replay.batch-size of 2 or more.")
        super().__init__(context, make_model)

    def groups(self) -> Mapping[str, Group]:
        target = Target(module="target", every=self.get(EfficientZeroConfig).target_period)
        return {GROUP: Group(module="online", optimizer=self.optimizer, target=target)}

    def fuses(self, model: nn.Module) -> bool:
        return isinstance(model, EfficientZeroModel) and model.planning.fuses(model.online)

    def extra_columns(self) -> Mapping[str, ArraySpec]:
        return {
            POLICY: ArraySpec((self.distribution.size,), "float32"),
            PLAYED_AT: ArraySpec((), "int64"),
        }

    def build_learner(self, model: EfficientZeroModel, context: WorkerContext) -> "EfficientZeroLearner":
        return EfficientZeroLearner(self, model, context)


class EfficientZeroLearner(OffPolicyLearner):
    model: EfficientZeroModel

    def __init__(self, algorithm: EfficientZero, model: EfficientZeroModel, context: WorkerContext) -> None:
        super().__init__(algorithm, model, context)
        self._settings = settings = algorithm.get(EfficientZeroConfig)
        self._consistency_weight = settings.consistency_weight * settings.consistency
        pictures = picture_names(algorithm.spaces) if settings.augment else []
        self._augmented = [name for name in pictures if name != "semantic"]  # its numbers are categories
        self._online, self._target = (Searcher(part, model.planning) for part in (model.online, model.target))
        self._noise = np.random.default_rng(context.seeds.spawn(1)[0])  # of the search and the augmentation
        self._diagnostics = Diagnostics(context, model.online, self._online, algorithm.optimizer.weight_decay)

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        """The search's policy is stored with each step, so this takes the place of `act`."""
        searcher, played_at = self._online, np.array(self.env_steps)
        if seeding:
            return None, {POLICY: np.array(1 / searcher.actions), PLAYED_AT: played_at}
        temperature = self._settings.temperature_at(self.progress)
        searcher.passes.load_weights()
        latent = searcher.passes.encode(observation)
        plan = searcher.plan(observation, latent, self._noise, temperature)
        self._diagnostics.acted(plan, searcher.values(latent), temperature)
        return plan.actions[:, None], {POLICY: plan.policy, PLAYED_AT: played_at}

    def update(self) -> Iterator[str]:
        settings, searcher = self._settings, self._online
        sample = self.windows(settings.unroll_steps + settings.td_steps)
        with self.stage("reanalyse"):
            self.model.update_target_statistics()
            self._target.passes.load_weights()
            targets = make_targets(sample, self._target, settings, self.env_steps, self._noise)
        self.context.heartbeat()
        with self.stage("forward pass"):
            inputs = self._unroll_inputs(sample)
            searcher.passes.load_weights()
            unrolled = searcher.passes.unroll(inputs, searcher.prefix_steps)
            losses, gradients = efficientzero_loss(
                unrolled,
                targets,
                inputs.compared,
                sample.weights,
                searcher.support,
                value_weight=settings.value_weight,
                consistency_weight=self._consistency_weight,
            )
        self.context.heartbeat()
        with self.stage("backward pass"):
            searcher.passes.backward(gradients)
        first_values = searcher.support.values(unrolled.predictions[: len(sample.weights)])
        errors = np.abs(first_values - targets.values[0])
        self.set_priorities(sample, errors)
        self._diagnostics.updated(UpdateRecord(sample, inputs, targets, unrolled, losses, errors))
        yield GROUP

    def _unroll_inputs(self, sample: ReplayBatch) -> UnrollInputs:
        """Past a window's end the actions are random, so the model learns that none of them is rewarded."""
        steps = self._settings.unroll_steps
        random_actions = self._noise.integers(self._online.actions, size=sample.real.shape)
        actions = np.where(sample.real, sample.actions[..., 0], random_actions)[:steps]
        # The replay has no observation from after a termination.
        compared = np.where(sample.terminal, sample.real[1 : steps + 1], sample.real[:steps])
        compared &= bool(self._consistency_weight)
        first = {name: seen[0] for name, seen in sample.observations.items()}
        results = {name: seen[1 : steps + 1][compared] for name, seen in sample.observations.items()}
        for observation in (first, results):
            observation |= {name: augmented(observation[name], self._noise) for name in self._augmented}
        return UnrollInputs(first, actions, compared, results)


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
