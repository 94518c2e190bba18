"""Imitation is offline if the task offers stored demonstrations, and otherwise asks its expert online."""

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.imitation.loader import DemonstrationSource
from hogwild.algorithms.imitation.offline import OfflineImitation
from hogwild.algorithms.imitation.online import OnlineImitation
from hogwild.engine.protocols import Algorithm
from hogwild.specs import Offer
from hogwild_envs.errors import InputError


def build(context: BuildContext, make_model: ModelMaker) -> Algorithm:
    config = context.get(ImitationConfig)
    if Offer.DEMONSTRATIONS in context.offers:
        return _offline(context, make_model, config, context.demonstrations())
    critic = context.get(A3CConfig).changed(rollout_steps=config.rollout_steps)
    return OnlineImitation(context, make_model, critic)


def _offline(
    context: BuildContext, make_model: ModelMaker, config: ImitationConfig, source: DemonstrationSource
) -> OfflineImitation:
    assert context.cache_mb
    if context.model not in source.models:
        raise InputError(
            f"Imitation of stored demonstrations trains one of {', '.join(source.models)}; "
            "give --model one of them."
        )
    demos, frames = source.open_dataset().demonstrations, source.models[context.model]
    if context.workers > len(demos):
        raise InputError(
            f"{context.workers} workers cannot share {len(demos)} episodes; lower --num-processes."
        )
    return OfflineImitation(
        settings=config,
        optimizer=context.optimizer,
        spaces=context.spaces,
        make_model=make_model,
        open_dataset=source.open_dataset,
        cache_mb=context.cache_mb,
        features_folder=source.features_folder() if config.disk_cache else None,
        window_frames=frames,
        steps_per_epoch=sum(frames or len(demo.actions) for demo in demos),
    )
