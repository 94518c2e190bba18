"""Open the metrics path of a run, with each place that it writes to."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.metrics.collector import JsonLinesSink, Metrics, Record, Sink
from hogwild.metrics.trace_log import TraceLog
from hogwild.metrics.wandb import WandbSink
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError, import_extra

log = logging.getLogger("hogwild")

NOT_IN_PROJECT_NAMES = "/\\#?%:"


def check_recording(config: TrainConfig) -> None:
    """Raise InputError now if an extra that the config needs is missing."""
    if config.wandb is None:
        return
    if not 0 < len(config.wandb) <= 128 or set(config.wandb) & set(NOT_IN_PROJECT_NAMES):
        raise InputError(
            f"--wandb is {config.wandb!r}; give a project's name, of 1 to 128 characters and without any of "
            f"{NOT_IN_PROJECT_NAMES}. Set WANDB_ENTITY to choose a team."
        )
    import_extra("wandb", extra="wandb", needed_for="--wandb")


@dataclass(frozen=True)
class _WhileInPlace:
    """For a sink that adds to files, which go when their folder is emptied or deleted."""

    sink: Sink
    folder: RunFolder
    locate: Callable[[], RunFolder]

    def write(self, record: Record) -> None:
        if self.locate() == self.folder:
            self.sink.write(record)

    def close(self) -> None:
        self.sink.close()


def open_metrics(config: TrainConfig, locate: Callable[[], RunFolder], resumed: Checkpoint | None) -> Metrics:
    from hogwild.metrics.tensorboard import TensorBoardSink  # here, so that no child carries it

    totals, env_steps, seconds = (
        (resumed.totals, resumed.env_steps, resumed.seconds) if resumed else ({}, 0, 0.0)
    )
    folder = locate()
    sinks: list[Sink] = [
        JsonLinesSink(folder.metrics, env_steps),
        _WhileInPlace(TensorBoardSink(folder.path / "tensorboard", env_steps), folder, locate),
    ]
    if config.wandb:
        try:
            sinks.append(WandbSink(folder.path.resolve(), config.wandb, plain(config)))
        except OSError as error:
            log.warning("Weights & Biases could not be started (%s); training goes on", error)
    return Metrics(
        sinks, totals, env_steps, seconds, TraceLog(lambda: locate().path) if config.trace else None
    )
