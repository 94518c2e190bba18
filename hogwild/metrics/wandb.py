"""Metrics for Weights & Biases. Its client runs in a process of its own, so it cannot stall or end a run.

Run as a program, this file is that process. It gets `wandb.init`'s arguments, then rows, then None.
"""

import logging
import multiprocessing
import os
import queue
import secrets
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import setproctitle

from hogwild_envs.errors import InputError, import_extra
from hogwild_envs.files import write_atomically

if TYPE_CHECKING:  # the sender has no use for numba, which this would import
    from hogwild.metrics.collector import MetricsRecord

log = logging.getLogger("hogwild")

NOT_IN_PROJECT_NAMES = "/\\#?%:"
MAX_WAITING_ROWS = 16
FINISH_SECONDS = 20.0
ORPHAN_SECONDS = 3.0  # for the sender to finish in, once the run's parent has died


def check_wandb(project: str | None) -> None:
    """Refuse a bad name, or a missing extra, before the run starts."""
    if project is None:
        return
    if not 0 < len(project) <= 128 or set(project) & set(NOT_IN_PROJECT_NAMES):
        raise InputError(
            f"--wandb is {project!r}; give a project's name, of 1 to 128 characters and without any of "
            f"{NOT_IN_PROJECT_NAMES}. Set WANDB_ENTITY to choose a team."
        )
    import_extra("wandb", extra="wandb", needed_for="--wandb")


class WandbSink:
    """Raises OSError if the sender cannot be started."""

    def __init__(self, run: Path, project: str, config: dict[str, Any]) -> None:
        folder = run / "wandb"
        folder.mkdir(exist_ok=True)
        settings = {"project": project, "id": _run_id(folder), "name": run.name, "dir": str(run)}
        self._log = folder / "sender.log"
        self._connection, theirs = multiprocessing.Pipe()
        with theirs, self._log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # so that it outlasts a Ctrl-C, and sends the last rows
            )
        self._stopped = False
        self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._waiting.put(settings | {"config": config})
        self._forwarder = threading.Thread(target=self._forward, daemon=True)
        self._forwarder.start()

    def write(self, record: "MetricsRecord") -> None:
        self._listen(0)
        if self._stopped:
            raise OSError(f"Weights & Biases has stopped; see {self._log}")
        if self._waiting.qsize() >= MAX_WAITING_ROWS:
            raise OSError(f"Weights & Biases is not keeping up; see {self._log}")
        histograms = {name: histogram.equal_bins() for name, histogram in record.histograms.items()}
        self._waiting.put(({"env_steps": record.env_steps, **record.scalars}, histograms))

    def close(self) -> None:
        deadline = time.monotonic() + FINISH_SECONDS
        self._waiting.put(None)
        try:
            while not self._stopped and time.monotonic() < deadline:
                self._listen(0.1)
        finally:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._forwarder.join()
            self._connection.close()
        if not self._stopped:
            raise OSError(
                f"Weights & Biases did not finish; `wandb sync` sends what is in {self._log.parent}"
            )

    def _forward(self) -> None:
        """In a thread, as sending blocks while the sender is stuck."""
        with suppress(OSError):  # it has ended
            while (message := self._waiting.get()) is not None:
                self._connection.send(message)
            self._connection.send(None)

    def _listen(self, timeout: float) -> None:
        try:
            while self._connection.poll(timeout):
                level, text = self._connection.recv()
                log.log(level, "%s", text)
        except (EOFError, OSError):
            self._stopped = True


def _run_id(folder: Path) -> str:
    """Kept in the run folder, so that a resumed run goes on in the same W&B run."""
    path = folder / "run-id"
    if not path.exists():
        write_atomically(path, secrets.token_hex(8).encode())
    return path.read_text(errors="replace").strip()


def _run_sender(parent: Connection) -> None:
    setproctitle.setproctitle("hogwild: wandb")
    os.set_inheritable(parent.fileno(), False)
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()
    try:
        _send_rows(parent)
    except Exception as error:
        traceback.print_exc()
        _tell(parent, logging.WARNING, f"Weights & Biases failed, and training goes on: {error!s:.500}")


def _send_rows(parent: Connection) -> None:
    import wandb

    messages = _messages(parent)
    run = wandb.init(**next(messages), resume="allow", settings=wandb.Settings(console="off"))
    _tell(parent, logging.INFO, f"Logging to Weights & Biases: {'offline' if run.offline else run.url}")
    # W&B's own step cannot go back, as ours does when a run resumes from an older checkpoint.
    run.define_metric("env_steps")
    run.define_metric("*", step_metric="env_steps")
    for scalars, histograms in messages:
        run.log(scalars | {name: wandb.Histogram(np_histogram=bins) for name, bins in histograms.items()})
    run.finish()
    wandb.teardown()


def _messages(parent: Connection) -> Iterator[Any]:
    with suppress(EOFError, OSError):  # the parent has died
        yield from iter(parent.recv, None)


def _tell(parent: Connection, level: int, text: str) -> None:
    with suppress(OSError):
        parent.send((level, text))


def _end_after(parent: Connection) -> None:
    hang_up = select.poll()
    hang_up.register(parent, select.POLLHUP)
    hang_up.poll()
    time.sleep(ORPHAN_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _run_sender(Connection(int(sys.argv[1])))
