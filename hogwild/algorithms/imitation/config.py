"""The settings of `--algo imitation`."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range


@dataclass(frozen=True, kw_only=True)
class ImitationConfig:
    """Learning from the expert. Those from batch_size on are for eqa's stored demonstrations."""

    dagger: float | None = None
    """The share of actions that the learner comes to choose in walks that the expert labels; 0 for none."""
    inflection_weight: float | None = None
    """Weight of the steps at which the expert's action changes; the others have 1."""
    rollout_steps: int | None = None
    """For pointnav and objectnav: steps of each environment in one gradient."""
    batch_size: int | None = None
    """Demonstrations in one gradient."""
    window: int | None = None
    """Houses that a worker has loaded at once."""
    cache: bool | None = None
    """Keep frame features between epochs, within --cache-mb."""
    disk_cache: bool | None = None
    """Also keep them in --eqa.data, for later runs."""
    curriculum: bool | None = None
    """Score only the last 5 actions of each walk in the first epoch, and 5 more in each later one."""
    max_actions: int | None = None
    """Keep only this many of each walk's last actions."""
    overfit: int | None = None
    """Train and validate on this many training episodes alone."""

    def __post_init__(self) -> None:
        conform(self, "imitation.")
        check_range("imitation.dagger", self.dagger, 0, 1)
        check_range("imitation.inflection_weight", self.inflection_weight, 0, 1000, above=True)
        for name in ("rollout_steps", "batch_size", "window", "max_actions", "overfit"):
            check_range(f"imitation.{name}", getattr(self, name), 1, 100_000)
