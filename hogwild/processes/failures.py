"""Why a child ended, whether it is worth starting again, and which inputs crash it and must be skipped."""

import dataclasses
import logging
import signal
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hogwild_envs.errors import InputError

MAX_SAME_FAULTS = 3
MAX_FAULTS = 10
MAX_FRUITLESS_KILLS = 20
HEALTHY_SECONDS = 300.0

log = logging.getLogger("hogwild")

CRASHES_TO_QUARANTINE = 2


@dataclass(frozen=True)
class Failure:
    summary: str
    kind: str = ""  # the same for faults that happen in the same way
    details: str = ""
    bad_input: bool = False
    from_outside: bool = False  # killed or frozen, perhaps through no fault of its own
    crashed: bool = False  # ended by itself without raising, as native code does
    input_to_blame: bool = False  # it crashed while working on a named input

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, InputError):
            return cls(str(error), bad_input=True)
        place = traceback.extract_tb(error.__traceback__)[-1]
        return cls(
            f"raised {type(error).__name__}: {error}",
            f"{type(error).__name__} {place.filename}:{place.lineno}",
            "".join(traceback.format_exception(error)),
        )

    @classmethod
    def of_exit(cls, status: int) -> "Failure":
        if status >= 0:
            return cls(f"exited with status {status}", f"status {status}", crashed=True)
        name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
        hint = " (by someone, or for lack of memory)" if name == "SIGKILL" else ""
        from_outside = name in ("SIGKILL", "SIGTERM")
        return cls(f"was killed by {name}{hint}", name, from_outside=from_outside, crashed=not from_outside)


class FailureCounts:
    """The failures of one child, over its restarts.

    Faults add up until a process has worked for `HEALTHY_SECONDS`. Kills from outside and crashes that an
    input is blamed for count only while one process after another is given work and finishes none, as
    when memory runs out.
    """

    def __init__(self) -> None:
        self._faults: Counter[str] = Counter()
        self._fruitless_kills = 0

    def add(self, failure: Failure, *, busy: bool, productive: bool, seconds: float) -> None:
        if productive:
            self._fruitless_kills = 0
            if seconds >= HEALTHY_SECONDS:
                self._faults.clear()
        if not (failure.from_outside or failure.input_to_blame):
            self._faults[failure.kind] += 1
        elif busy and not productive:
            self._fruitless_kills += 1

    @property
    def too_many(self) -> bool:
        return (
            max(self._faults.values(), default=0) >= MAX_SAME_FAULTS
            or self._faults.total() >= MAX_FAULTS
            or self._fruitless_kills >= MAX_FRUITLESS_KILLS
        )


@dataclass(frozen=True)
class InputName:
    """Tells the parent which input a number in the child's status row stands for."""

    number: int
    name: str


class Quarantine:
    """Inputs that crash native code, as a child sees them. It says which one it is working on.

    Until `connect`, as in the parent itself, it tells nobody and nothing is quarantined.
    """

    def __init__(self) -> None:
        self.connect(lambda _: None, memoryview(bytearray(8)).cast("q"), frozenset())

    def connect(
        self, send: Callable[[InputName], None], cell: memoryview, quarantined: frozenset[str]
    ) -> None:
        self._send, self._cell, self._quarantined = send, cell, quarantined
        self._numbers: dict[str, int] = {}

    def is_quarantined(self, name: str) -> bool:
        return name in self._quarantined

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """A crash in this block is blamed on `name`, and not on the child."""
        if name not in self._numbers:
            self._numbers[name] = len(self._numbers) + 1
            self._send(InputName(self._numbers[name], name))
        outer, self._cell[0] = self._cell[0], self._numbers[name]
        try:
            yield
        finally:
            self._cell[0] = outer


quarantine = Quarantine()


class CrashCounts:
    """The parent's side of the quarantine. Each child learns what is in it when it starts."""

    def __init__(self) -> None:
        self._crashes: Counter[str] = Counter()

    @property
    def quarantined(self) -> frozenset[str]:
        return frozenset(name for name, count in self._crashes.items() if count >= CRASHES_TO_QUARANTINE)

    def blame(self, name: str, failure: Failure) -> Failure:
        self._crashes[name] += 1
        if self._crashes[name] == CRASHES_TO_QUARANTINE:
            log.warning("Setting aside %s: it has caused %d crashes", name, CRASHES_TO_QUARANTINE)
        return dataclasses.replace(failure, summary=f"{failure.summary} in {name}", input_to_blame=True)
