"""The exploration task's settings."""

from dataclasses import dataclass

from hogwild.config.typed import conform, plain
from hogwild_envs.tasks.explore import config


@dataclass(frozen=True, kw_only=True)
class ExploreConfig:
    """What an exploring agent is shown, besides its --sensors."""

    pixels: int | None = None
    """Side of each crop of its map."""
    fine_m: float | None = None
    """Width of the fine crop."""
    coarse_m: float | None = None
    """Width of the coarse crop."""
    previous_action: bool | None = None
    """Embed its previous action."""
    collided: bool | None = None
    """Embed whether that action collided."""

    def __post_init__(self) -> None:
        conform(self, "explore.")
        config.ExploreConfig(**plain(self))
