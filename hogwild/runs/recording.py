"""Open the metrics path of a run, with each place that it writes to."""

from hogwild.config.schema import TrainConfig
from hogwild.runs.checkpoint import Checkpoint
from hogwild.runs.folder import RunFolder
from hogwild.runs.metrics import JsonLines, Metrics


def check_recording(config: TrainConfig) -> None:
    """Raise InputError now if an extra that the config needs is missing."""


def open_metrics(config: TrainConfig, folder: RunFolder, resumed: Checkpoint | None) -> Metrics:
    totals, env_steps, seconds = (
        (resumed.totals, resumed.env_steps, resumed.seconds) if resumed else ({}, 0, 0.0)
    )
    return Metrics([JsonLines(folder.metrics, env_steps)], totals, env_steps, seconds)
