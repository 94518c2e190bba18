"""Which settings make a run what it is, and which may change when it resumes."""

from hogwild.config.schema import TrainConfig, flag
from hogwild.config.typed import filled, flattened, plain
from hogwild_envs.errors import InputError

FREE_TO_CHANGE = frozenset(
    {
        *("steps", "minutes", "epochs", "mode", "run_dir"),
        *("num_processes", "max_active", "envs_per_worker", "gradients_per_step", "fused", "cache_mb"),
        *("eval_seconds", "save_seconds", "save_steps", "keep_checkpoints", "hang_seconds", "log_seconds"),
        *("stage_scenes", "nodes", "sync", "sync.updates", "sync.interface", "sync.timeout_seconds"),
        *("debug_histograms", "trace", "wandb", "device", "backend", "bfloat16", "look_ahead"),
        *("replay.capacity", "replay.memory_mb", "replay.keep"),
    }
)


def continued(config: TrainConfig, stored: TrainConfig) -> TrainConfig:
    """`config` as the continuation of a run: what it leaves unset stays as it was."""
    inherited = {name: value for name, value in plain(stored).items() if name not in FREE_TO_CHANGE}
    if config.steps is None and config.minutes is None:
        inherited |= {"steps": stored.steps, "minutes": stored.minutes}
    config = filled(config, inherited)
    before = flattened(stored)
    differences = [
        f"{flag(name)} was {before[name]} and is now {value}"
        for name, value in flattened(config).items()
        if name not in FREE_TO_CHANGE and value != before[name]
    ]
    if differences:
        raise InputError(
            f"{config.run_dir} holds a run with other settings: {'; '.join(differences)}. To resume it, pass "
            f"--config {config.run_dir}/config.toml in their place. To start from its weights with the new "
            f"settings, choose another --run-dir and add --checkpoint {config.run_dir}."
        )
    return config
