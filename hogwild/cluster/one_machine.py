"""`--nodes N` with no scheduler: start every node on this machine."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from hogwild.cluster import processes
from hogwild.cluster.place import Place, find_place
from hogwild.cluster.scratch import scratch_folder
from hogwild.config.request import Request
from hogwild.config.schema import TrainConfig, flag
from hogwild.config.toml import to_toml
from hogwild.config.typed import flattened, plain
from hogwild.errors import BAD_INPUT, LOST_NODE, Interrupted, RunError
from hogwild.processes.signals import STOP_SIGNALS
from hogwild.runs.folder import RunFolder
from hogwild.runs.trust import opening
from hogwild.tasks.imports import import_user_module
from hogwild_envs.errors import InputError
from hogwild_envs.files import anchored

LEAVING_SECONDS = 15.0  # from one node's ending badly to killing the rest; node 0 saves meanwhile


def needs_launching(config: TrainConfig) -> bool:
    return (config.nodes or 1) > 1 and find_place(config.nodes) is None


def train_on_nodes(request: Request) -> dict[str, Any]:
    """Like `train`. The nodes share out the cores."""
    config, size = request.config, request.config.nodes or 1
    with opening(request.file, trust_code=request.trust_code):  # the nodes do not learn where it lies
        for module in request.modules if request.file else ():
            import_user_module(module, f"--config {request.file}")
    names = request.names  # a resumed run keeps the other settings
    asked = {name: value for name, value in flattened(config).items() if name in names}
    folder = RunFolder(anchored(config.run_dir)) if config.run_dir else RunFolder.new(config.task)
    with processes.noting_signals() as received, scratch_folder() as scratch:
        settings = scratch / "config.toml"
        settings.write_text(to_toml(plain(config, only=names)), encoding="utf-8")
        command = [*processes.HOGWILD, "train", f"--config={settings}", f"--run-dir={folder.path}"]
        command += [
            f"{flag(name)}=None" for name, value in asked.items() if value is None and name != "run_dir"
        ]
        command += ["--trust-code"] if request.trust_code else []
        status = processes.outlasting_losses(lambda: _attempt(command, size, received), folder, received)
    if status - 128 in STOP_SIGNALS:
        raise Interrupted(status - 128)
    if status == BAD_INPUT:
        raise InputError("The nodes could not start; the cause is above.")
    if status or (summary := folder.read_summary()) is None:
        raise RunError(f"The run in {folder.path} failed; the cause is above.")
    return summary


def _attempt(command: list[str], size: int, received: Sequence[int]) -> int:
    meeting = secrets.token_hex(8)
    with ExitStack() as stack:
        nodes = [_start(stack, command, rank, size, meeting) for rank in range(size)]
        processes.relay_until(
            lambda: nodes[0].poll() is not None or any(node.poll() for node in nodes),
            received,
            lambda number: processes.signal_all(nodes, number),
        )
        deadline = time.monotonic() + LEAVING_SECONDS
        for node in nodes:
            with suppress(subprocess.TimeoutExpired):
                node.wait(max(0, deadline - time.monotonic()))
            if node.returncode != 0:  # then the rest have nothing to finish
                break
        ended = [processes.exit_status(node) for node in nodes if node.poll() is not None]
        return next((status for status in ended if status), 0 if nodes[0].poll() == 0 else LOST_NODE)


def _start(stack: ExitStack, command: list[str], rank: int, size: int, meeting: str) -> subprocess.Popen:
    theirs, ours = os.pipe()
    stack.callback(os.close, ours)
    place = Place(rank=rank, size=size, meeting=meeting, lifeline=theirs)
    variables = os.environ | place.as_variables() | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        # The launcher prints the scores.
        node = subprocess.Popen(command, env=variables, pass_fds=[theirs], stdout=subprocess.DEVNULL)
    finally:
        os.close(theirs)
    stack.callback(node.wait)
    stack.callback(node.kill)
    return node
