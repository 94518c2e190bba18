"""A training config, and which of its settings the user gave. A resumed run keeps the others as they were."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.config.toml import Settings, config_from, read_values
from hogwild.config.typed import flattened, updated


@dataclass(frozen=True)
class Request:
    config: TrainConfig
    given: frozenset[str] = frozenset()  # by dotted name; `names` adds those that show by their values
    file: Path | None = None  # that the settings were read from
    trust_code: bool = False

    @classmethod
    def of(cls, source: TrainConfig | Settings | None, settings: Mapping[str, Any]) -> "Request":
        """`settings` override `source`."""
        config = updated(config_from(source, TrainConfig()), settings)
        if source is None or isinstance(source, TrainConfig):
            return cls(config, frozenset(_dotted(settings)))
        file = None if isinstance(source, Mapping) else Path(source).expanduser()
        values = source if isinstance(source, Mapping) else read_values(Path(source).expanduser())
        return cls(config, frozenset([*_dotted(values), *_dotted(settings)]), file)

    @property
    def names(self) -> frozenset[str]:
        """A default counts only where it was given by name: a `TrainConfig` has a value for everything."""
        defaults, values = flattened(TrainConfig()), flattened(self.config)
        return frozenset(name for name in values if name in self.given or values[name] != defaults[name])

    @property
    def modules(self) -> set[str]:
        return modules_of(self.config.task, self.config.model, self.config.algo)


def modules_of(*settings: str | None) -> set[str]:
    """Those that are named by settings of the form module:name."""
    return {value.partition(":")[0] for value in settings if value and ":" in value}


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        name = prefix + key.replace("-", "_")
        yield from _dotted(value, f"{name}.") if isinstance(value, Mapping) else [name]
