"""Flags from declared settings, through argparse."""

import argparse
import ast
import json
import re
import typing
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NoReturn, TypeVar

from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import REQUIRED, Field, Section, declared, flag, setting

AnySection = TypeVar("AnySection", bound=Section)

_SHORT_COUNT = re.compile(r"(\d+(?:\.\d+)?)([kM])")
_NEGATIVE = re.compile(r"-[\d.]+(e[-+]?\d+|,\S+)|-inf|-[xyz]")  # numbers, points, and axes as in --up -z
_TRUTHS = {"True": True, "False": False, "None": None}


def trust_code_flag() -> bool:
    return setting(False, "Allow importing a module that lies inside the run folder being opened.")


def parse(kind: type[AnySection], words: Sequence[str], prog: str) -> AnySection:
    """The flags of a command whose settings are one section. Its docstring describes the command."""
    return kind(**parse_values(declared(kind).values(), words, prog, kind.__doc__ or ""))


def parse_values(
    fields: Iterable[Field], words: Sequence[str], prog: str, description: str = ""
) -> dict[str, Any]:
    """The settings that `words` give, by dotted name. They are converted from text, but not yet checked."""
    by_name = {field.name: field for field in fields}
    parser = _Parser(prog, description=description, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    has_positional = any(field.facts.positional for field in by_name.values())
    for field in by_name.values():
        _add(parser, field, has_positional)
    switches = {flag(name) for name, field in by_name.items() if field.options == [bool]}
    found, rest = parser.parse_known_intermixed_args(_with_switch_values(split_flags(words), switches))
    if unknown := next((word for word in rest if word.startswith("-")), None):
        hint = suggest(unknown, map(flag, by_name))
        raise InputError(f"There is no flag {unknown}. {hint if 'Did' in hint else f'See `{prog} --help`.'}")
    if rest:
        raise InputError(f"{rest[0].strip()!r} follows no flag that takes it. See `{prog} --help`.")
    return {name: _from_text(by_name[name], given) for name, given in vars(found).items()}


def split_flags(arguments: Sequence[str]) -> list[str]:
    """`--a_b=c` as `--a-b c`."""
    words: list[str] = []
    for word in arguments:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            words += [name.replace("_", "-"), *([value] if equals else [])]
        else:
            words.append(word)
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


def shown(value: Any) -> str:
    """A value as it would be typed after its flag."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return " ".join(map(shown, value))
    if isinstance(value, dict):
        return " ".join(f"{key}={item!r}" for key, item in value.items())
    if isinstance(value, int) and value and value % 10**5 == 0:
        return f"{value / 10**6:g}M" if value >= 10**6 else f"{value // 1000}k"
    return f"{value:g}" if isinstance(value, float) else str(value)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _add(parser: argparse.ArgumentParser, field: Field, has_positional: bool) -> None:
    kind, is_required = field.options[0], field.default is REQUIRED
    default = "" if is_required or field.default in (None, ()) else f" (default: {shown(field.default)})"
    help_text = (field.facts.help + default).replace("%", "%%")
    metavar = field.name.rpartition(".")[2].upper()
    if typing.get_origin(kind) is Literal:
        metavar = "{" + ",".join(typing.get_args(kind)) + "}"
    if field.facts.positional:
        counts = ("+", "*") if field.is_list else (None, "?")
        parser.add_argument(field.name, nargs=counts[not is_required], metavar=metavar, help=help_text)
    elif field.options == [bool]:
        on, off = flag(field.name), _negated(flag(field.name))
        parser.add_argument(on, dest=field.name, action="store_const", const="True", help=help_text)
        off_help = f"Turn {on} off." if field.default is not False else argparse.SUPPRESS
        parser.add_argument(off, dest=field.name, action="store_const", const="False", help=off_help)
        parser.add_argument(f"{on}-is", dest=field.name, help=argparse.SUPPRESS)
    else:
        nargs: Any = "*" if field.is_list or field.is_table else None
        if has_positional and (length := field.facts.length) and length[0] == length[1]:
            nargs = length[0]  # or it would take a positional word that follows it
        parser.add_argument(
            flag(field.name),
            dest=field.name,
            nargs=nargs,
            required=is_required,
            metavar=metavar,
            help=help_text,
        )


def _negated(switch: str) -> str:
    section, dot, name = switch.removeprefix("--").rpartition(".")
    return f"--{section}{dot}no-{name}"


def _with_switch_values(words: list[str], switches: set[str]) -> list[str]:
    """A switch may be followed by True, False or None. Unpadded, argparse takes -1e3 for a flag."""
    return [
        f"{word}-is"
        if word in switches and after in _TRUTHS
        else f" {word}"
        if _NEGATIVE.fullmatch(word)
        else word
        for word, after in zip(words, [*words[1:], ""], strict=False)
    ]


def _from_text(field: Field, given: str | list[str]) -> Any:
    if given in ("None", ["None"]):
        return None
    if field.is_table:
        return _table(field, given)
    if isinstance(given, list):
        return tuple(_converted(word, typing.get_args(field.options[0])[:1]) for word in given)
    return _converted(given, field.options)


def _table(field: Field, words: Sequence[str]) -> dict[str, Any]:
    """From words such as size=5, or from a whole table in braces."""
    table: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if isinstance(whole := _literal(word), dict):
            table |= whole
        elif equals and key.isidentifier():
            table[key] = _literal(value)
        else:
            raise InputError(f"{flag(field.name)} has {word!r}; write each as name=value, as in size=5.")
    return table


def _literal(word: str) -> Any:
    """A value as JSON or Python writes it, or else the text itself."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return read(word)
    return word


def _converted(word: str, kinds: Sequence[Any]) -> Any:
    """What is not of the declared kind stays text, and is refused when it is checked."""
    if kinds and typing.get_origin(kinds[0]) is tuple:  # an item of a list of points, written x,y
        return tuple(_converted(part, typing.get_args(kinds[0])[:1]) for part in word.split(","))
    if bool in kinds:
        return _TRUTHS[word]
    if int in kinds and (count := _SHORT_COUNT.fullmatch(word)):
        return round(float(count[1]) * (1000 if count[2] == "k" else 10**6))
    for number in (int, float) if int in kinds or float in kinds else ():
        with suppress(ValueError):
            return number(word)
    return word.lstrip() if _NEGATIVE.fullmatch(word.lstrip()) else word
