"""PointNav's presets and spec."""

from hogwild.networks.config import is_built_in, steps_by_ranges
from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.navigation.config import NAVIGATION_OFFERS, NAVIGATION_PRESET, HabitatConfig
from hogwild_envs.config import CAMERAS, DEFAULT_SENSORS, MAP, SKETCH, SimConfig
from hogwild_envs.settings import Condition

_SMALL_CNN = Condition(
    lambda settings: settings["network.encoder"] == "cnn" and set(settings["sensors"]) & set(CAMERAS),
    "a camera that the cnn reads",
)
# Other agents cannot see what they would graze, and habitat-sim's runs are for comparing with Habitat's.
_SEES_ITS_STEPS = Condition(
    lambda settings: steps_by_ranges(settings) and settings["backend"] == "builtin",
    "fixed steps and --sensors scan or lidar, on the built-in simulator",
)
_WITH_OUR_MODEL = Condition(
    lambda settings: _SEES_ITS_STEPS.holds(settings) and is_built_in(settings),
    f"a built-in model, {_SEES_ITS_STEPS.wording}",
)
_PLANS = Condition(
    lambda settings: _SEES_ITS_STEPS.holds(settings) and {MAP, SKETCH} & set(settings["sensors"]),
    f"map or sketch, {_SEES_ITS_STEPS.wording}",
)

POINTNAV_SPEC = TaskSpec(
    build="hogwild.tasks.pointnav.task:PointNav",
    unused_settings="hogwild.tasks.pointnav.task:PointNav.unused_settings",
    offers=NAVIGATION_OFFERS
    | {Offer.GOAL, Offer.EXPERT, Offer.FEATURES, Offer.MARKOV_REWARDS, Offer.CONTINUOUS_ACTIONS},
    sections=(SimConfig, HabitatConfig, EnvConfig),
    presets=(
        NAVIGATION_PRESET,
        preset(sensors=DEFAULT_SENSORS, steps=60_000_000, eval_episodes=500),
        preset(_SEES_ITS_STEPS, scenes="generated:mixed-train", sim={"sliding": False}),
        preset(_WITH_OUR_MODEL, sensors=(*DEFAULT_SENSORS, SKETCH), network={"clearance": True}),
        # An agent that has a route can afford to turn before it walks. One without would give up instead.
        preset(_PLANS, steps=12_000_000, sim={"path_cost": 0.3}),
        preset(_SMALL_CNN, steps=20_000_000, sim={"image_width": 32, "image_height": 32}),
    ),
)
