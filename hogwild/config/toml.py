"""Configs as TOML files."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from hogwild.config.typed import Config, plain, updated
from hogwild_envs.errors import InputError, check_version
from hogwild_envs.reading import errors_about, read_text

Settings = Mapping[str, Any] | str | os.PathLike[str]  # nested values, or a TOML file

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
MAX_DOTS_IN_A_LINE = 200  # the parser's memory grows with the square of a dotted key's length
HEADER = "# Written by hogwild. To train the same way again, pass this file to --config.\n"


def read_values(path: Path) -> dict[str, Any]:
    text = read_text(path, what="config file", max_bytes=MAX_BYTES)
    try:
        if any(line.partition("#")[0].count(".") > MAX_DOTS_IN_A_LINE for line in text.splitlines()):
            raise RecursionError
        values = tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines like steps = 1000000 or task = "pointnav", '
            "with Windows paths in single quotes."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; a config has sections and plain values.") from None
    check_version(path, values.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
    return values


def read_config(path: Path, defaults: Config) -> Config:
    values = read_values(path)
    with errors_about(path):
        return updated(defaults, values)


def config_from(source: Config | Settings | None, defaults: Config) -> Config:
    if source is None or isinstance(source, type(defaults)):
        return source or defaults
    if isinstance(source, Mapping):
        return updated(defaults, source)
    if isinstance(source, str | os.PathLike):
        return read_config(Path(source).expanduser(), defaults)
    raise InputError(
        f"The config is {source!r:.60}; give a {type(defaults).__name__}, a dict or a TOML file."
    )


def to_toml(config: Any) -> str:
    """Of a config or its plain values. Without the run folder, so that the file can start another run."""
    given = config if isinstance(config, Mapping) else plain(config)
    values = {name: value for name, value in given.items() if name != "run_dir"}
    return HEADER + tomli_w.dumps({"format_version": FORMAT_VERSION, **values})
