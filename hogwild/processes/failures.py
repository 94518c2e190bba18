"""Why a child ended, and whether it is worth starting again."""

import signal
import traceback
from collections import Counter
from dataclasses import dataclass

from hogwild_envs.errors import InputError

MAX_SAME_FAULTS = 3
MAX_FAULTS = 10
MAX_FUTILE_KILLS = 20
HEALTHY_SECONDS = 300.0


@dataclass(frozen=True)
class Failure:
    summary: str
    kind: str = ""  # the same for faults that happen in the same way
    details: str = ""
    bad_input: bool = False
    from_outside: bool = False  # killed or frozen, perhaps through no fault of its own
    crashed: bool = False  # ended by itself without raising, as native code does
    excused: bool = False  # the blame went to its input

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


class Strikes:
    """The failures in one seat.

    Faults add up until a process has worked for `HEALTHY_SECONDS`. Kills from outside and excused crashes
    count only while one process after another is given work and finishes none, as when memory runs out.
    """

    def __init__(self) -> None:
        self._faults: Counter[str] = Counter()
        self._futile_kills = 0

    def add(self, failure: Failure, *, busy: bool, productive: bool, seconds: float) -> None:
        if productive:
            self._futile_kills = 0
            if seconds >= HEALTHY_SECONDS:
                self._faults.clear()
        if not (failure.from_outside or failure.excused):
            self._faults[failure.kind] += 1
        elif busy and not productive:
            self._futile_kills += 1

    @property
    def out(self) -> bool:
        return (
            max(self._faults.values(), default=0) >= MAX_SAME_FAULTS
            or self._faults.total() >= MAX_FAULTS
            or self._futile_kills >= MAX_FUTILE_KILLS
        )
