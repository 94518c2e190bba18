"""`hogwild train`."""

import dataclasses

from hogwild.cli import eval as eval_command
from hogwild.cli.flags import parse, split_flags, take
from hogwild.cli.original_flags import translated
from hogwild.config.schema import TrainConfig
from hogwild.config.toml import config_from
from hogwild.engine.forkserver import start_server

DESCRIPTION = (
    "Train an agent. A setting shown as None takes the task's tuned value. "
    "--config FILE reads settings from TOML, and flags override it."
)


def main(arguments: list[str]) -> None:
    words = split_flags(translated(arguments))
    config = config_from(take(words, "--config"), TrainConfig())
    if mode := take(words, "--mode"):
        config = dataclasses.replace(config, mode=mode)  # type: ignore[arg-type]
    if config.mode == "eval":
        eval_command.main(words, config)
        return
    config = parse(config, words, "hogwild train", description=DESCRIPTION)
    if config.num_processes != 0:
        start_server()  # it imports torch while we do

    from hogwild.training import train

    if scores := train(config)["eval"]:
        print(eval_command.table(scores))
