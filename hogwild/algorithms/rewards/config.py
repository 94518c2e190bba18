"""The settings of the exploration rewards, which A3C and PPO can blend with a task's own."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import Condition, Section, setting, when

REWARDS = ("area", "coverage", "novelty", "curiosity", "reconstruction")


def _rewarded(name: str) -> Condition:
    return Condition(lambda settings: name in reward_weights(settings["reward"]), f"--reward {name}")


@dataclass(frozen=True, kw_only=True)
class RewardConfig(Section):
    """Which exploration rewards are given."""

    reward: tuple[str, ...] | None = setting(
        None, "Any of area, coverage, novelty, curiosity and reconstruction, with weights: area novelty=0.1."
    )
    reward_scale: float = setting(
        1.0, "The share s of --reward. The task's own reward has 1 - s.", ge=0, le=1, needs=when("reward")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # In one spelling, so that a resumed run recognises it.
        weights = reward_weights(self.reward).items()
        words = tuple(name if weight == 1 else f"{name}={weight}" for name, weight in weights)
        object.__setattr__(self, "reward", words or None)


@dataclass(frozen=True, kw_only=True)
class CuriosityConfig(Section):
    """The forward model of --reward curiosity. If a checkpoint's does not fit, a new one is made."""

    section = "curiosity"
    needs = _rewarded("curiosity")

    features: Literal["sensors", "resnet18-imagenet"] = setting(
        "sensors",
        "What it predicts: a fixed summary of the sensors, or a frozen ResNet-18's features of rgb.",
    )
    width: int = setting(64, "The width of its layers.", ge=1, le=16384)
    blocks: int = setting(2, "Its residual blocks.", ge=1, le=16)
    lr: float = setting(1e-3, "Its learning rate.", gt=0, le=100)


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig(Section):
    """The predictor of --reward reconstruction, and how often it is asked."""

    section = "reconstruction"
    needs = _rewarded("reconstruction")

    predictor: Path | None = setting(None, "A file from `hogwild concepts`.", is_input=True)
    queries: int = setting(100, "Poses whose views are predicted, drawn for each episode.", ge=1, le=10_000)
    every: int = setting(5, "Steps between the views that the predictor gets, and so between rewards.", ge=1)
    skip: int = setting(20, "Nothing is rewarded in this many steps at the start of an episode.", ge=0)


REWARD_SECTIONS = (RewardConfig, CuriosityConfig, ReconstructionConfig)


def reward_weights(reward: Sequence[str] | None) -> dict[str, float]:
    """From words such as `area` and `novelty=0.1`, in the order of `REWARDS`. Commas or + may join them."""
    weights: dict[str, float] = {}
    text = re.sub(r"\s*=\s*", "=", " ".join(reward or ()))
    for word in re.findall(r"[^\s,]+", re.sub(r"\+\s*(?=[a-z])", " ", text)):
        name, equals, number = word.partition("=")
        if name not in REWARDS:
            raise InputError(f"There is no reward {name!r}. {suggest(name, REWARDS)}")
        if name in weights:
            raise InputError(f"--reward names {name} twice; keep one.")
        try:
            weights[name] = float(number) if equals else 1.0
        except ValueError:
            weights[name] = math.nan
        if not abs(weights[name]) <= 1e6:
            raise InputError(f"--reward {word}: give a weight between -1e6 and 1e6, as in {name}=0.5.")
    return {name: weights[name] for name in REWARDS if name in weights}
