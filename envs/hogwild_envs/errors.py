"""The error for input that the user can mend, and the checks that raise it."""

import difflib
import importlib
import importlib.metadata
import math
import shlex
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A file, flag or value is unusable. The message names the cause and the cure."""


def check_range(
    name: str, value: float | None, low: float, high: float = math.inf, *, above: bool = False
) -> None:
    """Require a finite `low <= value <= high`, or `low < value` with `above`. None passes."""
    if value is None:
        return
    if (value > low if above else value >= low) and value <= high and abs(value) != math.inf:
        return
    allowed = f"above {low}" if above else f"at least {low}"
    if high != math.inf:
        allowed += f" and at most {high}"
    raise InputError(f"{name} is {value}; set it to a number {allowed}.")


def check_version(file: object, found: object, known: int, other_cure: str = "") -> None:
    """Refuse a file of a format that this release does not read. It reads all from 1 to `known`."""
    if found not in range(1, known + 1):
        cure = f"Upgrade hogwild, or {other_cure}" if other_cure else "Upgrade hogwild"
        raise InputError(f"{file} has format version {found!r}, and this hogwild reads {known}. {cure}.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else all of them."""
    names = sorted(choices)
    if not (close := difflib.get_close_matches(word, names)):
        return f"Choose from: {', '.join(names)}."

    def likeness(name: str) -> tuple[float, bool]:  # a first letter is seldom mistyped, so it breaks ties
        return difflib.SequenceMatcher(None, name, word).ratio(), name[:1] == word[:1]

    return f"Did you mean {max(close, key=likeness)!r}?"


def either(words: Iterable[str]) -> str:
    """As in "a, b or c"."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs {module}, which cannot be imported ({error}). Run: {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """The pip command for an extra. It names the packages, so it works however hogwild was installed."""
    try:
        requirements = importlib.metadata.requires("hogwild") or []
    except importlib.metadata.PackageNotFoundError:
        requirements = []
    wanted = [line.partition(";")[0].strip() for line in requirements if line.endswith(f'extra == "{extra}"')]
    return shlex.join(["pip", "install", *(wanted or [f".[{extra}]"])])
