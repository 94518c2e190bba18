"""Which settings make a run what it is, and which may change when it resumes."""

import dataclasses
from collections.abc import Callable
from typing import Any

from hogwild.config.request import Request
from hogwild.config.run import TrainConfig, flag
from hogwild.config.typed import flattened, nested, updated
from hogwild_envs.errors import InputError

FREE_TO_CHANGE = frozenset(
    {
        *("steps", "minutes", "epochs", "mode", "run_dir"),
        *("num_processes", "max_active", "envs_per_worker", "gradients_per_step", "fused", "cache_mb"),
        *("eval_seconds", "save_seconds", "save_steps", "keep_checkpoints", "hang_seconds", "log_seconds"),
        *("stage_scenes", "nodes", "sync.updates", "sync.interface", "sync.timeout_seconds"),
        *("debug_histograms", "trace", "wandb", "device", "backend", "bfloat16", "look_ahead"),
        *("replay.capacity", "replay.memory_mb", "replay.keep", "eqa.data"),
    }
)


def continued(
    request: Request, stored: TrainConfig, is_same_input: Callable[[str, Any, Any], bool]
) -> TrainConfig:
    """The stored settings, with the changes that were asked for.

    `is_same_input(name, old, new)` says whether a setting names the same files at another place.
    """
    before, values = flattened(stored), flattened(request.config)
    asked = {
        name: values[name] for name in request.names if name in FREE_TO_CHANGE or values[name] is not None
    }
    if all(values[name] is None for name in ("steps", "minutes", "epochs")):  # a run always has a budget
        asked = {name: value for name, value in asked.items() if name not in ("steps", "minutes")}
    if stored.eval_scenes == stored.scenes and asked.get("eval_scenes") in (None, stored.scenes):
        asked["eval_scenes"] = asked.get("scenes", stored.scenes)
    differences = [
        f"{flag(name)} was {before[name]} and is now {asked[name]}"
        for name in before
        if name in asked.keys() - FREE_TO_CHANGE
        and asked[name] != before[name]
        and not is_same_input(name, before[name], asked[name])
    ]
    if differences:
        run_dir = request.config.run_dir
        raise InputError(
            f"{run_dir} holds a run with other settings: {'; '.join(differences)}. To resume it, leave those "
            f"out. To start from its weights with the new settings, choose another --run-dir and add "
            f"--checkpoint {run_dir}."
        )
    # Nodes come from whatever starts the run this time.
    return updated(stored, nested(asked | {name: values[name] for name in ("run_dir", "nodes")}))


def budgeted(
    request: Request, config: TrainConfig, stored: TrainConfig, *, env_steps: int, seconds: float
) -> tuple[TrainConfig, float | None]:
    """A continued config with its budget settled, and the minutes at which it is to pause, if any."""
    steps_spent = stored.steps is not None and env_steps >= stored.steps
    minutes_spent = stored.minutes is not None and seconds >= 60 * stored.minutes
    new_steps = config.epochs is not None or config.steps != stored.steps
    new_minutes = config.minutes != stored.minutes
    # A limit that has been reached gives way to a larger one of the other kind.
    if steps_spent and new_minutes and 60 * (config.minutes or 0) > seconds and "steps" not in request.names:
        return dataclasses.replace(config, steps=None), None
    if (
        minutes_spent
        and new_steps
        and (config.epochs or (config.steps or 0) > env_steps)
        and "minutes" not in request.names
    ):
        return dataclasses.replace(config, minutes=None), None
    if new_minutes and stored.minutes is None and not new_steps:
        return dataclasses.replace(config, minutes=None), config.minutes
    return config, None
