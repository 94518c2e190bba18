"""From imitation's settings to its online or its offline form."""

import dataclasses

from hogwild.algorithms.a3c.config import A3CConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.algorithms.imitation.offline import OfflineImitation, Settings
from hogwild.algorithms.imitation.online import OnlineImitation
from hogwild.engine.protocols import Algorithm
from hogwild.specs import Offer
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

REACTIVE = ("cnn", "cnn+q")


def build(context: BuildContext, make_model: ModelMaker) -> Algorithm:
    imitation = context.get(ImitationConfig)
    if Offer.DEMONSTRATIONS in context.offers:
        return _from_demonstrations(context, make_model, imitation)
    return OnlineImitation.of(
        context,
        make_model,
        settings=context.get(A3CConfig).changed(rollout_steps=imitation.rollout_steps),
        dagger=imitation.dagger,
        inflection_weight=imitation.inflection_weight,
    )


def _from_demonstrations(
    context: BuildContext, make_model: ModelMaker, imitation: ImitationConfig
) -> OfflineImitation:
    assert context.cache_mb
    task = context.demonstrations()
    if context.model not in task.models():
        raise InputError(
            f"Imitation on eqa trains one of {', '.join(task.models())}; give --model one of them."
        )
    shown, windows = task.open_dataset().demonstrations, context.model in REACTIVE
    if context.workers > len(shown):
        raise InputError(
            f"{context.workers} workers cannot share {len(shown)} episodes; lower --num-processes."
        )
    return OfflineImitation(
        settings=Settings(**{f.name: getattr(imitation, f.name) for f in dataclasses.fields(Settings)}),
        optimizer=context.optimizer,
        spaces=context.spaces,
        make_model=make_model,
        open_dataset=task.open_dataset,
        cache_mb=context.cache_mb,
        disk_cache=task.workshop.features_folder() if imitation.disk_cache else None,
        windows=windows,
        steps_per_epoch=FRAMES * len(shown) if windows else sum(map(len, shown)),
    )
