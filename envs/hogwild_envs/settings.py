"""How a setting is declared: once, as a field of a `Section`, with all that is known about it.

The field gives the flag, the TOML key, the line of help and the checks. pydantic is imported only when
a value differs from its default, so that `--help` does without it.
"""

import dataclasses
import functools
import os
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.files import absolute_path

Value = TypeVar("Value")

REQUIRED: Any = dataclasses.MISSING
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


@dataclass(frozen=True)
class Condition:
    """When a setting has an effect. `holds` gets all the run's settings, by dotted name."""

    holds: Callable[[Mapping[str, Any]], object]
    wording: str  # completes "has no effect without ..."


@dataclass(frozen=True)
class Setting:
    """What `setting` was told."""

    help: str = ""
    ge: float | None = None  # the range, of each item if it is a list
    gt: float | None = None
    le: float | None = None
    length: tuple[int, int] | None = None  # the fewest and the most items
    resumable: bool = False  # may change when a run resumes
    shapes_weights: bool = False  # a run that starts from a checkpoint takes it from there
    is_input: bool = False  # names a file that the run reads, which its checkpoints know by content
    per_node: bool = False  # each node of a run keeps its own
    needs: Condition | None = None
    positional: bool = False  # on the command line, it has no flag
    to_plain: Callable[[Any], Any] | None = None  # turns what Python may give into what can be stored


ALWAYS = Condition(lambda settings: True, "")


def setting(default: Value, help: str = "", **facts: Any) -> Value:
    """A field of a `Section`. `facts` are fields of `Setting`."""
    return dataclasses.field(default=default, metadata={Setting: Setting(help, **facts)})


def when(name: str, *values: Any) -> Condition:
    """The setting of that dotted name is one of `values`; or with none, it is switched on."""
    if not values:
        return Condition(lambda settings: settings.get(name), flag(name))
    if values == (False,):
        section, dot, switch = name.rpartition(".")
        return Condition(lambda settings: not settings.get(name), flag(f"{section}{dot}no_{switch}"))
    wording = f"{flag(name)} {' or '.join(map(str, values))}"
    return Condition(lambda settings: settings.get(name) in values, wording)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Section:
    """Settings that belong together. Each is checked, and given its declared type: 2e6 becomes an int."""

    section: ClassVar[str] = ""  # its table in TOML, and what stands before the dot in its flags
    needs: ClassVar[Condition | None] = None  # for those of its settings that name no condition

    def __post_init__(self) -> None:
        for name, field in declared(type(self)).items():
            if (value := vars(self)[name]) is not field.default:
                object.__setattr__(self, name, field.checked(value))

    @property
    def values(self) -> dict[str, Any]:
        """By dotted name, without those that are None."""
        named = {field.name: vars(self)[name] for name, field in declared(type(self)).items()}
        return {name: value for name, value in named.items() if value is not None}

    def changed(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Field:
    """A declared setting."""

    name: str  # dotted
    kind: Any
    default: Any
    facts: Setting

    def checked(self, value: Any) -> Any:
        """`value` in the declared type."""
        given = _in_pythons_terms(value)
        if self.facts.to_plain:
            given = self.facts.to_plain(given)
        if self.is_list and given is not None and not isinstance(given, tuple):
            given = (given,)
        try:
            if isinstance(given, str) and "\0" in given:
                raise ValueError
            valid = self._adapter.validate_python(given)
        except ValueError:
            name = self.name if "." in self.name else flag(self.name)
            raise InputError(f"{name} is {value!r:.80}; set it to {self.wanted}.") from None
        # A resumed run must find its files from any working folder.
        return absolute_path(valid) if self.facts.is_input and isinstance(valid, Path) else valid

    @property
    def options(self) -> list[Any]:
        """The types that it may have, besides None."""
        is_union = typing.get_origin(self.kind) in (typing.Union, types.UnionType)
        kinds = typing.get_args(self.kind) if is_union else [self.kind]
        return [kind for kind in kinds if kind is not type(None)]

    @property
    def is_list(self) -> bool:
        return typing.get_origin(self.options[0]) is tuple

    @property
    def is_table(self) -> bool:
        return typing.get_origin(self.options[0]) is dict

    @property
    def range(self) -> str:
        bounds = {"above": self.facts.gt, "at least": self.facts.ge, "at most": self.facts.le}
        return " and ".join(f"{words} {bound}" for words, bound in bounds.items() if bound is not None)

    @property
    def wanted(self) -> str:
        return " or ".join(map(self._wanted, self.options))

    def _wanted(self, kind: Any) -> str:
        facts = self.facts
        if typing.get_origin(kind) is Literal:
            return "one of " + ", ".join(typing.get_args(kind))
        if typing.get_origin(kind) is tuple:
            count = f" of {' to '.join(map(str, dict.fromkeys(facts.length)))} items" if facts.length else ""
            return f"a list{count}, each {self._wanted(typing.get_args(kind)[0])}"
        allowed = self.range if kind in (int, float) else ""
        return f"{_WANTED.get(kind, 'a table')} {allowed}".strip()

    @functools.cached_property
    def _adapter(self) -> Any:
        import pydantic

        facts = self.facts

        def constrained(kind: Any) -> Any:
            origin, parts = typing.get_origin(kind), typing.get_args(kind)
            if origin in (typing.Union, types.UnionType):
                either: Any = functools.reduce(lambda a, b: a | b, map(constrained, parts))
                in_order = pydantic.Field(union_mode="left_to_right") if self.options[1:] else None
                return Annotated[either, in_order]
            if origin is tuple:
                fewest, most = facts.length or (None, None)
                items = types.GenericAlias(tuple, (constrained(parts[0]), ...))
                return Annotated[items, pydantic.Field(min_length=fewest, max_length=most)]
            if kind in (int, float):
                return Annotated[kind, pydantic.Field(ge=facts.ge, gt=facts.gt, le=facts.le)]
            return Annotated[kind, pydantic.Strict(False)] if kind is Path else kind

        return pydantic.TypeAdapter(constrained(self.kind), config={"strict": True, "allow_inf_nan": False})


def declared(kind: type[Section]) -> dict[str, Field]:
    """A section's settings, by their names within it."""
    return _declared(typing.cast(Any, kind))


@functools.cache
def _declared(kind: type[Section]) -> dict[str, Field]:
    hints, prefix = typing.get_type_hints(kind), f"{kind.section}." if kind.section else ""
    return {
        field.name: Field(prefix + field.name, hints[field.name], field.default, field.metadata[Setting])
        for field in dataclasses.fields(kind)
        if Setting in field.metadata
    }


def _in_pythons_terms(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_in_pythons_terms, value))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
