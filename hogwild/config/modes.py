"""`--mode eval`: a training config, read as a request to score."""

from hogwild.config.pretrained import anchored_checkpoint
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.config.toml import read_values
from hogwild.config.typed import plain
from hogwild_envs.files import absolute_path


def as_eval_config(config: TrainConfig) -> EvalConfig:
    """Scores `checkpoint` or else the run folder, on `eval_scenes` or else `scenes`."""
    return EvalConfig(
        checkpoint=config.run_dir if _is_its_starting_point(config) else config.checkpoint or config.run_dir,
        task=None if config.task == TrainConfig.task else config.task,
        sensors=config.sensors,
        backend=config.backend,
        scenes=config.eval_scenes or config.scenes,
        episodes=config.habitat.val_episodes or config.eval_episodes,
        seed=config.seed,
        num_processes=config.num_processes,
        eval_max_steps=config.eval_max_steps,
        hang_seconds=config.hang_seconds,
        sim=plain(config.sim),
        objectnav=config.objectnav,
        eqa=config.eqa,
    )


def _is_its_starting_point(config: TrainConfig) -> bool:
    """In the command line of a fine-tuning run, `checkpoint` is where it began, and not what to score."""
    if config.checkpoint is None or config.run_dir is None:
        return False
    stored = absolute_path(config.run_dir) / "config.toml"
    start = str(anchored_checkpoint(config.checkpoint))
    return stored.is_file() and read_values(stored).get("checkpoint") == start
