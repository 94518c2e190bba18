"""The settings, presets and specs of Gymnasium ids, and of the Atari games among them."""

from dataclasses import dataclass

from hogwild.networks.config import NormaliseConfig, is_built_in
from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.config import EnvConfig
from hogwild_envs.settings import Condition, Section, setting

_OFFERS = frozenset({Offer.ENVIRONMENT, Offer.FEATURES, Offer.MARKOV_REWARDS, Offer.DISCRETE_ACTIONS})


@dataclass(frozen=True, kw_only=True)
class AtariConfig(Section):
    """How Atari games, such as --task ALE/Pong-v5, are played and shown to the agent."""

    section = "atari"

    screen_size: int = setting(84, "Pixels along each side of a frame.", ge=32, le=210, shapes_weights=True)
    colour: bool = setting(False, "RGB frames in place of grey ones.", shapes_weights=True)
    frames: int = setting(
        4, "How many of the latest frames make an observation.", ge=1, le=32, shapes_weights=True
    )
    sticky_actions: float | None = setting(
        None,
        "The chance on each emulator frame that the last action stays; by default 0.25, or 0 for v4 ids.",
        ge=0,
        le=0.99,
    )
    clip_rewards: bool = setting(
        True, "Learn from rewards within ±1. Reported returns are the game's own score either way."
    )
    episodic_life: bool = setting(
        False, "A lost life ends a training episode. Reported returns are of whole games either way."
    )


DETERMINISTIC = "Deterministic-v"
_DETERMINISTIC = Condition(lambda settings: DETERMINISTIC in settings["task"], "a Deterministic id")
_ALL_OURS = Condition(
    lambda settings: is_built_in(settings) and ":" not in settings["algo"], "a built-in model and algorithm"
)

# An algorithm's own presets override the rate and the optimizer, which are A3C's.
GYMNASIUM_SPEC = TaskSpec(
    build="hogwild.tasks.gymnasium.task:GymnasiumTask",
    offers=_OFFERS | {Offer.CONTINUOUS_ACTIONS},
    sections=(EnvConfig, NormaliseConfig),
    presets=(
        preset(
            model="mlp",
            steps=500_000,
            lr=1e-3,
            eval_episodes=20,
            network={"widths": (64, 64)},
            optimizer={"schedule": "linear", "beta1": 0.5, "max_norm": 40.0},
            env={"infinity": lambda settings: settings["normalise.observations"]},  # which bounds it
        ),
        preset(_ALL_OURS, normalise={"observations": True, "returns": True}),
    ),
)
ATARI_SPEC = TaskSpec(
    build="hogwild.tasks.gymnasium.atari:AtariTask",
    offers=_OFFERS,
    sections=(AtariConfig, EnvConfig, NormaliseConfig),
    presets=(
        preset(
            model="mlp",
            steps=10_000_000,
            lr=2.5e-4,
            eval_episodes=10,
            network={"widths": (256,), "memory": 256},
            optimizer={"schedule": "linear", "max_norm": 40.0},
        ),
        preset(_DETERMINISTIC, atari={"screen_size": 42}),
    ),
)
