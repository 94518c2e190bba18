"""The ObjectNav task's settings."""

from dataclasses import dataclass

from hogwild.config.typed import conform
from hogwild_envs.config import ObjectNavConfig as Checked


@dataclass(frozen=True, kw_only=True)
class ObjectNavConfig:
    """What ObjectNav's agent is asked to find."""

    categories: tuple[str, ...] | None = None
    """The goals, in the order of object_goal; by default a checkpoint's, or else Habitat's six."""

    def __post_init__(self) -> None:
        conform(self, "objectnav.")
        if self.categories is not None:
            object.__setattr__(self, "categories", Checked(categories=self.categories).categories)
