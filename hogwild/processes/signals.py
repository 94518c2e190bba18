"""Signals that ask a run to save and stop."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hogwild.errors import Interrupted

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)
PATIENCE_SECONDS = 2.0  # one keypress or scheduler warning can arrive by several routes at once


class StopSignals:
    """Raises `Interrupted` at once, until `defer` is called; then only notes the first signal."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._deferred = False
        self._previous: dict[int, Any] = {}
        self._retry: threading.Timer | None = None

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            self._previous_hook, sys.unraisablehook = sys.unraisablehook, self._raise_again
            for number in STOP_SIGNALS:
                if not (number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN):  # nohup
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._retry:
            self._retry.cancel()
        if self._previous:
            sys.unraisablehook = self._previous_hook
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.received and not self._deferred and not isinstance(error, Interrupted):
            raise Interrupted(self.received) from None  # a library caught it, or made another error of it

    def defer(self) -> None:
        self._deferred = True

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Raise again for a while, around code that might never return."""
        deferred, self._deferred = self._deferred, False
        try:
            yield
        finally:
            self._deferred = deferred

    def _handle(self, number: int, _: object) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
        insistent = number == signal.SIGINT and time.monotonic() - self._received_at > PATIENCE_SECONDS
        if insistent or not self._deferred:
            raise Interrupted(self.received)

    def _raise_again(self, unraisable: Any) -> None:
        """Python drops an exception that arises in a finaliser or a callback, and a compiler has many."""
        if not isinstance(unraisable.exc_value, Interrupted):
            self._previous_hook(unraisable)
            return
        target = (threading.main_thread().ident, unraisable.exc_value.signal_number)
        self._retry = threading.Timer(0.05, signal.pthread_kill, target)
        self._retry.start()
