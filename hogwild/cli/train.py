"""`hogwild train`."""

import dataclasses
import itertools
from contextlib import nullcontext
from typing import Any

from hogwild import registry
from hogwild.cli import eval as eval_command
from hogwild.cli.flags import parse_values, split_flags, take
from hogwild.cli.importing import importing
from hogwild.cli.original_flags import translated
from hogwild.cli.train_help import help_text
from hogwild.cluster.rank import needs_launching
from hogwild.config.request import Request, modules_of
from hogwild.config.resolve import DEFAULT_ALGORITHM
from hogwild.config.run import TrainConfig, fields_of
from hogwild.config.values import to_toml
from hogwild.processes.forkserver import start_server
from hogwild.processes.reaper import reaping_subprocesses
from hogwild.runs.folder import RunFolder, guarding_imports
from hogwild_envs.settings import Field, flag

SWITCHES = ("--trust-code", "--print-config")  # they are not settings, so no config holds them


def main(arguments: list[str]) -> None:
    words = split_flags(translated(arguments))
    request = read_file_and_mode(words)
    if request.config.mode == "eval" and "--print-config" not in words:
        with guarding_imports(request.file, trust_code=request.trust_code):
            eval_command.main(words, request, _training_fields(words, request))
    elif {"-h", "--help"} & set(words):
        _print_help(words, request)
    elif "--print-config" in words:
        _print_config(read_request(words, request))
    else:
        request = read_request(words, request)
        with eval_command.printing_rescued_scores(as_json=False):
            scores = _train(request)["eval"]
        if scores:
            print(eval_command.scores_table(scores))


def read_file_and_mode(words: list[str]) -> Request:
    """Take --config and --mode out of `words`, as they decide which other flags there are."""
    file, mode = take(words, "--config"), take(words, "--mode")
    request = dataclasses.replace(Request.of(file), trust_code="--trust-code" in words)
    return request.overridden({"mode": mode} if mode else {})


def read_request(words: list[str], request: Request) -> Request:
    settings, fields = [word for word in words if word not in SWITCHES], _training_fields(words, request)
    return request.overridden(parse_values(fields, settings, "hogwild train"))


def _training_fields(words: list[str], request: Request) -> list[Field]:
    fields = TrainConfig.fields()
    sections = {flag(name).partition(".")[0] for name in fields}
    others = [word for word in words if word.startswith("--") and "." in word]
    may_be_own = any(word.partition(".")[0] not in sections for word in others)
    return list({**fields, **(own_fields(words, request) if may_be_own else {})}.values())


def own_fields(words: list[str], request: Request) -> dict[str, Field]:
    """The settings of the user's algorithm and losses, which this imports."""
    algo, losses = take(list(words), "--algo"), None
    if "--losses" in words:
        following = words[len(words) - words[::-1].index("--losses") :]
        losses = list(itertools.takewhile(lambda word: word != "None" and word[:1] != "-", following))
    with guarding_imports(None if algo else request.file, trust_code=request.trust_code):
        spec = registry.algorithm_spec(algo or request.config.algo or DEFAULT_ALGORITHM)
    with guarding_imports(None if losses else request.file, trust_code=request.trust_code):
        return fields_of([*spec.sections, *registry.loss_sections(losses or request.config.losses)])


def _train(request: Request) -> dict[str, Any]:
    if needs_launching(request.config.nodes):
        from hogwild.cluster.launch import train_on_nodes  # which takes no torch

        return train_on_nodes(request)
    if request.config.num_processes != 0:
        start_server()  # it imports torch while we do

    with importing():
        from hogwild.processes.compiling import on_all_cores
        from hogwild.training.api import train_from_request

    # Subprocesses of environments in this process are reaped here; children see to their own.
    with reaping_subprocesses(), nullcontext() if request.config.num_processes == 0 else on_all_cores():
        return train_from_request(request)


def _print_help(words: list[str], request: Request) -> None:
    index = words.index("--help" if "--help" in words else "-h")
    topic = [word for word in words[index + 1 : index + 2] if not word.startswith("-")]
    request = read_request(words[:index] + words[index + 1 + len(topic) :], request)
    run_dir = request.config.run_dir
    file = RunFolder(run_dir.expanduser()).config if run_dir else None
    stored = Request.of(file if file and file.is_file() else None)
    named = modules_of(request.config.values)
    with (
        guarding_imports(request.file, trust_code=request.trust_code),
        guarding_imports(stored.file, trust_code=request.trust_code, named=named),
    ):
        print(help_text(request.values, stored.values, *topic))


def _print_config(request: Request) -> None:
    with eval_command.stdout_to_stderr():  # a user's module may print as it is imported
        from hogwild.training.preparation import settings_of  # a resumed run's are in its checkpoint

        config = settings_of(request)
    print(to_toml(config.plain()), end="")
