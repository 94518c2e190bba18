"""The process behind `WandbLink`. It gets `wandb.init`'s arguments, then rows, then None."""

import logging
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any

import setproctitle

from hogwild.processes.channel import Channel, wait

ORPHAN_SECONDS = 3.0  # to finish in, once the run's parent has died


def send(channel: Channel) -> None:
    import wandb

    messages = _messages(channel)
    run = wandb.init(**next(messages), resume="allow", settings=wandb.Settings(console="off"))
    channel.send((logging.INFO, f"Logging to Weights & Biases: {'offline' if run.offline else run.url}"))
    # W&B's own step cannot go back, as ours does when a run resumes from an older checkpoint.
    run.define_metric("env_steps")
    run.define_metric("*", step_metric="env_steps")
    for scalars, histograms in messages:
        run.log(scalars | {name: wandb.Histogram(np_histogram=bins) for name, bins in histograms.items()})
    run.finish()
    wandb.teardown()


def _messages(channel: Channel) -> Iterator[Any]:
    while not channel.closed:
        wait([channel], None)
        for message in channel.receive():
            if message is None:
                return
            yield message


def _end_after_parent(descriptor: int) -> None:
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    hang_up.poll()
    time.sleep(ORPHAN_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(descriptor: int) -> None:
    setproctitle.setproctitle("hogwild: wandb")
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_after_parent, args=(descriptor,), daemon=True).start()
    channel = Channel(socket.socket(fileno=descriptor))
    try:
        send(channel)
    except Exception as error:
        traceback.print_exc()
        channel.send((logging.WARNING, f"Weights & Biases failed, and training goes on: {error!s:.500}"))


if __name__ == "__main__":
    main(int(sys.argv[1]))
