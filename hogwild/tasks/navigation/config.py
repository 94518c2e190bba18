"""The settings and presets that the tasks in buildings share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.specs import Offer, preset
from hogwild_envs.settings import Section, setting, when

NAVIGATION_OFFERS = frozenset({Offer.ENVIRONMENT, Offer.SCENES, Offer.DISCRETE_ACTIONS})
VALIDATION_HOUSES = "generated:val"


@dataclass(frozen=True, kw_only=True)
class HabitatConfig(Section):
    """Habitat's episode files, for training with --backend habitat."""

    section = "habitat"
    needs = when("backend", "habitat")

    train_episodes: Path | None = setting(
        None, "Train on this file's episodes, in --scenes; by default, on new random ones.", is_input=True
    )
    val_episodes: Path | None = setting(
        None, "Take the evaluator's episodes from this file, in --eval-scenes.", is_input=True
    )


def validation_scenes(settings: Mapping[str, Any]) -> str:
    """The run's own scenes, unless they are generated and so have a held-out split."""
    generated = re.match(r"generated:(\w+-)?", settings["scenes"])  # with the kind of house
    return f"{generated[0]}val" if generated else settings["scenes"]


NAVIGATION_PRESET = preset(
    model="gru",
    scenes="generated:train",
    eval_scenes=validation_scenes,
    cache_mb=16.0,
    lr=4e-3,
    optimizer={"kind": "soap", "schedule": "linear", "beta1": 0.8, "max_norm": 0.5},
)
