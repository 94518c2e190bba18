"""The simulator's settings as flags: one that is left unset takes the task's own value."""

import dataclasses
from dataclasses import dataclass

from hogwild.config.typed import conform, filled, plain
from hogwild_envs.config import SimConfig


def _with_fields_unset(kind: type[SimConfig]) -> type[SimConfig]:
    fields = dataclasses.fields(SimConfig)
    kind.__annotations__ = {field.name: field.type | None for field in fields}  # type: ignore[operator]
    for field in fields:
        setattr(kind, field.name, None)
    return kind


@dataclass(frozen=True, kw_only=True)
@_with_fields_unset
class SimSettings(SimConfig):
    """The agent's body, sensors and episodes."""

    def __post_init__(self) -> None:
        conform(self, "sim.")
        SimConfig(**plain(self))

    def over(self, stored: "SimSettings") -> "SimSettings":
        """These settings, with the rest from a checkpoint's. Its default step limit follows the changes."""
        settings = filled(self, plain(stored))
        if not plain(stored):
            return settings
        limit = SimConfig(**plain(stored)).changed(**plain(self)).max_steps
        return dataclasses.replace(settings, max_steps=limit)
