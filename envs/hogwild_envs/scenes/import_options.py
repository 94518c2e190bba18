"""Options for importing scenes: the up axis, units and asset database, which a file may not state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hogwild_envs.settings import Section, setting

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


@dataclass(frozen=True, kw_only=True)
class ImportOptions(Section):
    up: Axis | None = setting(
        None, "The axis of a mesh that points up. Without it, each mesh's own shape decides."
    )
    scale: float = setting(
        1.0, "Metres in one unit of a mesh: 0.01 if it is in centimetres.", ge=1e-6, le=1e3
    )
    assets: Path | None = setting(
        None, "ProcTHOR's asset-database.json, for the sizes of objects. Without it, one near the houses."
    )


DEFAULT_OPTIONS = ImportOptions()


def stage_config_of(mesh: Path) -> Path:
    """Where habitat-sim looks for a mesh's settings, which may say which way is up."""
    return mesh.with_suffix(".stage_config.json")
