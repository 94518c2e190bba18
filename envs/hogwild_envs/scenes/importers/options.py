"""What a scene file may not say for itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    up: Axis | None = None
    """The axis of a mesh that points up. Without it, each mesh's own shape decides."""
    assets: Path | None = None
    """ProcTHOR's asset-database.json, for the sizes of objects. Without it, one near the houses."""


DEFAULT_OPTIONS = ImportOptions()
