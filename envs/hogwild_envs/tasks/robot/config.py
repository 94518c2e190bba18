"""The world that a robot drives in, and the rules that it drives by."""

from dataclasses import dataclass, field

from hogwild_envs.profiles import Profile, load_profile
from hogwild_envs.settings import Section, setting

ROBOT_SCENES = "generated:robot-"  # and a split
ROBOT_SIM = {"success_m": 0.25, "max_episode_m": 10.0}  # the first is Nav2's tolerance
MOST_IN_TRAINING = 4  # people, in an episode of `crowded_share`


@dataclass(frozen=True, kw_only=True)
class WorldConfig(Section):
    """What is added to a robot's scenes, and to some of its training episodes."""

    section = "world"

    people: int = setting(0, "People who walk about near each episode's route.", ge=0, le=50)
    giving_way: float = setting(0.7, "The chance that a person gives way to the robot.", ge=0, le=1)
    crowded_share: float = setting(
        0.4, f"The share of training episodes with 1 to {MOST_IN_TRAINING} more people.", ge=0, le=1
    )
    sluggish_share: float = setting(
        0.15,
        "The share of training episodes with up to thrice the latency, and less acceleration.",
        ge=0,
        le=1,
    )
    clutter: float = setting(0.0, "Boxes and posts to add, for each 10 m² of floor.", ge=0, le=20)


@dataclass(frozen=True, kw_only=True)
class DriveConfig(Section):
    """A robot's time limit and reward. One step of progress at the top speed earns 0.05."""

    section = "drive"

    slowness: float = setting(
        3.0, "The time limit is so many times what the route takes at the top speed...", ge=0, le=100
    )
    spare_s: float = setting(20.0, "...and this much more.", ge=1, le=10_000)
    own_route: float = setting(
        0.75,
        "The share of progress that is measured on the robot's own route, and not the true one.",
        ge=0,
        le=1,
    )
    arrival_reward: float = setting(2.0, "For arriving.", ge=0, le=1e6)
    contact_cost: float = setting(12.0, "For touching anything, which ends the episode.", ge=0, le=1e6)
    nearness_cost: float = setting(
        0.05, "For a step that ends with no clearance; it falls to nothing at 0.2 m.", ge=0, le=1e6
    )
    risk_cost: float = setting(
        0.6, "For a command that is a greater threat to a person than the safest.", ge=0, le=1e6
    )
    change_cost: float = setting(
        0.01, "For changing a speed by its whole scale, and again for reversing a turn.", ge=0, le=1e6
    )
    step_cost: float = setting(0.01, "For every step.", ge=0, le=1e6)


@dataclass(frozen=True, kw_only=True)
class RobotSettings:
    profile: Profile = field(default_factory=lambda: load_profile("turtlebot3"))
    world: WorldConfig = field(default_factory=WorldConfig)
    drive: DriveConfig = field(default_factory=DriveConfig)
