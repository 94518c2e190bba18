"""Exploration's settings. This imports no compiler, so that flags are read quickly."""

from dataclasses import dataclass

from hogwild_envs.config import MAP
from hogwild_envs.settings import Condition, Section, setting

EXPLORE_SENSORS = ("scan", MAP)
_WITH_MAP = Condition(lambda settings: MAP in settings["sensors"], "map among the --sensors")


@dataclass(frozen=True, kw_only=True)
class ExploreConfig(Section):
    """What an exploring agent is shown, besides its --sensors."""

    section = "explore"

    pixels: int = setting(
        16, "Side of each crop of its map.", ge=4, le=256, shapes_weights=True, needs=_WITH_MAP
    )
    fine_m: float = setting(8.0, "Width of the fine crop.", ge=1, le=50, shapes_weights=True, needs=_WITH_MAP)
    coarse_m: float = setting(
        20.0, "Width of the coarse crop.", ge=1, le=200, shapes_weights=True, needs=_WITH_MAP
    )
    frontiers: bool = setting(
        True,
        "Show it which directions lead to the unknown on that map.",
        shapes_weights=True,
        needs=_WITH_MAP,
    )
    previous_action: bool = setting(True, "Show the agent its previous action.", shapes_weights=True)
    collided: bool = setting(True, "Show the agent whether that action collided.", shapes_weights=True)
