"""Settings that an earlier release stored, brought up to date. They are in config.toml and in checkpoints."""

from collections.abc import Mapping
from typing import Any

from hogwild import registry

SETTINGS_VERSION = 3


def migrated(nested: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A setting that did not exist yet takes the value that the run behaved by, and not today's preset."""
    settings = dict(nested)
    task = settings.get("task")
    if version < 3 and task in ("PongDeterministic-v0", "PongDeterministic-v4"):
        settings["task"] = task = f"ale_py:{task}"  # an old ale-py's own id, without preprocessing
    kind = registry.task_name(task) if isinstance(task, str) else None

    def fill(section: str, **values: Any) -> None:
        if isinstance(table := settings.get(section, {}), Mapping):
            settings[section] = {**values, **table}

    if version < 2 and kind == "pointnav":
        fill("network", clearance=False)
    if version < 3 and kind == "gymnasium":
        fill("normalise", observations=False, returns=False)
        fill("env", action_masks=False)
    if version < 3 and kind == "atari":
        fill("atari", episodic_life=False)
    if version < 3 and kind == "explore":
        fill("explore", frontiers=False)
    if version < 3 and settings.get("algo") == "efficientzero":
        fill("efficientzero", target_temperature=1.0)
    return settings
