"""A robot's presets and spec."""

from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.navigation.config import NAVIGATION_OFFERS, NAVIGATION_PRESET
from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import BaseConfig, LidarConfig
from hogwild_envs.tasks.robot.config import ROBOT_SCENES, ROBOT_SIM, DriveConfig, WorldConfig

ROBOT_SPEC = TaskSpec(
    build="hogwild.tasks.robot.task:RobotNav",
    unused_settings="hogwild.tasks.robot.task:RobotNav.unused_settings",
    offers=NAVIGATION_OFFERS | {Offer.GOAL, Offer.FEATURES, Offer.MARKOV_REWARDS},
    sections=(BaseConfig, LidarConfig, WorldConfig, DriveConfig, SimConfig, EnvConfig),
    presets=(
        NAVIGATION_PRESET,
        preset(
            scenes=f"{ROBOT_SCENES}train",
            steps=16_000_000,
            lr=2e-3,
            eval_episodes=400,
            sim=ROBOT_SIM,
            network={"widths": (256, 128)},
        ),
    ),
)
