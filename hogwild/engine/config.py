"""The settings of the shared optimizer."""

from dataclasses import dataclass
from typing import Literal

from hogwild_envs.settings import Section, setting, when

_WITH_A_MEAN = when("optimizer.kind", "adam", "adamax", "soap")
_WITH_A_SCALE = when("optimizer.kind", "adam", "adamax", "soap", "rmsprop")


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Section):
    """The shared optimizer. Its learning rate is --lr."""

    section = "optimizer"

    kind: Literal["adam", "adamax", "soap", "rmsprop", "sgd"] = setting(
        "adam", "soap is Adam in the eigenbasis of each weight matrix's gradients."
    )
    schedule: Literal["linear", "constant", "step"] = setting(
        "constant",
        "linear lowers the learning rate to zero over the run, and step to a tenth for its last sixth.",
    )
    warmup_updates: int = setting(0, "The learning rate rises from zero over so many updates.", ge=0)
    momentum: float = setting(0.0, "SGD's momentum.", ge=0, le=0.9999, needs=when("optimizer.kind", "sgd"))
    weight_decay: float = setting(
        0.0,
        "SGD adds this share of the weights to the clipped gradient, and the others to their step (AdamW).",
        ge=0,
        le=1,
    )
    beta1: float = setting(0.9, "The decay of the mean gradient.", ge=0, le=0.9999, needs=_WITH_A_MEAN)
    beta2: float = setting(
        0.99,
        "The decay of the squared gradient, or for Adamax of the greatest.",
        ge=0,
        le=0.999999,
        needs=_WITH_A_SCALE,
    )
    eps: float = setting(
        1e-8, "Added outside Adam's square root, and inside RMSprop's.", ge=1e-30, le=1e3, needs=_WITH_A_SCALE
    )
    max_norm: float | None = setting(None, "Longer gradients are shortened to this.", gt=0)
