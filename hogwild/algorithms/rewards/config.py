"""The settings of the exploration rewards."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hogwild.config.typed import conform
from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.files import absolute_path

REWARDS = ("area", "coverage", "novelty", "curiosity", "reconstruction")


@dataclass(frozen=True, kw_only=True)
class CuriosityConfig:
    """The forward model of --reward curiosity."""

    features: Literal["sensors", "resnet18-imagenet"] | None = None
    """What it predicts: a fixed summary of the sensors, or a frozen ResNet-18's features of rgb."""
    width: int | None = None
    blocks: int | None = None
    """Its residual blocks."""
    lr: float | None = None

    def __post_init__(self) -> None:
        conform(self, "curiosity.")
        check_range("curiosity.width", self.width, 1, 16384)
        check_range("curiosity.blocks", self.blocks, 1, 16)
        check_range("curiosity.lr", self.lr, 0, 100, above=True)


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig:
    """The payments of --reward reconstruction."""

    predictor: Path | None = None
    """A file from `hogwild concepts`."""
    queries: int | None = None
    """Poses whose views are predicted, drawn anew for each episode."""
    every: int | None = None
    """Steps between the views that the predictor gets, and so between payments."""
    skip: int | None = None
    """Nothing is paid in this many steps at the start of an episode."""

    def __post_init__(self) -> None:
        conform(self, "reconstruction.")
        if self.predictor is not None:  # a resumed run must find it from any working folder
            object.__setattr__(self, "predictor", absolute_path(self.predictor))
        check_range("reconstruction.queries", self.queries, 1, 10_000)
        check_range("reconstruction.every", self.every, 1)
        check_range("reconstruction.skip", self.skip, 0)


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


def check_reward(reward: Sequence[str] | None, algo: str | None) -> tuple[str, ...] | None:
    """`reward` in one spelling, so that a resumed run recognises it."""
    weights = reward_weights(reward)
    if weights and algo not in (None, "a3c", "ppo"):
        raise InputError(f"--algo {algo} has no use for --reward; leave it out, or choose ppo or a3c.")
    return tuple(name if weight == 1 else f"{name}={weight}" for name, weight in weights.items()) or None
