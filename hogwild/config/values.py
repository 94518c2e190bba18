"""Settings as plain values. Inside the program they are flat, by dotted name; in files they are nested."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from hogwild.config.migration import SETTINGS_VERSION, migrated
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.reading import read_toml_tables

Values = Mapping[str, Any]  # by dotted name, such as "sim.sliding"

MAX_BYTES = 1 << 20
HEADER = "# Written by hogwild. To train the same way again, pass this file to --config.\n"


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Keys may be spelt like flags, with - for _."""
    values: dict[str, Any] = {}
    for key, value in nested.items():
        table = {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
        for written, item in table.items():
            if (name := written.replace("-", "_")) in values:
                raise InputError(f"{name} is set twice, with - and with _; keep one.")
            values[name] = item
    return values


def overlaid(beneath: Values, above: Values) -> dict[str, Any]:
    """A table such as env.kwargs keeps the keys that are not given again, unless it is given empty."""
    values = {**beneath, **above}
    for name, table in above.items():
        if isinstance(table, Mapping) and table and isinstance(earlier := beneath.get(name), Mapping):
            values[name] = {**earlier, **table}
    return values


def nest(values: Values) -> dict[str, Any]:
    """Nested dicts of strings, numbers and lists, without what is None."""
    nested: dict[str, Any] = {}
    for dotted, value in values.items():
        section, _, name = dotted.rpartition(".")
        if value is not None:
            plain = list(value) if isinstance(value, tuple) else value
            table = nested.setdefault(section, {}) if section else nested
            table[name] = os.fspath(plain) if isinstance(plain, os.PathLike) else plain
    return nested


def read_toml(path: Path) -> tuple[dict[str, Any], bool]:
    """The nested values, and whether the file has a format version, as those that hogwild writes do."""
    example = 'steps = 1000000 or task = "pointnav", with Windows paths in single quotes'
    values = read_toml_tables(path, what="config file", max_bytes=MAX_BYTES, example=example)
    is_stored = "format_version" in values
    version = values.pop("format_version", SETTINGS_VERSION)
    check_version(path, version, SETTINGS_VERSION)
    return migrated(values, version), is_stored


def read_values(path: Path) -> dict[str, Any]:
    return read_toml(path)[0]


def to_toml(nested: Mapping[str, Any], version: int = SETTINGS_VERSION) -> str:
    """A stored config. It leaves out the run folder, so that the file can start another run."""
    values = {name: value for name, value in nested.items() if name != "run_dir"}
    return HEADER + tomli_w.dumps({"format_version": version, **values})
