"""Import the modules that users name in --task and --model."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from hogwild_envs.errors import InputError


def import_user_module(name: str, setting: str) -> ModuleType:
    """Looks in the current folder last. A package's `__main__` is refused, as importing it runs a program."""
    parts = name.split(".")
    if not all(part.isidentifier() for part in parts) or "__main__" in parts[1:]:
        raise InputError(
            f"{setting}: {name!r} is not a module's name. Write it as for an import, like my_package.envs."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{setting}: {error}. Install it, or run from the folder that holds it.") from None
