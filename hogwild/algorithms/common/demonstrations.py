"""What a task with stored demonstrations gives to an algorithm that learns from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np


class RecordedWalk(Protocol):
    """One demonstration."""

    @property
    def scene(self) -> str: ...

    @property
    def question(self) -> str: ...

    @property
    def actions(self) -> np.ndarray: ...

    @property
    def poses(self) -> np.ndarray:
        """[n, 3]: x, y and heading before each action."""
        ...


class DemonstrationDataset(Protocol):
    """Demonstrations, and the houses in which to see and replay them."""

    @property
    def demonstrations(self) -> Sequence[RecordedWalk]:
        """Sorted by house."""
        ...

    def load_house(self, name: str) -> Any: ...

    def frames(self, house: Any, poses: np.ndarray) -> np.ndarray:
        """uint8 [n, H, W, 3]."""
        ...

    def start_episodes(self, demonstrations: Sequence[Any], heartbeat: Callable[[], None]) -> tuple[Any, Any]:
        """A batch of episodes from their starts, and an expert whose `advise()` gives its next actions."""
        ...


@dataclass(frozen=True, kw_only=True)
class DemonstrationSource:
    """What a task that offers demonstrations gives to imitation."""

    open_dataset: Callable[[], DemonstrationDataset]  # each worker opens its own
    features_folder: Callable[[], Path]  # in which the features of these scenes' frames may be kept
    # The names of its `WalkModel`s. One that has no memory says how many frames it sees at once.
    models: Mapping[str, int | None]
