"""`hogwild train`."""

import gc
from typing import Any

from hogwild.cli import eval as eval_command
from hogwild.cli.flags import TRUST_CODE_HELP, parse, positive, split_flags, take
from hogwild.cli.original_flags import translated
from hogwild.cluster.launch import needs_launching, train_on_nodes
from hogwild.config.request import Request
from hogwild.config.run import flag
from hogwild.config.typed import flattened
from hogwild.processes.forkserver import start_server
from hogwild.processes.reaper import reaping_subprocesses
from hogwild.runs.folder import opening

DESCRIPTION = (
    "Train an agent. A setting shown as None takes the task's tuned value. "
    "--config FILE reads settings from TOML, and flags override it. "
    f"--trust-code: {TRUST_CODE_HELP}"
)


def main(arguments: list[str]) -> None:
    words = split_flags(translated(arguments))
    request = read_file_and_mode(words)
    if request.config.mode == "eval":
        with opening(request.file, trust_code="--trust-code" in words):
            eval_command.main(words, request.config)
        return
    request = read_flags(words, request)
    with eval_command.printing_rescued_scores(as_json=False):
        scores = _train(request)["eval"]
    if scores:
        print(eval_command.table(scores))


def read_file_and_mode(words: list[str]) -> Request:
    """Take --config and --mode out of `words`, as they decide which other flags there are."""
    file, mode = take(words, "--config"), take(words, "--mode")
    return Request.of(file, {"mode": mode} if mode else {})


def read_flags(words: list[str], request: Request) -> Request:
    settings = [word for word in words if word != "--trust-code"]
    config = parse(request.config, settings, "hogwild train", description=DESCRIPTION)
    typed = {positive(word) for word in settings}
    given = request.given | {name for name in flattened(config) if flag(name) in typed}
    return Request(config, given, request.file, trust_code=settings != words)


def _train(request: Request) -> dict[str, Any]:
    if needs_launching(request.config):  # which takes no torch
        return train_on_nodes(request)
    if request.config.num_processes != 0:
        start_server()  # it imports torch while we do

    gc.disable()  # importing makes many objects and no garbage
    try:
        from hogwild.training.api import carry_out
    finally:
        gc.freeze()
        gc.enable()

    with reaping_subprocesses():  # for environments in this process; children see to their own
        return carry_out(request)
