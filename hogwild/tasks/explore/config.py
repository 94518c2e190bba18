"""Exploration's presets and spec."""

from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.navigation.config import NAVIGATION_OFFERS, NAVIGATION_PRESET, HabitatConfig
from hogwild_envs.config import SimConfig
from hogwild_envs.tasks.explore.config import EXPLORE_SENSORS, ExploreConfig

EXPLORE_SPEC = TaskSpec(
    build="hogwild.tasks.explore.task:Explore",
    unused_settings="hogwild.tasks.explore.task:Explore.unused_settings",
    offers=NAVIGATION_OFFERS | {Offer.FEATURES},
    sections=(SimConfig, ExploreConfig, HabitatConfig, EnvConfig),
    presets=(
        NAVIGATION_PRESET,
        preset(
            algo="ppo",
            sensors=EXPLORE_SENSORS,
            scenes="generated:mixed-train",
            steps=8_000_000,
            eval_episodes=100,
        ),
    ),
)
