"""Between plain values and typed config dataclasses, with errors that name the setting."""

import dataclasses
import functools
import numbers
import os
import types
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from hogwild_envs.errors import InputError, suggest

Config = TypeVar("Config")

_NO_FIT = object()
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}
_hints: Callable[[Any], dict[str, Any]] = functools.cache(
    lambda kind: {name: hint for name, hint in typing.get_type_hints(kind).items() if name != "section"}
)


def conform(config: Any, prefix: str = "") -> None:
    """Give each field of a new frozen dataclass its declared type: 2e6 as an int, a dict as a section."""
    for name, kind in _hints(type(config)).items():
        value = getattr(config, name)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
            value = updated(kind(), value, f"{prefix}{name}.")
        object.__setattr__(config, name, _convert(value, kind, prefix + name))


def updated(
    config: Config, values: Mapping[str, Any], prefix: str = "", top_level: Collection[str] = ()
) -> Config:
    """`config` with nested plain `values` in place of its own. Keys may be spelt like flags."""
    hints, changes = _hints(type(config)), {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in hints:
            known = [prefix + known for known in flattened(config)]
            raise InputError(
                f"There is no setting {prefix + key!r}. {_advice(prefix, name, known, top_level)}"
            )
        if name in changes:
            raise InputError(f"{prefix + name} is set twice, with - and with _; keep one.")
        if dataclasses.is_dataclass(hints[name]) and isinstance(value, Mapping):
            changes[name] = updated(getattr(config, name), value, f"{prefix}{name}.", hints)
        else:
            changes[name] = _convert(value, hints[name], prefix + name)
    return dataclasses.replace(typing.cast(Any, config), **changes)


def plain(config: Any, only: Collection[str] | None = None, prefix: str = "") -> dict[str, Any]:
    """Nested dicts of strings, numbers and lists, without the fields that are None."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            values[field.name] = plain(value, only, f"{prefix}{field.name}.")
        elif value is not None and (only is None or prefix + field.name in only):
            values[field.name] = list(value) if isinstance(value, tuple) else _plain_scalar(value)
    return values


def flattened(config: Any) -> dict[str, Any]:
    """Every field by its dotted name."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            values |= {f"{field.name}.{name}": inner for name, inner in flattened(value).items()}
        else:
            values[field.name] = value
    return values


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted name, in their sections."""
    sections: dict[str, Any] = {}
    for dotted, value in values.items():
        section, _, name = dotted.rpartition(".")
        (sections.setdefault(section, {}) if section else sections)[name] = value
    return sections


def filled(config: Config, defaults: Mapping[str, Any]) -> Config:
    """`config` with each field that is None taken from the nested `defaults`."""
    changes = {}
    for name, default in defaults.items():
        value = getattr(config, name)
        if dataclasses.is_dataclass(value):
            changes[name] = filled(value, default)
        elif value is None:
            changes[name] = default
    return dataclasses.replace(typing.cast(Any, config), **changes)


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return value.item() if hasattr(value, "item") else value  # a numpy number


def _advice(prefix: str, name: str, known: list[str], top_level: Collection[str]) -> str:
    if name in top_level:
        return f"Move {name} above the first [section]."
    in_a_section = [key for key in known if key.endswith(f".{name}")]
    return f"Did you mean {in_a_section[0]!r}?" if in_a_section else suggest(prefix + name, known)


def _options(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


def _convert(value: Any, kind: Any, name: str) -> Any:
    for option in _options(kind):
        if (converted := _fit(value, option)) is not _NO_FIT:
            return converted
    wanted = " or ".join(_wanted(option) for option in _options(kind) if option is not type(None))
    raise InputError(f"{name} is {value!r:.80}; set it to {wanted}.")


def _fit(value: Any, kind: Any) -> Any:
    origin = typing.get_origin(kind)
    if origin is Literal:
        return value if value in typing.get_args(kind) else _NO_FIT
    if origin is tuple:
        listed = value if isinstance(value, list | tuple) else [value]
        items = tuple(_fit(item, typing.get_args(kind)[0]) for item in listed)
        return _NO_FIT if _NO_FIT in items else items
    if kind in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not is_number or abs(value) > 1e300:
            return _NO_FIT
        return kind(value) if kind is float or float(value).is_integer() else _NO_FIT
    if kind in (str, Path):
        text = os.fspath(value) if isinstance(value, str | os.PathLike) else "\0"
        return _NO_FIT if "\0" in text else kind(text)
    return value if isinstance(value, origin or kind) else _NO_FIT


def _wanted(kind: Any) -> str:
    if typing.get_origin(kind) is Literal:
        return "one of " + ", ".join(typing.get_args(kind))
    if typing.get_origin(kind) is tuple:
        return f"a list, each item {_wanted(typing.get_args(kind)[0])}"
    return _WANTED.get(kind, "a table of settings")
