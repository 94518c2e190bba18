"""What an exploring agent is shown, besides its sensors."""

from dataclasses import dataclass

from hogwild_envs.sim.map_config import MapConfig


@dataclass(frozen=True, kw_only=True)
class ExploreSettings(MapConfig):
    """What an exploring agent is shown, besides its sensors."""

    previous_action: bool = True
    """Show the agent its previous action."""
    collided: bool = True
    """Show the agent whether that action collided."""
