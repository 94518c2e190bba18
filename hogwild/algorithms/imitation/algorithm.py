"""Imitation is offline if the task offers stored demonstrations, and otherwise asks its expert online."""

import dataclasses
from typing import cast

from torch import nn

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.algorithms.common.context import BaseAlgorithm, BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Environments
from hogwild.algorithms.common.on_policy import GROUP, OnPolicyAlgorithm
from hogwild.algorithms.common.rollout import RolloutCollector
from hogwild.algorithms.imitation.batches import WalkModel
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.imitation.offline import CloningLearner, DemonstrationBatches
from hogwild.algorithms.imitation.online import HasExpert, LabellingCollector, OnlineCloningLearner
from hogwild.engine.protocols import Algorithm, Group, Learner, WorkerContext
from hogwild.specs import Offer
from hogwild_envs.errors import InputError


def build(context: BuildContext, make_model: ModelMaker) -> Algorithm:
    if Offer.DEMONSTRATIONS in context.offers:
        return OfflineImitation(context, make_model)
    return OnlineImitation(context, make_model)


class OnlineImitation(OnPolicyAlgorithm):
    """It trains the critic too, on the returns that it sees, so that A3C or PPO can carry on from it."""

    settings: A3CConfig

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        rollout_steps = context.get(ImitationConfig).rollout_steps
        super().__init__(context, make_model, context.get(A3CConfig).changed(rollout_steps=rollout_steps))
        if not self.envs.has_expert:
            raise InputError(
                "--algo imitation has no expert for this body: the expert knows only the built-in steps. "
                "Leave out --sim.control, or choose --algo a3c or ppo."
            )

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[RolloutCollector, Learner]:
        config, steps = self.get(ImitationConfig), self.settings.rollout_steps
        actor = self.build_actor(model)
        # A fused rollout would play its steps without asking the expert.
        stepwise = dataclasses.replace(self.envs, fused_rollout_for=None)
        environments = Environments(stepwise, self.envs_per_worker, context)
        expert = cast(HasExpert, environments.batch.unwrapped)
        collector = LabellingCollector(
            environments, actor, self.distribution, steps, context, expert, config.dagger
        )
        learner = OnlineCloningLearner(
            self.settings,
            model,
            actor,
            self.distribution,
            context,
            collector.labels,
            config.inflection_weight,
        )
        return collector, learner


class OfflineImitation(BaseAlgorithm):
    """It trains the navigator of a `WalkModel`, and leaves the rest of that model as it is."""

    steps_per_epoch: int

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        super().__init__(context, make_model)
        source = context.demonstrations()
        if context.model not in source.models:
            raise InputError(
                f"Imitation of stored demonstrations trains one of {', '.join(source.models)}; "
                "give --model one of them."
            )
        demos = source.open_dataset().demonstrations
        if context.workers > len(demos):
            raise InputError(
                f"{context.workers} workers cannot share {len(demos)} episodes; lower --num-processes."
            )
        self.window_frames = source.models[context.model]
        self.steps_per_epoch = sum(self.window_frames or len(demo.actions) for demo in demos)
        self._open_dataset = source.open_dataset
        self._features_folder = source.features_folder() if self.get(ImitationConfig).disk_cache else None

    def groups(self) -> dict[str, Group]:
        return {GROUP: Group(module="navigator", optimizer=self.optimizer)}

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple[DemonstrationBatches, Learner]:
        config, agent = self.get(ImitationConfig), cast(WalkModel, model)
        assert self._context.cache_mb
        batches = DemonstrationBatches(
            config,
            self._open_dataset(),
            agent,
            context,
            memory_bytes=self._context.cache_mb * 2**20,
            features_folder=self._features_folder,
            window_frames=self.window_frames,
            steps_per_epoch=self.steps_per_epoch,
        )
        return batches, CloningLearner(agent.navigator, config.inflection_weight, context.telemetry)
