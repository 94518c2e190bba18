"""Options for importing scenes: the up axis, units and asset database, which a file may not state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from hogwild_envs.errors import InputError, check_range, suggest

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
AXES: tuple[Axis, ...] = get_args(Axis)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    up: Axis | None = None
    """The axis of a mesh that points up. Without it, each mesh's own shape decides."""
    scale: float = 1.0
    """Metres in one unit of a mesh: 0.01 if it is in centimetres."""
    assets: Path | None = None
    """ProcTHOR's asset-database.json, for the sizes of objects. Without it, one near the houses."""

    def __post_init__(self) -> None:
        check_range("--scale", self.scale, 1e-6, 1e3)
        if self.up is not None and self.up not in AXES:
            raise InputError(f"--up is {self.up!r}. {suggest(str(self.up), AXES)}")


DEFAULT_OPTIONS = ImportOptions()


def stage_config_of(mesh: Path) -> Path:
    """Where habitat-sim looks for a mesh's settings, which may say which way is up."""
    return mesh.with_suffix(".stage_config.json")
