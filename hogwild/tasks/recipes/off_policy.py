"""What the recipes of the algorithms with a replay share."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.common.off_policy import ReplaySettings
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

NAVIGATION = ("pointnav", "objectnav", "explore")
CAPACITY = 1_000_000
UNEVEN_SHARDS = 2  # one worker may take this many times its share of a run's steps
BASE: dict[str, Any] = {
    "model": "mlp",
    "steps": 100_000,
    "optimizer": {"kind": "soap", "schedule": "linear", "beta1": 0.9, "beta2": 0.999},
    "replay": {"seed_steps": 1000, "batch_size": 128, "priority_exponent": 0.5, "priority_beta": 0.4},
}


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested defaults, each layer overriding those before it."""
    values: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        values[name] = layered(values.get(name, {}), value) if isinstance(value, Mapping) else value
    return values


def taken_from(section: Any, kind: Any) -> Any:
    """The dataclass `kind`, with its fields from a config section that has more."""
    return kind(**{field.name: getattr(section, field.name) for field in dataclasses.fields(kind)})


def check_model(config: TrainConfig, name: str = "mlp") -> None:
    if config.model != name:
        raise InputError(
            f"--algo {config.algo} has a network of its own, sized by --network.widths. Leave out "
            f"--model {config.model}, or choose --algo a3c or ppo."
        )


def common_parts(config: TrainConfig, task: Task, spaces: Spaces, *, envs_per_worker: int) -> dict[str, Any]:
    """Every field of `OffPolicy` but `make_model`. `envs_per_worker` is the tuned number."""
    settings = plain(config.replay)
    settings.setdefault("capacity", min(CAPACITY, UNEVEN_SHARDS * (config.steps or CAPACITY)))
    settings.pop("keep", None)
    if config.steps and config.steps <= settings["seed_steps"]:
        log.warning(
            "Nothing will be learned: all %s steps are random, as --replay.seed-steps is %s",
            *(f"{count:,}" for count in (config.steps, settings["seed_steps"])),
        )
    return {
        "replay": ReplaySettings(**settings),
        "spaces": spaces,
        "envs": task.training_envs(),
        "envs_per_worker": config.envs_per_worker or envs_per_worker,
        "fused": config.fused,
    }
