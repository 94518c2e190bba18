"""Flags from config dataclasses."""

import dataclasses
import re
import typing
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import tyro

from hogwild.config.typed import Config
from hogwild_envs.errors import InputError

_WHOLE_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?:e\+?(\d{1,2})|([kM]))")
_COUNTS = ("--steps", "--save-steps", "--episodes", "--eval-episodes")

TRUST_CODE_HELP = "Allow importing a module that lies inside the run folder being opened."
TrustCode = Annotated[tyro.conf.FlagCreatePairsOff[bool], tyro.conf.arg(help=TRUST_CODE_HELP)]


def split_flags(arguments: Sequence[str]) -> list[str]:
    """`--a_b=c` as `--a-b c`, and counts like 2e7 or 20M written out."""
    words: list[str] = []
    for word in arguments:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            words += [name.replace("_", "-"), *([value] if equals else [])]
        else:
            words.append(word)
    for index in range(1, len(words)):
        if words[index - 1] in _COUNTS and (match := _WHOLE_NUMBER.fullmatch(words[index])):
            exponent = int(match[2] or {"k": 3, "M": 6}[match[3]])
            words[index] = str(round(float(match[1]) * 10**exponent))
    return words


def take(words: list[str], name: str) -> str | None:
    """Remove a flag from `words` and return its last value."""
    value = None
    while name in words:
        index = words.index(name)
        if index + 1 == len(words) or words[index + 1].startswith("--"):
            raise InputError(f"{name} needs a value.")
        value = words[index + 1]
        del words[index : index + 2]
    return value


def parse(default: Config, words: Sequence[str], prog: str, **options: Any) -> Config:
    try:
        return tyro.cli(
            type(default), default=default, args=_with_switch_values(default, words), prog=prog, **options
        )
    except ValueError as error:  # tyro wraps what a config's own checks raise
        raise InputError(str(error)) from None


def positive(word: str) -> str:
    """A flag without its `no-`."""
    return re.sub(r"(?<=^--)no-|(?<=\.)no-", "", word, count=1)


def _with_switch_values(default: Any, words: Sequence[str]) -> list[str]:
    """A switch that may also be unset has a third state, so tyro wants a value after it."""
    switches, spelt = set(_optional_switches(type(default))), []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if positive(word) in switches and following not in ("True", "False", "None"):
            spelt += [positive(word), str(positive(word) == word)]
        else:
            spelt.append(word)
    return spelt


def _optional_switches(kind: type, prefix: str = "--") -> Iterator[str]:
    for name, hint in typing.get_type_hints(kind).items():
        flag = prefix + name.replace("_", "-")
        if hint == bool | None:
            yield flag
        elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
            yield from _optional_switches(hint, f"{flag}.")
