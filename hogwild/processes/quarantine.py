"""Inputs that crash native code. A child says which it is working on, and the parent keeps the count."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hogwild.processes.failures import Failure

log = logging.getLogger("hogwild")

CRASHES_TO_SET_ASIDE = 2


@dataclass(frozen=True)
class Suspect:
    """Tells the parent what a number on the board stands for."""

    number: int
    name: str


class Witness:
    """A process's side. Until `connect`, as in the parent itself, it tells nobody."""

    def __init__(self) -> None:
        self.connect(lambda _: None, memoryview(bytearray(8)).cast("q"), frozenset())

    def connect(self, send: Callable[[Suspect], None], cell: memoryview, set_aside: frozenset[str]) -> None:
        self._send, self._cell, self._set_aside = send, cell, set_aside
        self._numbers: dict[str, int] = {}

    def is_set_aside(self, name: str) -> bool:
        return name in self._set_aside

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """A crash in this block is held against `name`, and not against the process's seat."""
        if name not in self._numbers:
            self._numbers[name] = len(self._numbers) + 1
            self._send(Suspect(self._numbers[name], name))
        outer, self._cell[0] = self._cell[0], self._numbers[name]
        try:
            yield
        finally:
            self._cell[0] = outer


witness = Witness()


class Charges:
    """The parent's side. Each child learns what has been set aside when it starts."""

    def __init__(self) -> None:
        self._crashes: Counter[str] = Counter()

    @property
    def set_aside(self) -> frozenset[str]:
        return frozenset(name for name, count in self._crashes.items() if count >= CRASHES_TO_SET_ASIDE)

    def charge(self, name: str, failure: Failure) -> Failure:
        self._crashes[name] += 1
        if self._crashes[name] == CRASHES_TO_SET_ASIDE:
            log.warning("Setting aside %s: it has caused %d crashes", name, CRASHES_TO_SET_ASIDE)
        return dataclasses.replace(failure, summary=f"{failure.summary} in {name}", excused=True)
