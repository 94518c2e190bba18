"""What the launchers share: passing signals on, and starting again after a lost node."""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from hogwild.errors import FAILURE, LOST_NODE
from hogwild.metrics.collector import last_row
from hogwild.processes.signals import STOP_SIGNALS
from hogwild.runs.folder import RunFolder

log = logging.getLogger("hogwild")

HOGWILD = (sys.executable, "-P", "-m", "hogwild")
POLL_SECONDS = 0.1
MOST_FUTILE_STARTS = 3


@contextmanager
def noting_signals() -> Iterator[list[int]]:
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


def relay_until(done: Callable[[], object], received: Sequence[int], send: Callable[[int], None]) -> None:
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
    """As a shell gives it."""
    status = process.wait()
    return status if status >= 0 else 128 - status


def is_loss(status: int) -> bool:
    """Whether a node's parent ended by losing another, or was itself killed."""
    return status == LOST_NODE or (status > 128 and status - 128 not in STOP_SIGNALS)


def logged_steps(folder: RunFolder) -> int:
    return last_row(folder.metrics).get("env_steps", 0)


def outlasting_losses(attempt: Callable[[], int], folder: RunFolder, received: Sequence[int]) -> int:
    """Repeat `attempt` while it ends in a lost node, unless it gets no further. Returns an exit status."""
    furthest, futile = logged_steps(folder), 0
    while is_loss(status := attempt()):
        if received:
            return 128 + received[0]
        steps = logged_steps(folder)
        furthest, futile = max(furthest, steps), 0 if steps > furthest else futile + 1
        if futile >= MOST_FUTILE_STARTS:
            log.warning("A node was lost %d times in a row with no progress; giving up", futile)
            return FAILURE
        log.warning("A node was lost; starting again from the last checkpoint")
    return status
