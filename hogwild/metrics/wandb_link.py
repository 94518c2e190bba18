"""Metrics for Weights & Biases. Its client runs in a process of its own, so it cannot stall or end a run."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hogwild.metrics.collector import Record
from hogwild.processes.channel import Channel, wait
from hogwild_envs.files import write_atomically

log = logging.getLogger("hogwild")

FINISH_SECONDS = 20.0


class WandbLink:
    """Raises OSError if the sender cannot be started."""

    def __init__(self, run: Path, project: str, config: dict[str, Any]) -> None:
        folder = run / "wandb"
        folder.mkdir(exist_ok=True)
        settings = {"project": project, "id": _run_id(folder), "name": run.name, "dir": str(run)}
        self._log = folder / "sender.log"
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        with theirs, self._log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hogwild.metrics.wandb_sender", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # so that it outlasts a Ctrl-C, and sends the last rows
            )
        self._channel.send(settings | {"config": config})

    def write(self, record: Record) -> None:
        self._listen(0)
        if self._channel.closed:
            raise OSError(f"Weights & Biases has stopped; see {self._log}")
        if self._channel.sending:
            raise OSError(f"Weights & Biases is not keeping up; see {self._log}")
        histograms = {name: histogram.equal_bins() for name, histogram in record.histograms.items()}
        self._channel.send(({"env_steps": record.env_steps, **record.scalars}, histograms))

    def close(self) -> None:
        deadline = time.monotonic() + FINISH_SECONDS
        try:
            self._channel.send(None)
            while not self._channel.closed and time.monotonic() < deadline:
                self._listen(0.1)
        finally:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._channel.close()
        if not self._channel.closed:
            raise OSError(
                f"Weights & Biases did not finish; `wandb sync` sends what is in {self._log.parent}"
            )

    def _listen(self, timeout: float) -> None:
        wait([self._channel], timeout)
        for level, text in self._channel.receive():
            log.log(level, "%s", text)


def _run_id(folder: Path) -> str:
    """Kept in the run folder, so that a resumed run goes on in the same W&B run."""
    path = folder / "run-id"
    if not path.exists():
        write_atomically(path, secrets.token_hex(8).encode())
    return path.read_text(errors="replace").strip()
