"""The source files that go beside a robot's policy, so that its folder is all that the robot needs."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import hogwild_driver
from hogwild_envs.files import OutputKind

SOURCE = Path(hogwild_driver.__file__).parent
ENTRY_POINTS = "driver.py", "ros_node.py"  # which lie beside the package, and not in it
DIGESTS = "files"  # in the description


class DriverFiles:
    """Raises InputError if one would take the place of a user's own file, or of a copy that they edited."""

    def __init__(self, description: Path) -> None:
        self._folder = description.parent
        self._sources = {
            file.name if file.name in ENTRY_POINTS else f"{SOURCE.name}/{file.name}": file
            for file in sorted(SOURCE.glob("*.py"))
        }
        self.digests = {name: _digest(file) for name, file in self._sources.items()}
        ours = set(self.digests.values())
        with suppress(OSError, ValueError, KeyError):
            ours.update(json.loads(description.read_bytes())[DIGESTS].values())
        self._kind = OutputKind("an unedited file of the driver", lambda path: _digest(path) in ours)
        for name, file in self._sources.items():
            self._kind.check(self._folder / name, [file])

    def write(self) -> None:
        for name, file in self._sources.items():
            self._kind.write(self._kind.prepare(self._folder / name), file.read_bytes())


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
