"""Time that stands still while the process is suspended."""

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
