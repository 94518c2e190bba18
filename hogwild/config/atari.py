"""How Atari games are played and shown to the agent."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class AtariConfig:
    """Atari games, such as --task ALE/Pong-v5."""

    screen_size: int | None = None
    """Pixels along each side of a frame (84)."""
    colour: bool | None = None
    """RGB frames in place of grey ones."""
    frames: int | None = None
    """How many of the latest frames make an observation (4)."""
    sticky_actions: float | None = None
    """Chance on each emulator frame that the last action stays; by default 0 for v4 ids, or else 0.25."""
    clip_rewards: bool | None = None
    """Learn from rewards within ±1 (the default). Reported returns are the game's own score either way."""

    def __post_init__(self) -> None:
        conform(self, "atari.")
        check_range("--atari.screen-size", self.screen_size, 32, 210)
        check_range("--atari.frames", self.frames, 1, 32)
        check_range("--atari.sticky-actions", self.sticky_actions, 0, 0.99)
