"""Settings that only --backend habitat reads."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.config.typed import conform
from hogwild_envs.files import absolute_path


@dataclass(frozen=True, kw_only=True)
class HabitatConfig:
    """Habitat's episode files, for training with --backend habitat."""

    train_episodes: Path | None = None
    """Train on this file's episodes, in --scenes; by default, on new random ones."""
    val_episodes: Path | None = None
    """Take the evaluator's episodes from this file, in --eval-scenes."""

    def __post_init__(self) -> None:
        conform(self, "habitat.")
        for name in ("train_episodes", "val_episodes"):
            if path := getattr(self, name):  # so that a resumed run finds it from any folder
                object.__setattr__(self, name, absolute_path(path))
