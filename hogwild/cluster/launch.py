"""Start `hogwild` processes, pass signals on to them, and start them again after a lost node.

`train_on_nodes` is `--nodes N` with no scheduler, where every node runs on this machine.
"""

import glob
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomli_w

from hogwild.cluster.rank import NodeRank
from hogwild.config.request import Request, modules_of
from hogwild.config.resolve import without_ignored
from hogwild.config.values import nest
from hogwild.errors import BAD_INPUT, FAILURE, LOST_NODE, Interrupted, RunError
from hogwild.imports import import_user_module
from hogwild.metrics.collector import last_row
from hogwild.processes.signals import STOP_SIGNALS
from hogwild.runs.claim import try_lock
from hogwild.runs.folder import RunFolder, guarding_imports
from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import flag

log = logging.getLogger("hogwild")

HOGWILD = (sys.executable, "-P", "-m", "hogwild")
POLL_SECONDS = 0.1
MOST_FUTILE_STARTS = 3

LOCK_NAME = ".hogwild-scratch"

GRACE_SECONDS = 15.0  # from one node's ending badly to killing the rest; node 0 saves meanwhile


def train_on_nodes(request: Request) -> dict[str, Any]:
    """Like `train`. The nodes share out the cores."""
    config, size = request.config, request.config.nodes or 1
    # The nodes do not learn where the file lies, so its modules are checked here.
    with guarding_imports(request.file, trust_code=request.trust_code):
        for module in modules_of(config.values) if request.file else ():
            import_user_module(module, f"--config {request.file}")
        asked = without_ignored(request).checked_values  # a resumed run keeps the other settings
    asked.pop("run_dir", None)
    folder = RunFolder(absolute_path(config.run_dir)) if config.run_dir else RunFolder.new(config.task)
    with recording_signals() as received, scratch_folder() as scratch:
        settings = scratch / "config.toml"
        settings.write_text(tomli_w.dumps(nest(asked)), encoding="utf-8")
        command = [*HOGWILD, "train", f"--config={settings}", f"--run-dir={folder.path}"]
        command += [f"{flag(name)}=None" for name, value in asked.items() if value is None]
        command += ["--trust-code"] if request.trust_code else []
        status = restart_after_lost_nodes(lambda: _run_nodes(command, size, received), folder, received)
    if status - 128 in STOP_SIGNALS:
        raise Interrupted(status - 128)
    if status == BAD_INPUT:
        raise InputError("The nodes could not start; the cause is above.")
    if status or (summary := folder.read_summary()) is None:
        raise RunError(f"The run in {folder.path} failed; the cause is above.")
    return summary


def _run_nodes(command: list[str], size: int, received: Sequence[int]) -> int:
    launch_id = secrets.token_hex(8)
    with ExitStack() as stack:
        nodes = [_start_node(stack, command, rank, size, launch_id) for rank in range(size)]
        relay_signals_until(
            lambda: nodes[0].poll() is not None or any(node.poll() for node in nodes),
            received,
            lambda number: signal_all(nodes, number),
        )
        deadline = time.monotonic() + GRACE_SECONDS
        for node in nodes:
            with suppress(subprocess.TimeoutExpired):
                node.wait(max(0, deadline - time.monotonic()))
            if node.returncode != 0:  # then the rest have nothing to finish
                break
        ended = [exit_status(node) for node in nodes if node.poll() is not None]
        return next((status for status in ended if status), 0 if nodes[0].poll() == 0 else LOST_NODE)


def _start_node(
    stack: ExitStack, command: list[str], rank: int, size: int, launch_id: str
) -> subprocess.Popen:
    theirs, ours = os.pipe()
    stack.callback(os.close, ours)
    node_rank = NodeRank(rank=rank, size=size, launch_id=launch_id, lifeline=theirs)
    variables = (
        os.environ | node_rank.as_variables() | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    )
    try:
        # The launcher prints the scores.
        node = subprocess.Popen(command, env=variables, pass_fds=[theirs], stdout=subprocess.DEVNULL)
    finally:
        os.close(theirs)
    stack.callback(node.wait)
    stack.callback(node.kill)
    return node


def restart_after_lost_nodes(attempt: Callable[[], int], folder: RunFolder, received: Sequence[int]) -> int:
    """Repeat `attempt` while it ends in a lost node, unless it gets no further. Returns an exit status."""
    furthest, futile = logged_steps(folder), 0
    while is_node_loss(status := attempt()):
        if received:
            return 128 + received[0]
        steps = logged_steps(folder)
        furthest, futile = max(furthest, steps), 0 if steps > furthest else futile + 1
        if futile >= MOST_FUTILE_STARTS:
            log.warning("A node was lost %d times in a row with no progress; giving up", futile)
            return FAILURE
        log.warning("A node was lost; starting again from the last checkpoint")
    return status


def is_node_loss(status: int) -> bool:
    """Whether a node's parent ended by losing another, or was itself killed."""
    return status == LOST_NODE or (status > 128 and status - 128 not in STOP_SIGNALS)


def logged_steps(folder: RunFolder) -> int:
    return last_row(folder.metrics).get("env_steps", 0)


@contextmanager
def recording_signals() -> Iterator[list[int]]:
    """Yields a list, to which each stop signal is added in place of its usual effect."""
    received: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if not (number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN):  # nohup
                previous[number] = signal.signal(number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def relay_signals_until(
    done: Callable[[], object], received: Sequence[int], send: Callable[[int], None]
) -> None:
    """Wait, and `send` each signal of `received` once, also those that came earlier."""
    sent = 0
    while not done():
        for number in received[sent:]:
            sent += 1
            send(number)
        time.sleep(POLL_SECONDS)


def signal_all(processes: Iterable[subprocess.Popen], number: int) -> None:
    for process in processes:
        with suppress(OSError):
            process.send_signal(number)


def exit_status(process: subprocess.Popen) -> int:
    """Wait for the process, and return its status as a shell gives it: 128 + N for signal N."""
    status = process.wait()
    return status if status >= 0 else 128 - status


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    """A temporary folder. If a kill leaves it behind, the next one made on this host removes it."""
    parent = parent or tempfile.gettempdir()
    prefix = f"hogwild-{socket.gethostname()}@"  # a shared disk's locks may not reach other hosts
    for marker in Path(parent).glob(f"{glob.escape(prefix)}*/{LOCK_NAME}"):
        with suppress(OSError), marker.open("r+b") as file:
            if try_lock(file.fileno()):
                shutil.rmtree(marker.parent)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder,
        Path(folder, "unlocked").open("wb") as held,
    ):
        try_lock(held.fileno())
        Path(held.name).rename(Path(folder, LOCK_NAME))  # so that nobody finds it free
        yield Path(folder)
