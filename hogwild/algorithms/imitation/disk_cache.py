"""Frame features on disk, so that later runs with the same encoder need not compute them again."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch import nn

from hogwild_envs.caching import HEX, mark_used
from hogwild_envs.files import write_atomically
from hogwild_envs.tasks.eqa.demonstrations import Demonstration

VERSION = 1
PATTERN = f"v*-{HEX * 20}/{HEX * 20}.npy"  # of its files


class DiskCache:
    """A file for each walk, within `folder`. One that cannot be read or written is only computed again."""

    def __init__(self, folder: Path, encoder: nn.Module) -> None:
        weights = b"".join(weight.cpu().numpy().tobytes() for weight in encoder.state_dict().values())
        self._folder = folder / f"v{VERSION}-{_digest(weights)}"

    def read(self, shown: Demonstration) -> np.ndarray | None:
        mark_used(path := self._path(shown))
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        return None

    def write(self, shown: Demonstration, features: np.ndarray) -> None:
        content = io.BytesIO()
        np.save(content, features)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path(shown), content.getvalue())

    def _path(self, shown: Demonstration) -> Path:
        return self._folder / f"{_digest(ascii(shown.scene).encode() + shown.poses.tobytes())}.npy"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
