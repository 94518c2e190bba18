"""The word `pretrained`, which names the policies that come with the package: PointNav's and each robot's."""

import logging
import math
from pathlib import Path

from hogwild.config.run import EvalConfig, TrainConfig
from hogwild_envs.files import absolute_path
from hogwild_envs.profiles import ROBOTS, BaseConfig, load_profile

log = logging.getLogger("hogwild")

NAME = "pretrained"
FOLDER = Path(__file__).resolve().parents[1] / "policies"
FILE = FOLDER / "pointnav.pt"


def names_it(checkpoint: Path) -> bool:
    """A user's own file or folder of that name comes first."""
    return checkpoint == Path(NAME) and not checkpoint.exists()


def anchored_checkpoint(checkpoint: Path) -> Path:
    """The word is kept, so that a run resumes wherever the package is installed."""
    return checkpoint if names_it(checkpoint) else absolute_path(checkpoint)


def located(checkpoint: Path, config: TrainConfig | EvalConfig) -> Path:
    return file_for(config) if names_it(checkpoint) else checkpoint


def file_for(config: TrainConfig | EvalConfig) -> Path:
    """A user's robot gets the weights of the built-in one that is most like it in speed and size."""
    robot = config.robot
    if robot is None:
        return FILE
    if robot not in ROBOTS:
        own = config.get(BaseConfig)
        robot = min(ROBOTS, key=lambda name: _unlikeness(own, load_profile(name).base))
        log.info("Taking the weights of %s, the built-in robot that is most like %s", robot, config.robot)
    return FOLDER / f"{robot}.pt"


def _unlikeness(one: BaseConfig, other: BaseConfig) -> float:
    ratios = one.max_speed_m_s / other.max_speed_m_s, one.reach_m / other.reach_m
    return sum(abs(math.log(ratio)) for ratio in ratios)
