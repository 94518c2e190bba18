"""What the user asked for, in flags, a TOML file or Python, before any default is filled in."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild.config.robot import with_profile
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.config.values import Values, flatten, overlaid, read_toml
from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about

ConfigSource = Mapping[str, Any] | str | os.PathLike[str]  # nested values, or a TOML file


@dataclass(frozen=True)
class Request:
    values: Values = field(default_factory=dict)  # None asks for the default, even on a resume
    file: Path | None = None  # that some were read from
    stored: frozenset[str] = frozenset()  # those that are from a config that hogwild wrote
    trust_code: bool = False
    first_stage: Values = field(default_factory=dict)  # of a curriculum

    @classmethod
    def of(
        cls,
        source: TrainConfig | EvalConfig | ConfigSource | None,
        kind: type[TrainConfig | EvalConfig] = TrainConfig,
    ) -> "Request":
        if isinstance(source, kind):  # it has a value for every field, so a default counts as not given
            defaults = kind().values
            return cls().overridden({name: v for name, v in source.values.items() if v != defaults.get(name)})
        if source is None or isinstance(source, Mapping):
            return cls().overridden(flatten(source or {}))
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"The config is {source!r:.60}; give a {kind.__name__}, a dict or a TOML file.")
        file = Path(source).expanduser()
        nested, is_stored = read_toml(file)
        with errors_about(file):
            values = with_profile(flatten(nested))
            kind.of(values)
        return cls(values, file, frozenset(values if is_stored else ()))

    def overridden(self, values: Values) -> "Request":
        values = with_profile(values, self.values)
        stored = self.stored - set(values)
        return dataclasses.replace(self, values=overlaid(self.values, values), stored=stored)

    @functools.cached_property
    def config(self) -> TrainConfig:
        """Checked, but not resolved."""
        return TrainConfig.of(self.values)

    @property
    def checked_values(self) -> dict[str, Any]:
        """`values` in their declared types and usual spelling."""
        checked = self.config.values
        return {name: checked.get(name) for name in self.values}


def modules_of(values: Values) -> set[str]:
    """The user's modules that these settings name, in the form module:name."""
    names = [values.get(name) for name in ("task", "model", "algo", "sim.control")]
    names += [item for name in ("sensors", "env.wrappers", "losses") for item in values.get(name) or ()]
    return {name.partition(":")[0] for name in names if name and ":" in name}
