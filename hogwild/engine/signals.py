"""Signals that ask a run to save and stop."""

import signal
import threading
import time
from typing import Any

from hogwild.errors import Interrupted

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
PATIENCE_SECONDS = 2.0  # one keypress or scheduler warning can arrive by several routes at once


class StopSignals:
    """Raises `Interrupted` at once, until `defer` is called; then only notes the first signal."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._deferred = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if not (number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN):  # nohup
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def defer(self) -> None:
        self._deferred = True

    def _handle(self, number: int, _: object) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
        insistent = number == signal.SIGINT and time.monotonic() - self._received_at > PATIENCE_SECONDS
        if insistent or not self._deferred:
            raise Interrupted(self.received)
