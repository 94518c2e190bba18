"""The settings of the built-in models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from hogwild.specs import Offer
from hogwild_envs.config import CAMERAS, MAP
from hogwild_envs.settings import Condition, Section, setting, when

IMAGENET = "resnet18-imagenet"
MAX_WIDTH = 16384


def is_built_in(settings: Mapping[str, Any]) -> bool:
    return ":" not in (settings["model"] or "")


def _images(settings: Mapping[str, Any]) -> set[str]:
    """Those of a navigator that a built-in model reads."""
    sensors = (settings["sensors"] or ()) if is_built_in(settings) else ()
    images = CAMERAS if settings["task"] == "pointnav" else (*CAMERAS, MAP)  # PointNav shows its map's route
    return {name for name in sensors if name in images}


def steps_by_ranges(settings: Mapping[str, Any]) -> bool:
    """Whether a PointNav agent takes fixed steps, and has a fan of rays that shows where they would end."""
    has_rays = not {"scan", "lidar"}.isdisjoint(settings["sensors"] or ())
    return settings["task"] == "pointnav" and has_rays and settings["sim.control"] == "steps"


_IMAGES = "a built-in navigator that sees images (--sensors depth, rgb, semantic, or an explorer's map)"


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(Section):
    """The sizes of the built-in models."""

    section = "network"

    widths: tuple[int, ...] = setting(
        (128, 64),
        "The widths of the layers before the memory or the heads.",
        ge=1,
        le=MAX_WIDTH,
        length=(1, 16),
        shapes_weights=True,
        needs=Condition(is_built_in, "a built-in --model"),
    )
    memory: int = setting(
        64,
        "The size of the recurrent state.",
        ge=1,
        le=MAX_WIDTH,
        shapes_weights=True,
        needs=Condition(
            lambda settings: is_built_in(settings) and settings["model"] != "mlp",
            "a built-in recurrent --model, such as gru or lstm",
        ),
    )
    clearance: bool = setting(
        False,
        "Also give the network how closely a step at each nearby heading would pass what the rays hit.",
        shapes_weights=True,
        needs=Condition(
            lambda settings: is_built_in(settings) and steps_by_ranges(settings),
            "a built-in --model on --task pointnav, with --sensors scan or lidar and --sim.control steps",
        ),
    )
    encoder: Literal["cnn", "resnet", "resnet18-imagenet"] = setting(
        "cnn",
        "For a navigator's images: a small fast CNN, a ResNet, or for rgb a frozen pretrained ResNet-18.",
        shapes_weights=True,
        needs=Condition(lambda settings: _images(settings) and Offer.FEATURES in settings["offers"], _IMAGES),
    )
    channels: tuple[int, ...] | None = setting(
        None,
        "The channels of each stage of the cnn or the resnet; by default, that encoder's own.",
        ge=1,
        le=MAX_WIDTH,
        length=(1, 16),
        shapes_weights=True,
        needs=Condition(
            lambda settings: _images(settings) - {"rgb" if settings["network.encoder"] == IMAGENET else ""},
            f"{_IMAGES} through a cnn or a resnet",
        ),
    )
    pretrained: str | None = setting(
        None,
        "A folder or a Hugging Face name with the ResNet-18's weights; by default timm/resnet18.a1_in1k.",
        shapes_weights=True,
        needs=Condition(
            lambda settings: IMAGENET in (settings["network.encoder"], settings.get("curiosity.features")),
            f"--network.encoder or --curiosity.features {IMAGENET}",
        ),
    )


@dataclass(frozen=True, kw_only=True)
class NormaliseConfig(Section):
    """Running statistics, which all workers share, that make a Gymnasium task's units not matter."""

    section = "normalise"

    observations: bool = setting(
        False,
        "The network standardises what it observes.",
        shapes_weights=True,
        needs=Condition(is_built_in, "a built-in --model"),
    )
    deviation: float = setting(
        1.0,
        "The standard deviation that each observation is given.",
        gt=0,
        le=100,
        shapes_weights=True,
        needs=when("normalise.observations"),
    )
    returns: bool = setting(
        False,
        "Learn from rewards in units of the largest discounted return so far.",
        shapes_weights=True,
        needs=Condition(lambda settings: ":" not in settings["algo"], "a built-in --algo"),
    )
