"""Choose the subcommand, and turn how it ended into an exit status."""

import importlib
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from hogwild.cli.importing import importing
from hogwild.errors import BAD_INPUT, FAILURE, LOST_NODE, Interrupted, NodeLost, RunError
from hogwild.processes.forkserver import start_server
from hogwild.processes.signals import StopSignals

COMMANDS = {
    "train": "train an agent, or resume a run",
    "eval": "score a checkpoint or a scripted baseline",
    "scenes": "generate, import and show scenes, and sample episodes",
    "concepts": "pretrain the predictor that --reward reconstruction needs",
    "eqa": "write EQA's questions and demonstrations, or convert them",
    "submit": "queue a run or a sweep with Slurm, or run a sweep here",
    "status": "show the state, progress and latest scores of runs",
    "report": "write one page that shows a run, or compares several",
    "export": "write a run's policy as ONNX, and a robot's driver with it",
    "check": "try a robot's exported driver in MuJoCo, before hardware",
    "compile": "compile the kernels of common runs ahead of time",
    "doctor": "check that this machine can train",
}


def main(arguments: Sequence[str] | None = None) -> None:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        listing = "\n".join(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items())
        print(f"usage: hogwild COMMAND [FLAGS]\n\n{listing}\n\n`hogwild COMMAND --help` lists its flags.")
        return
    try:
        with StopSignals():
            _run(command, flags)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt as stop:
        number = stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT
        _leave(f"hogwild was stopped by {signal.Signals(number).name}", 128 + number)
    finally:
        _drop_unwritable_errors()


def _will_have_workers(command: str, flags: list[str]) -> bool:
    """Whether the flags alone show that. Reading them properly takes a third of a second."""
    doubts = r"-h$|--help|--print-config|--config|--nodes|--num.processes=0"
    is_inline = any(re.match("--num.processes 0", f"{a} {b}") for a, b in pairwise(flags))
    return (
        command in ("train", "eval") and not is_inline and not any(re.match(doubts, flag) for flag in flags)
    )


def _run(command: str, flags: list[str]) -> None:
    if _will_have_workers(command, flags):
        with suppress(Exception):  # the command starts it again, and explains
            start_server()

    with importing():  # these load Gymnasium, so only once signals are handled
        from hogwild.metrics.console import logging_to_terminal
        from hogwild_envs.errors import InputError, suggest

    try:
        if command not in COMMANDS:
            raise InputError(f"There is no command {command!r}. {suggest(command, COMMANDS)}")
        with importing():
            module = importlib.import_module(f"hogwild.cli.{command}")
        with logging_to_terminal():
            module.main(flags)
    except InputError as error:
        _leave(f"error: {error}", BAD_INPUT)
    except RunError as error:
        _leave(f"error: {error}", LOST_NODE if isinstance(error, NodeLost) else FAILURE)


def _leave(message: str, status: int) -> None:
    with suppress(OSError):
        print(message, file=sys.stderr)
    sys.exit(status)


def _drop_unwritable_errors() -> None:
    """Text left over for a closed terminal would make Python replace the exit status with 120."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
