"""Time that stands still while the process is suspended."""

import threading
import time

LONGEST_TICK_SECONDS = 5.0


class AwakeClock:
    """After Ctrl-Z or a closed lid, no child seems hung and no time budget is gone. Read it often."""

    def __init__(self, start: float = 0.0) -> None:
        self._seconds = start
        self._last = time.monotonic()

    def now(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - last, LONGEST_TICK_SECONDS)
        return self._seconds


class TrainingClock(AwakeClock):
    """For a caller that may be busy for long between readings, as in a slow environment's rollout."""

    def __init__(self, start: float = 0.0) -> None:
        super().__init__(start)
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def now(self) -> float:
        with self._lock:
            return super().now()

    def close(self) -> None:
        self._closed.set()

    def _keep_reading(self) -> None:
        while not self._closed.wait(LONGEST_TICK_SECONDS / 5):
            self.now()
