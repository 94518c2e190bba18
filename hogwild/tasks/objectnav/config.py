"""ObjectNav's presets and spec."""

from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.navigation.config import (
    NAVIGATION_OFFERS,
    NAVIGATION_PRESET,
    VALIDATION_HOUSES,
    HabitatConfig,
)
from hogwild_envs.config import SimConfig
from hogwild_envs.settings import Condition
from hogwild_envs.tasks.objectnav.config import OBJECTNAV_SENSORS, OBJECTNAV_SIM, ObjectNavConfig

# In scans, goals come only from an episode file, so the run's own scenes cannot validate it.
_NO_VALIDATION_GOALS = Condition(
    lambda settings: settings["habitat.train_episodes"] and not settings["habitat.val_episodes"],
    "--habitat.train-episodes alone",
)

OBJECTNAV_SPEC = TaskSpec(
    build="hogwild.tasks.objectnav.task:ObjectNav",
    unused_settings="hogwild.tasks.objectnav.task:ObjectNav.unused_settings",
    offers=NAVIGATION_OFFERS | {Offer.GOAL, Offer.EXPERT, Offer.FEATURES, Offer.MARKOV_REWARDS},
    sections=(SimConfig, ObjectNavConfig, HabitatConfig, EnvConfig),
    presets=(
        NAVIGATION_PRESET,
        preset(
            sensors=OBJECTNAV_SENSORS,
            steps=20_000_000,
            lr=3e-3,
            eval_episodes=200,
            sim=OBJECTNAV_SIM,
            network={"memory": 128},
        ),
        preset(_NO_VALIDATION_GOALS, eval_scenes=VALIDATION_HOUSES),
    ),
)
