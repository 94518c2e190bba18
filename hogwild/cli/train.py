"""`hogwild train`."""

import dataclasses
import gc
from typing import Any

from hogwild.cli import eval as eval_command
from hogwild.cli.flags import parse, split_flags, take
from hogwild.cli.original_flags import translated
from hogwild.cluster.one_machine import needs_launching, train_on_nodes
from hogwild.config.schema import TrainConfig
from hogwild.config.toml import config_from
from hogwild.engine.forkserver import start_server

DESCRIPTION = (
    "Train an agent. A setting shown as None takes the task's tuned value. "
    "--config FILE reads settings from TOML, and flags override it."
)


def main(arguments: list[str]) -> None:
    words = split_flags(translated(arguments))
    config = read_file_and_mode(words)
    if config.mode == "eval":
        eval_command.main(words, config)
    elif scores := _train(read_flags(words, config))["eval"]:
        print(eval_command.table(scores))


def read_file_and_mode(words: list[str]) -> TrainConfig:
    """Take --config and --mode out of `words`, as they decide which other flags there are."""
    config = config_from(take(words, "--config"), TrainConfig())
    if mode := take(words, "--mode"):
        config = dataclasses.replace(config, mode=mode)  # type: ignore[arg-type]
    return config


def read_flags(words: list[str], config: TrainConfig) -> TrainConfig:
    return parse(config, words, "hogwild train", description=DESCRIPTION)


def _train(config: TrainConfig) -> dict[str, Any]:
    if needs_launching(config):  # which takes no torch
        return train_on_nodes(config)
    if config.num_processes != 0:
        start_server()  # it imports torch while we do

    gc.disable()  # importing makes many objects and no garbage
    try:
        from hogwild.training import train
    finally:
        gc.freeze()
        gc.enable()

    return train(config)
