"""Settings that an earlier release stored, brought up to date. They are in config.toml and in checkpoints."""

from collections.abc import Mapping
from typing import Any

SETTINGS_VERSION = 2


def migrated(nested: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A setting that did not exist yet takes the value that the run behaved by, and not today's preset."""
    settings = dict(nested)
    network = settings.get("network", {})
    if version < 2 and settings.get("task") == "pointnav" and isinstance(network, Mapping):
        settings["network"] = {"clearance": False, **network}
    return settings
